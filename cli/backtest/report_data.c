#include "backtest/report_data.h"

#include <math.h>
#include <stdlib.h>

#include "base/times.h"

#define COVERAGE_COLUMNS 40 /* A share needs more labels than an error does. */

static void start_target(struct target_data *target, const struct feature_spec *spec,
                         struct plot_span span)
{
    target_plot_init(&target->plot, spec, span);
    plot_lanes_init(&target->lanes, span);
    plot_trace_init(&target->errors, plot_grid_over(span, PLOT_MEAN_COLUMNS), spec->step);
    for (size_t i = 0; i < BASELINES; i++)
        target->baseline_errors[i] = target->errors;
    plot_trace_init(&target->covered, plot_grid_over(span, COVERAGE_COLUMNS), spec->step);
}

int report_data_start(struct report_data *data, const struct feature_spec *spec, int64_t from,
                      int64_t to, struct error *err)
{
    data->spec = spec;
    data->target_count =
        spec->target_count < REPORT_MOST_TARGETS ? spec->target_count : REPORT_MOST_TARGETS;
    data->targets = calloc(data->target_count, sizeof *data->targets);
    if (!data->targets)
        return error_no_memory(err);
    for (size_t t = 0; t < data->target_count; t++)
        start_target(&data->targets[t], spec,
                     (struct plot_span){from, time_add(to, spec->horizon)});
    if (output_type(spec)->is_categorical) {
        const size_t classes = spec->output_count;
        data->confusion = calloc(classes * classes, sizeof *data->confusion);
        if (!data->confusion)
            return error_no_memory(err);
    }
    data->importance = importance_create(err);
    return data->importance ? 0 : -1;
}

void report_data_free(struct report_data *data)
{
    free(data->targets);
    free(data->confusion);
    importance_free(data->importance);
}

const struct stretch_row *stretch_row(const struct stretch *stretch, size_t index)
{
    return &stretch->ring[(stretch->first + index) % STRETCH_STEPS];
}

static void weigh_last_stretch(struct stretches *stretches, const struct output_type *type)
{
    double errors = 0;
    for (size_t i = 0; i < stretches->last.count; i++) {
        const struct outcome *outcome = &stretch_row(&stretches->last, i)->outcome;
        /* The middle counts double, so that the trouble is shown with what led to it and followed.
         */
        const double weight = 2 - fabs(2 * (double)i / STRETCH_STEPS - 1);
        if (!isnan(outcome->actual))
            errors += weight * outcome_error(outcome, outcome->predicted.value, type);
    }
    if (errors > stretches->worst_errors) {
        stretches->worst_errors = errors;
        stretches->worst = stretches->last;
    }
    stretches->unweighed = 0;
}

static void add_to_stretch(struct stretches *stretches, const struct feature_spec *spec,
                           int64_t time, const struct outcome *outcome)
{
    struct stretch *last = &stretches->last;
    const bool follows_gap =
        last->count > 0 && time_add(stretch_row(last, last->count - 1)->time, spec->step) < time;
    if (follows_gap || stretches->unweighed == STRETCH_STEPS / 4)
        weigh_last_stretch(stretches, output_type(spec));
    while (last->count > 0 &&
           time_add(time, -stretch_row(last, 0)->time) / spec->step >= STRETCH_STEPS) {
        last->first++;
        last->count--;
    }
    last->ring[(last->first + last->count++) % STRETCH_STEPS] =
        (struct stretch_row){time, *outcome};
    stretches->unweighed++;
}

void report_data_add_row(struct report_data *data, int64_t time, const struct outcome *outcomes)
{
    const struct output_type *type = output_type(data->spec);
    time = time_add(time, data->spec->horizon);
    for (size_t t = 0; t < data->target_count; t++) {
        struct target_data *target = &data->targets[t];
        const struct outcome *outcome = &outcomes[t];
        target_plot_add(&target->plot, data->spec, time, outcome);
        add_to_stretch(&target->stretches, data->spec, time, outcome);
        if (isnan(outcome->actual))
            continue;
        plot_trace_add(&target->errors, time,
                       outcome_error(outcome, outcome->predicted.value, type));
        for (enum baseline each = 0; each < BASELINES; each++)
            plot_trace_add(&target->baseline_errors[each], time,
                           outcome_error(outcome, outcome->baselines[each], type));
        plot_trace_add(&target->covered, time, outcome_is_covered(outcome));
    }
    if (data->confusion && !isnan(outcomes->actual))
        data->confusion[(size_t)outcomes->actual * data->spec->output_count +
                        (size_t)outcomes->predicted.value]++;
}

void report_data_add_round(struct report_data *data, const struct round_report *report)
{
    for (size_t t = 0; t < data->target_count; t++)
        plot_lanes_add_verdict(&data->targets[t].lanes, report->verdict.outcome, report->time,
                               report->version);
}

void report_data_add_finding(struct report_data *data, const struct finding *finding)
{
    for (size_t t = 0; t < data->target_count; t++)
        if (name_equal(finding->target, data->spec->targets[t].name))
            plot_lanes_add_finding(&data->targets[t].lanes, finding->kind, finding->time,
                                   finding->version);
}

void report_data_finish(struct report_data *data)
{
    for (size_t t = 0; t < data->target_count; t++)
        weigh_last_stretch(&data->targets[t].stretches, output_type(data->spec));
}

void report_data_add_mark(struct report_data *data, const struct mark *mark)
{
    for (size_t t = 0; t < data->target_count; t++)
        plot_lanes_add_mark(&data->targets[t].lanes, mark);
}

#include "backtest/report_data.h"

#include <math.h>
#include <stdlib.h>

#include "base/times.h"

#define COVERAGE_COLUMNS 40 /* A share needs more labels than an error does. */

static void start_target(struct target_data *target, const struct feature_spec *rows,
                         struct plot_span span)
{
    target_plot_init(&target->plot, rows, span);
    plot_marks_init(&target->marks, span);
    plot_trace_init(&target->errors, plot_grid_over(span, PLOT_MEAN_COLUMNS), rows->step);
    for (size_t i = 0; i < BASELINES; i++)
        target->baseline_errors[i] = target->errors;
    plot_trace_init(&target->covered, plot_grid_over(span, COVERAGE_COLUMNS), rows->step);
    target->stretches.step = rows->step;
    target->stretches.classes = feature_spec_classifies(rows);
}

int report_data_start(struct report_data *data, const struct feature_spec *rows, int64_t from,
                      int64_t to, struct error *err)
{
    data->rows = rows;
    data->target_count =
        rows->target_count < REPORT_MOST_TARGETS ? rows->target_count : REPORT_MOST_TARGETS;
    data->targets = calloc(data->target_count, sizeof *data->targets);
    if (!data->targets)
        return error_no_memory(err);
    for (size_t t = 0; t < data->target_count; t++)
        start_target(&data->targets[t], rows,
                     (struct plot_span){from, time_add(to, rows->horizon)});
    if (feature_spec_classifies(rows)) {
        const size_t classes = feature_spec_labels(rows);
        data->confusion = calloc(classes * classes, sizeof *data->confusion);
        if (!data->confusion)
            return error_no_memory(err);
    }
    data->importance = importance_create(rows, err);
    return data->importance ? 0 : -1;
}

void report_data_free(struct report_data *data)
{
    free(data->targets);
    free(data->confusion);
    importance_free(data->importance);
}

static void add_errors(struct target_data *target, int64_t time, const struct outcome *outcome,
                       bool classes)
{
    plot_trace_add(&target->errors, time, outcome_error(outcome, outcome->predicted, classes));
    for (enum baseline each = 0; each < BASELINES; each++)
        plot_trace_add(&target->baseline_errors[each], time,
                       outcome_error(outcome, outcome_baseline(outcome, each), classes));
    plot_trace_add(&target->covered, time, outcome_is_covered(outcome));
}

void report_data_add_row(struct report_data *data, int64_t time, const struct outcome *outcomes)
{
    const bool classes = feature_spec_classifies(data->rows);
    time = time_add(time, data->rows->horizon);
    for (size_t t = 0; t < data->target_count; t++) {
        struct target_data *target = &data->targets[t];
        const struct outcome *outcome = &outcomes[t];
        target_plot_add(&target->plot, data->rows, time, outcome);
        stretches_add(&target->stretches, time, outcome);
        if (!isnan(outcome->actual))
            add_errors(target, time, outcome, classes);
    }
    if (classes && !isnan(outcomes->actual))
        data->confusion[(size_t)outcomes->actual * feature_spec_labels(data->rows) +
                        (size_t)outcomes->predicted]++;
}

void report_data_add_mark(struct report_data *data, json_t *entry)
{
    const char *when, *event = NULL, *verdict = "", *target = NULL;
    json_int_t version;
    int64_t time;
    struct error unused;
    if (json_unpack(entry, "{s:s, s:I, s?s, s?s, s?s}", "time", &when, "version", &version, "event",
                    &event, "verdict", &verdict, "target", &target) ||
        time_parse(when, &time, &unused))
        return;
    for (size_t t = 0; t < data->target_count; t++)
        if (!target || name_equal(target, data->rows->targets[t].name))
            plot_marks_add(&data->targets[t].marks, event ? event : verdict, time, version);
}

static json_t *describe_importance(const struct importance *importance, size_t target)
{
    json_t *rises = json_object();
    for (size_t i = 0; i < importance_inputs(importance); i++)
        figures_set(rises, importance_name(importance, i), importance_rise(importance, i, target));
    return rises;
}

void report_data_finish(struct report_data *data, json_t *result)
{
    const json_t *history = json_object_get(result, "history");
    for (size_t i = 0; i < json_array_size(history); i++)
        report_data_add_mark(data, json_array_get(history, i));
    for (size_t t = 0; t < data->target_count; t++)
        stretches_finish(&data->targets[t].stretches);
    const json_t *targets = json_object_get(result, "targets");
    for (size_t t = 0; t < data->rows->target_count; t++)
        json_object_set_new(json_object_get(targets, data->rows->targets[t].name), "importance",
                            describe_importance(data->importance, t));
}

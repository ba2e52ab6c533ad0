#include "publish/page_plots.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/times.h"
#include "features/marked_rows.h"
#include "report/html.h"
#include "report/target_plot.h"

#define FEWEST_FOR_ERRORS 10
#define GAP_IN_SPACINGS 2

/* Too large for the stack. */
struct drawing {
    const struct plotted_model *model;
    const struct feature_spec *spec;
    size_t target;
    struct plot_span span;

    union target_plot timeline;
    struct plot_lanes lanes;
    struct plot_trace errors, baseline_errors;
};

static const struct outcome *outcome_of(const struct drawing *drawing, size_t row)
{
    return &drawing->model->replay->outcomes[row * drawing->spec->target_count + drawing->target];
}

/* It reaches the present if that is near, so that the newest rounds are on it. */
static struct plot_span span_of(const struct replay *replay, int64_t now)
{
    const struct plot_span span = {replay->times[0], replay->times[replay->count - 1]};
    const bool is_near = now > span.to && now <= time_add(span.to, time_add(span.to, -span.from));
    return (struct plot_span){span.from, is_near ? now : span.to};
}

/* Findings are those that were announced, as far back as the journal has them all, and before that
 * those of the replay. */
static void gather_lanes(struct drawing *drawing)
{
    const struct page_history *history = drawing->model->history;
    const struct replay *replay = drawing->model->replay;
    const struct journal *journal = &drawing->model->status->journal;
    struct plot_lanes *lanes = &drawing->lanes;
    plot_lanes_init(lanes, drawing->span);
    if (replay->learned > 0)
        lanes->learned_until = replay->times[replay->learned - 1];
    for (size_t i = 0; i < replay->marks.count; i++)
        if (mark_concerns(&replay->marks.items[i], drawing->model->status->name, drawing->spec))
            plot_lanes_add_mark(lanes, &replay->marks.items[i]);
    for (size_t i = 0; i < history->count; i++) {
        const struct page_round *round = &history->rounds[i];
        plot_lanes_add_verdict(lanes, round->outcome, round->time, round->version);
    }
    for (size_t i = 0; i < replay->findings.count; i++) {
        const struct finding *found = &replay->findings.items[i];
        if (found->time <= journal->complete_after &&
            strcmp(found->target, drawing->spec->targets[drawing->target].name) == 0)
            plot_lanes_add_finding(lanes, found->kind, found->time, found->version);
    }
    for (size_t i = 0; i < journal->kept; i++) {
        const struct journal_finding *found = &journal->newest[i];
        if (found->time > journal->complete_after && found->target == drawing->target)
            plot_lanes_add_finding(lanes, found->kind, found->time, found->version);
    }
}

static void write_provenance(FILE *out, const struct plotted_model *model)
{
    const struct replay *replay = model->replay;
    const int64_t serving = model_version_number(model->status->version);
    const size_t unseen = replay->labelled - replay->learned;
    fputs("<p class='note provenance'>Replayed from the store. ", out);
    if (unseen > 0 && replay->first_version == serving)
        fprintf(out, "Version %" PRId64 " predicts %zu labelled row%s that it has not learned. ",
                serving, unseen, unseen == 1 ? "" : "s");
    else if (unseen > 0)
        fprintf(out,
                "Each of %zu labelled rows is predicted by the newest version that had not learned "
                "it. ",
                unseen);
    if (replay->learned > 0)
        fprintf(out,
                "The %zu shaded rows are older than the version that draws them, so they show its "
                "fit and not how well it predicts. ",
                replay->learned);
    if (replay->is_cut)
        fputs("Earlier rows are left out, since they would take long to read.", out);
    fputs("</p>\n", out);
}

static void write_timeline(FILE *out, struct drawing *drawing)
{
    const struct replay *replay = drawing->model->replay;
    const struct feature_spec *spec = drawing->spec;
    char from[HTML_FIGURE_SIZE], horizon[UNITS_TEXT_SIZE];
    fputs("<h3>", out);
    html_textf(out, "%s: %s ", spec->targets[drawing->target].name,
               replay->learned == replay->labelled ? "the fit to its training rows"
                                                   : "predicted against measured");
    if (spec->horizon_count > 1)
        html_element(out, "span class='note'", "%s ahead, from %s",
                     duration_format(spec->horizon, horizon), html_time(drawing->span.from, from));
    else
        html_element(out, "span class='note'", "from %s", html_time(drawing->span.from, from));
    fputs("</h3>", out);

    /* target_plot_init() goes by the step, and would break the lines between sparse labels. */
    if (output_type(spec)->is_categorical)
        plot_classes_init(&drawing->timeline.classes, drawing->span, replay->spacing);
    else
        plot_predictions_init(&drawing->timeline.numbers, drawing->span,
                              GAP_IN_SPACINGS * replay->spacing);
    for (size_t row = 0; row < replay->count; row++)
        target_plot_add(&drawing->timeline, spec, replay->times[row], outcome_of(drawing, row));
    gather_lanes(drawing);
    target_plot_draw(out, &drawing->timeline, spec, &drawing->lanes, PLOT_TALL);
    write_provenance(out, drawing->model);
}

static void write_errors(FILE *out, struct drawing *drawing)
{
    const struct replay *replay = drawing->model->replay;
    const struct output_type *type = output_type(drawing->spec);
    const enum baseline baseline =
        model_status_skill(drawing->model->status, drawing->target)->baseline;
    plot_trace_init(&drawing->errors, plot_grid_over(drawing->span, PLOT_MEAN_COLUMNS),
                    GAP_IN_SPACINGS * replay->spacing);
    drawing->baseline_errors = drawing->errors;
    for (size_t row = replay->learned; row < replay->labelled; row++) {
        const struct outcome *outcome = outcome_of(drawing, row);
        plot_trace_add(&drawing->errors, replay->times[row],
                       outcome_error(outcome, outcome->predicted.value, type));
        plot_trace_add(&drawing->baseline_errors, replay->times[row],
                       outcome_error(outcome, outcome->baselines[baseline], type));
    }
    const struct plot_means plot = {
        .description =
            type->is_categorical ? "Wrong classes on unseen rows" : "Absolute error on unseen rows",
        .model = &drawing->errors,
        .model_name = "the model",
        .baseline = &drawing->baseline_errors,
        .baseline_name = type->words->baselines[baseline].method,
        .shares = type->is_categorical,
    };
    html_element(out, "h3", "%s", plot.description);
    plot_means_draw(out, &plot);
}

void page_plots_write(FILE *out, const struct plotted_model *model, size_t target)
{
    struct drawing *drawing = malloc(sizeof *drawing);
    if (!drawing) {
        html_element(out, "p class='note warn'", "There is no plot: out of memory.");
        return;
    }
    drawing->model = model;
    drawing->spec = model->status->version->spec;
    drawing->target = target;
    drawing->span = span_of(model->replay, model->now);
    write_timeline(out, drawing);
    if (model->replay->labelled - model->replay->learned >= FEWEST_FOR_ERRORS)
        write_errors(out, drawing);
    free(drawing);
}

void page_plots_write_curve(FILE *out, const struct model_status *model, size_t target)
{
    struct plot_predictions *plot = malloc(sizeof *plot);
    if (!plot) {
        html_element(out, "p class='note warn'", "There is no curve: out of memory.");
        return;
    }
    const struct prediction *prediction = model->prediction;
    const struct feature_spec *spec = prediction->version->spec;
    const struct plot_span span = {prediction_target_time(prediction, spec->value_count - 1),
                                   prediction_target_time(prediction, 0)};
    plot_predictions_init(plot, span, spec->step);
    for (size_t value = target; value < spec->value_count; value += spec->target_count) {
        const struct estimate estimate = prediction_estimate(prediction, value);
        plot_predictions_add(plot, prediction_target_time(prediction, value), NAN, estimate.value,
                             estimate.low, estimate.high);
    }
    char nearest[UNITS_TEXT_SIZE], farthest[UNITS_TEXT_SIZE];
    fputs("<div class='curve'><h3>", out);
    html_textf(out, "%s: the present forecast ", spec->targets[target].name);
    html_element(out, "span class='note'", "%s to %s from now",
                 duration_format(spec->nearest_horizon, nearest),
                 duration_format(spec->horizon, farthest));
    fputs("</h3>", out);
    plot_predictions_draw(out, plot, NULL, PLOT_TALL);
    fputs("</div>\n", out);
    free(plot);
}

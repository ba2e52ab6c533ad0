#include "publish/page_plots.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

#include "base/array.h"
#include "base/times.h"
#include "features/marked_rows.h"
#include "models/prediction_log.h"
#include "report/html.h"
#include "report/target_plot.h"

#define FEWEST_FOR_ERRORS 10
#define GAP_IN_SPACINGS 2

/* Too large for the stack. */
struct drawing {
    const struct plotted_model *model;
    const struct page_rows *rows;
    const struct feature_spec *spec;
    size_t target;
    int64_t gap; /* Rows that are further apart are not joined. */

    int64_t recorded, fitted;    /* How many of each are in the plot. */
    int64_t fitted_labels;       /* Of the fitted rows, those that have a label. */
    struct record first, last;   /* Of those recorded. Only their times and versions are set. */
    enum finding_kind gathering; /* For the lanes. */
    bool met_damage;

    union target_plot timeline;
    struct plot_lanes lanes;
    struct plot_trace errors, baseline_errors;
};

static void add_finding(void *context, const struct record_summary *summary)
{
    struct drawing *drawing = context;
    for (int64_t i = 0; i < summary->count && i < CHUNK_RECORDS; i++)
        plot_lanes_add_finding(&drawing->lanes, drawing->gathering, summary->oldest,
                               summary->version);
}

static int gather_findings(struct drawing *drawing, enum finding_kind kind, struct error *err)
{
    const struct page_rows_request *request = drawing->model->request;
    const struct plot_grid *grid = &drawing->lanes.grid;
    char series[SERIES_NAME_SIZE];
    finding_series(kind, drawing->spec->targets[drawing->target].name, series);
    struct record_reader *reader =
        record_reader_open(request->reader, request->unstored, request->model, series, err);
    if (!reader)
        return -1;
    drawing->gathering = kind;
    const int result = record_reader_scan(reader, grid->span.from, grid->span.to, grid->width / 2,
                                          add_finding, drawing, err);
    drawing->met_damage |= record_reader_met_damage(reader);
    record_reader_close(reader);
    return result;
}

void page_plots_add_history(struct plot_lanes *lanes, const struct model_status *model,
                            const struct page_history *history, const struct mark_list *marks)
{
    for (size_t i = 0; i < marks->count; i++)
        if (mark_concerns(&marks->items[i], model->name, model->version->spec))
            plot_lanes_add_mark(lanes, &marks->items[i]);
    for (size_t i = 0; i < history->count; i++) {
        const struct page_round *round = &history->rounds[i];
        plot_lanes_add_verdict(lanes, round->outcome, round->time, round->version);
    }
}

static int gather_lanes(struct drawing *drawing, struct error *err)
{
    page_plots_add_history(&drawing->lanes, drawing->model->status, drawing->model->history,
                           &drawing->rows->marks);
    for (enum finding_kind kind = 0; kind < FINDING_KINDS; kind++)
        if (gather_findings(drawing, kind, err))
            return -1;
    return 0;
}

/* The labels and the fit. A classifier's rows bring their records too, to tell which were wrong. */
static void gather_rows(struct drawing *drawing)
{
    const struct page_rows *rows = drawing->rows;
    const bool is_categorical = output_type(drawing->spec)->is_categorical;
    struct plot_span fit = {0};
    for (size_t i = 0; i < rows->count; i++) {
        const struct page_row *row = &rows->items[i];
        const struct page_value *value = &row->values[drawing->target];
        const double predicted = row->is_fit || is_categorical ? value->predicted : NAN;
        target_plot_add(&drawing->timeline, drawing->spec, row->time,
                        &(struct outcome){value->actual, .predicted = {predicted, NAN, NAN}});
        if (!row->is_fit)
            continue;
        drawing->fitted++;
        drawing->fitted_labels += row->has_label;
        if (i == 0 || !row[-1].is_fit || row->time > time_add(fit.to, drawing->gap))
            fit.from = time_add(row->time, -drawing->spec->step / 2);
        fit.to = time_add(row->time, drawing->spec->step / 2);
        plot_lanes_add_fit(&drawing->lanes, fit);
    }
}

static void add_prediction(void *context, const struct record_summary *summary)
{
    struct drawing *drawing = context;
    if (drawing->recorded == 0 || summary->oldest < drawing->first.time)
        drawing->first = (struct record){summary->oldest, .version = summary->version};
    drawing->recorded += summary->count;
    if (!output_type(drawing->spec)->is_categorical) {
        plot_predictions_add_many(&drawing->timeline.numbers,
                                  &(struct plot_bin){summary->count, summary->oldest,
                                                     summary->newest, summary->low, summary->mean,
                                                     summary->high});
        return;
    }
    /* Classes have no mean, so the last stands for its whole stretch. */
    plot_classes_add(&drawing->timeline.classes, summary->newest, NAN, summary->latest);
    if (summary->count > 1)
        plot_classes_add(&drawing->timeline.classes, summary->oldest, NAN, summary->latest);
}

static int gather_predictions(struct drawing *drawing, struct error *err)
{
    struct record_reader *reader = drawing->rows->predictions[drawing->target];
    const struct plot_span span = drawing->rows->span;
    const int64_t resolution = plot_grid_over(span, PLOT_COLUMNS).width / 2;
    if (record_reader_scan(reader, span.from, span.to, resolution, add_prediction, drawing, err) ||
        record_reader_find(reader, span.to, &drawing->last, err) < 0)
        return -1;
    drawing->met_damage |= record_reader_met_damage(reader);
    /* Records come at every step, however sparse the labels are. */
    if (drawing->fitted == 0 && !output_type(drawing->spec)->is_categorical)
        plot_predictions_set_step(&drawing->timeline.numbers,
                                  GAP_IN_SPACINGS * recorder_period(drawing->spec->step));
    return 0;
}

static void write_provenance(FILE *out, const struct drawing *drawing)
{
    const struct page_rows *rows = drawing->rows;
    char count[HTML_FIGURE_SIZE];
    fputs("<p class='note provenance'>", out);
    if (drawing->recorded > 0) {
        fprintf(out, "%s prediction%s as recorded at the time, by version %" PRId64,
                html_count(drawing->recorded, count), drawing->recorded == 1 ? "" : "s",
                drawing->first.version);
        if (drawing->last.version != drawing->first.version)
            fprintf(out, " at first and version %" PRId64 " at last", drawing->last.version);
        fputs(". ", out);
    }
    if (drawing->fitted > 0)
        fprintf(out,
                "Nothing was recorded in the shaded part, so the line there is the fit of version "
                "%" PRId64 ". ",
                model_version_number(drawing->model->status->version));
    if (drawing->fitted_labels > 0)
        fprintf(out,
                "It may have learned the %s shaded row%s, so that is not how well it predicts. ",
                html_count(drawing->fitted_labels, count), drawing->fitted_labels == 1 ? "" : "s");
    if (rows->longest_skip > 0)
        fputs("The range has too many labels to read, so short runs of them are shown, from all "
              "over it. A measured spike between those shows only in a shorter range. ",
              out);
    if (rows->is_cut)
        fputs("Some rows are left out, since they would take long to read.", out);
    fputs("</p>\n", out);
    if (drawing->met_damage)
        html_element(out, "p class='note warn'", "Some records are damaged, and are left out.");
}

static void write_heading(FILE *out, const struct drawing *drawing)
{
    const struct feature_spec *spec = drawing->spec;
    char horizon[UNITS_TEXT_SIZE];
    fputs("<h3>", out);
    html_textf(out, "%s: %s against measured ", spec->targets[drawing->target].name,
               drawing->recorded == 0 && drawing->fitted > 0 ? "the fit" : "predicted");
    fputs("<span class='note'>", out);
    if (spec->horizon_count > 1)
        html_textf(out, "%s ahead, ", duration_format(spec->horizon, horizon));
    page_range_write_span(out, drawing->rows->span);
    fputs("</span></h3>", out);
}

static void write_timeline(FILE *out, struct drawing *drawing)
{
    const struct page_rows *rows = drawing->rows;
    /* target_plot_init() goes by the step, and would break the lines between sparse labels. */
    if (output_type(drawing->spec)->is_categorical) {
        const int64_t period = recorder_period(drawing->spec->step);
        plot_classes_init(
            &drawing->timeline.classes, rows->span,
            time_add(rows->spacing > period ? rows->spacing : period, rows->longest_skip));
    } else {
        plot_predictions_init(&drawing->timeline.numbers, rows->span, drawing->gap);
    }
    plot_lanes_init(&drawing->lanes, rows->span);
    gather_rows(drawing);
    struct error err;
    const bool is_whole =
        gather_predictions(drawing, &err) == 0 && gather_lanes(drawing, &err) == 0;
    write_heading(out, drawing);
    target_plot_draw(out, &drawing->timeline, drawing->spec, &drawing->lanes, PLOT_TALL);
    write_provenance(out, drawing);
    if (!is_whole)
        html_element(out, "p class='note warn'", "Records are missing: %s.", err.message);
}

/* The newest label that was known when this row was predicted, or NaN. */
static double last_label(const struct drawing *drawing, const struct page_row *row)
{
    const int64_t known = time_add(row->time, -drawing->spec->horizon);
    while (row > drawing->rows->items && !row->follows_skip)
        if ((--row)->time <= known)
            return row->values[drawing->target].actual;
    return NAN;
}

/* Only of recorded predictions, since a fit flatters. */
static void write_errors(FILE *out, struct drawing *drawing)
{
    const struct page_rows *rows = drawing->rows;
    const struct model_status *model = drawing->model->status;
    const struct output_type *type = output_type(drawing->spec);
    const bool takes_usual = model_status_skill(model, drawing->target)->baseline == BASELINE_USUAL;
    plot_trace_init(&drawing->errors, plot_grid_over(rows->span, PLOT_MEAN_COLUMNS), drawing->gap);
    drawing->baseline_errors = drawing->errors;
    for (const struct page_row *row = rows->items; row != ARRAY_END(rows->items, rows->count);
         row++) {
        const struct page_value *value = &row->values[drawing->target];
        if (row->is_fit || isnan(value->predicted))
            continue;
        const double naive = takes_usual
                                 ? model->version->bundle->stats->targets[drawing->target].usual
                                 : last_label(drawing, row);
        plot_trace_add(&drawing->errors, row->time,
                       fabs(type->error(value->actual, value->predicted)));
        if (!isnan(naive))
            plot_trace_add(&drawing->baseline_errors, row->time,
                           fabs(type->error(value->actual, naive)));
    }
    if (plot_trace_count(&drawing->errors) < FEWEST_FOR_ERRORS)
        return;
    const struct plot_means plot = {
        .description = type->is_categorical ? "Wrong classes among the recorded predictions"
                                            : "Absolute error of the recorded predictions",
        .model = &drawing->errors,
        .model_name = "the model",
        .baseline =
            plot_trace_count(&drawing->baseline_errors) > 0 ? &drawing->baseline_errors : NULL,
        .baseline_name =
            type->words->baselines[takes_usual ? BASELINE_USUAL : BASELINE_LAST_LABEL].method,
        .shares = type->is_categorical,
    };
    html_element(out, "h3", "%s", plot.description);
    plot_means_draw(out, &plot);
}

void page_plots_write(FILE *out, const struct plotted_model *model, size_t target)
{
    struct drawing *drawing = calloc(1, sizeof *drawing);
    if (!drawing) {
        html_element(out, "p class='note warn'", "There is no plot: out of memory.");
        return;
    }
    const struct page_rows *rows = model->rows;
    drawing->model = model;
    drawing->rows = rows;
    drawing->spec = model->status->version->spec;
    drawing->target = target;
    const int64_t period = recorder_period(drawing->spec->step);
    drawing->gap = time_add(GAP_IN_SPACINGS * (rows->spacing > period ? rows->spacing : period),
                            rows->longest_skip);
    write_timeline(out, drawing);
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

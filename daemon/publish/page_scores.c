#include "publish/page_scores.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

#include "base/array.h"
#include "features/monitor_table.h"
#include "models/prediction_log.h"
#include "publish/sample_budget.h"
#include "store/mark_table.h"
#include "store/record_reader.h"

#define AUTO_ROWS 1000 /* In a range of no given length. */
#define GAP_IN_PERIODS 2

/* Scoring one channel of a row costs about as much as reading so many. */
#define SAMPLES_FOR_A_VALUE 16
#define RUN_ROWS 48
#define WARM_UP_ROWS 16 /* The scorer's means have settled after these, so a run hides them. */
/* This share of the samples may be read before any run is skipped, and as much is kept for the
 * last. */
#define SLACK 0.1

/* The stretches of a plot that have no records, oldest first. Each is (from, to]. */
struct gaps {
    struct plot_span items[PLOT_COLUMNS + 1];
    size_t count;
    double steps; /* In all. */
};

/* The scoring of a plot's gaps. */
struct fit {
    const struct page_scores_request *request;
    struct provenance *provenance;
    struct plot_lanes *lanes;
    void (*take)(void *context, const struct row_score *row);
    void *context;

    struct sample_budget budget;
    struct monitor_scorer *scorer;
    struct plot_span shaded; /* The newest stretch, or none while `to` is INT64_MIN. */
};

static int64_t period_of(const struct page_scores_request *request)
{
    return recorder_period(request->model->step);
}

static int64_t span_of_rows(int64_t rows, int64_t period)
{
    return period < FEATURE_LONGEST_SPAN / rows ? rows * period : FEATURE_LONGEST_SPAN;
}

int64_t page_scores_newest(const struct model_status *model)
{
    const struct monitor_status *monitor = &model->monitor;
    const int64_t learned = model->version->bundle->stats->through;
    if (monitor->row)
        return monitor->row->time;
    return monitor->is_learning && monitor->since > learned ? monitor->since : learned;
}

static bool note_first(void *context, const struct sample *sample)
{
    int64_t *first = context;
    *first = time_earlier(*first, sample->time);
    return false;
}

/* Moves span->from up to its first sample, if it has one. */
static int skip_empty_start(const struct page_scores_request *request, struct plot_span *span,
                            struct error *err)
{
    const struct feature_spec *spec = request->model->version->spec;
    int64_t first = INT64_MAX;
    for (size_t i = 0; i < spec->need_count && first > time_add(span->from, spec->step); i++)
        if (store_read_forward(request->reader, spec->needs[i].name, span->from, span->to,
                               note_first, &first, err))
            return -1;
    if (first != INT64_MAX)
        span->from = first;
    return 0;
}

int page_scores_find_span(const struct page_scores_request *request, struct page_range range,
                          int64_t now, struct plot_span *span, struct error *err)
{
    const struct stored_alarm *open = request->model->monitor.alarm;
    const int64_t end = range.has_end ? range.end : page_scores_newest(request->model);
    int64_t length = range.length;
    if (length == 0) {
        struct plot_span rows = {time_add(end, -span_of_rows(AUTO_ROWS, period_of(request))), end};
        if (open && !range.has_end)
            rows.from = time_earlier(rows.from, open->alarm.run_up);
        if (skip_empty_start(request, &rows, err))
            return -1;
        length = time_add(end, -rows.from);
        *span = (struct plot_span){rows.from, page_range_end_or_now(range, end, length, now)};
        return 0;
    }
    span->to = page_range_end_or_now(range, end, length, now);
    span->from = time_add(span->to, -length);
    return 0;
}

static void add_summary(void *trace, const struct record_summary *summary)
{
    plot_trace_add_many(trace, &(struct plot_bin){summary->count, summary->oldest, summary->newest,
                                                  summary->low, summary->mean, summary->high});
}

static int read_series(const struct page_scores_request *request, const char *prefix,
                       const char *channel, struct plot_trace *trace, struct provenance *provenance,
                       struct error *err)
{
    char series[SERIES_NAME_SIZE];
    snprintf(series, sizeof series, "%s%s", prefix, channel);
    struct record_reader *reader =
        record_reader_open(request->reader, request->unstored, request->model->name, series, err);
    if (!reader)
        return -1;
    const struct plot_grid *grid = &trace->grid;
    const int result = record_reader_scan(reader, grid->span.from, grid->span.to, grid->width / 2,
                                          add_summary, trace, err);
    provenance->met_damage |= record_reader_met_damage(reader);
    record_reader_close(reader);
    return result;
}

static void add_gap(struct gaps *gaps, int64_t step, int64_t after, int64_t until)
{
    until = time_step_ended(until, step);
    if (until <= after)
        return;
    gaps->items[gaps->count++] = (struct plot_span){after, until};
    gaps->steps += ((double)until - (double)after) / (double)step;
}

static int find_gaps(const struct page_scores_request *request, const struct plot_trace *recorded,
                     struct gaps *gaps, struct error *err)
{
    const int64_t step = request->model->step;
    struct plot_span span = recorded->grid.span;
    span.to = time_earlier(span.to, page_scores_newest(request->model));
    if (skip_empty_start(request, &span, err))
        return -1;
    int64_t after = time_add(span.from, -1);
    gaps->count = 0;
    gaps->steps = 0;
    for (const struct plot_bin *bin = recorded->bins; bin < recorded->bins + recorded->grid.columns;
         bin++) {
        if (bin->count == 0)
            continue;
        add_gap(gaps, step, after,
                time_earlier(time_add(bin->first, -period_of(request)), span.to));
        after = bin->last > after ? bin->last : after;
    }
    /* A record has the end of its period, which may lie beyond the span. */
    if (time_add(after, period_of(request)) <= span.to)
        add_gap(gaps, step, after, span.to);
    return 0;
}

static void shade(struct fit *fit, int64_t time, int64_t stride)
{
    const int64_t step = fit->request->model->step;
    if (time > time_add(fit->shaded.to, stride))
        fit->shaded.from = time_add(time, -step / 2);
    fit->shaded.to = time_add(time, step / 2);
    plot_lanes_add_fit(fit->lanes, fit->shaded);
}

/* Scores the newest rows in (after, until]. */
static int fit_run(struct fit *fit, int64_t after, int64_t until, struct error *err)
{
    const struct sample_source source = sample_budget_source(&fit->budget);
    struct monitor_table table;
    const struct model_bundle *bundle = fit->request->model->version->bundle;
    const int result = monitor_table_read(&table, bundle->spec, bundle->monitor->holds, &source,
                                          after, until, RUN_ROWS, err);
    for (size_t i = 0; result == 0 && i < table.count; i++) {
        const struct row_score *row =
            monitor_scorer_add(fit->scorer, table.times[i], table.values + i * table.width);
        fit->budget.left -= SAMPLES_FOR_A_VALUE * (int64_t)table.width;
        if (table.is_cut && i < WARM_UP_ROWS)
            continue;
        fit->take(fit->context, row);
        fit->provenance->fitted++;
        shade(fit, row->time, until - after);
    }
    const bool is_spent = result && err->code == ERROR_TOO_LARGE;
    fit->provenance->is_thinned |= table.is_cut || is_spent;
    monitor_table_free(&table);
    return is_spent ? 0 : result;
}

/* It cuts the gaps into as many pieces as it can afford runs. Where a step has many samples even
 * those cost too much, so it skips pieces to keep the share of the work level with that of the way.
 */
static int fit_gaps(struct fit *fit, const struct gaps *gaps, struct error *err)
{
    const struct feature_spec *spec = fit->request->model->version->spec;
    const double samples = (double)fit->budget.left;
    const double runs =
        samples / (RUN_ROWS * (1.5 * SAMPLES_FOR_A_VALUE) * (double)spec->feature_count);
    const int64_t steps = (int64_t)fmax(RUN_ROWS, ceil(gaps->steps / fmax(runs, 1)));
    const int64_t stride = span_of_rows(steps, spec->step);
    double passed = 0;
    for (const struct plot_span *gap = gaps->items; gap != ARRAY_END(gaps->items, gaps->count);
         gap++) {
        for (int64_t after = gap->from, until; after < gap->to; after = until) {
            until = time_earlier(time_add(time_step_ended(after, spec->step), stride), gap->to);
            passed += (double)(until - after) / (double)spec->step;
            if (1 - (double)fit->budget.left / samples >
                SLACK + (1 - 2 * SLACK) * passed / gaps->steps)
                fit->provenance->is_thinned = true;
            else if (fit_run(fit, after, until, err))
                return -1;
        }
    }
    return 0;
}

/* Fills in what `recorded` lacks. The fit has its first five fields set. */
static int fit_unrecorded(struct fit *fit, const struct plot_trace *recorded, struct error *err)
{
    const struct page_scores_request *request = fit->request;
    const struct model_status *model = request->model;
    struct gaps gaps;
    fit->provenance->recorded = plot_trace_count(recorded);
    if (model->monitor.is_learning) /* Its version is of a baseline that has been given up. */
        return 0;
    if (find_gaps(request, recorded, &gaps, err))
        return -1;
    if (gaps.count == 0)
        return 0;
    fit->budget = (struct sample_budget){store_marked_source(request->reader, model->name),
                                         .left = request->most_samples};
    fit->shaded.to = INT64_MIN;
    fit->scorer = monitor_scorer_create(model->version->bundle, model->sensitivity, err);
    const int result = fit->scorer ? fit_gaps(fit, &gaps, err) : -1;
    monitor_scorer_free(fit->scorer);
    return result;
}

static void take_score(void *context, const struct row_score *row)
{
    struct score_plot *plot = context;
    plot_trace_add(&plot->scores, row->time, row->score);
    if (row->is_unfamiliar)
        plot_lanes_add_period(&plot->lanes, PLOT_UNFAMILIAR,
                              (struct plot_span){row->time, row->time});
}

int page_scores_read(const struct page_scores_request *request, struct plot_span span,
                     struct score_plot *plot, struct provenance *provenance, struct error *err)
{
    score_plot_init(plot, span, GAP_IN_PERIODS * period_of(request));
    if (read_series(request, MONITOR_SCORE_SERIES, "", &plot->scores, provenance, err))
        return -1;
    struct fit fit = {request, provenance, &plot->lanes, take_score, .context = plot};
    return fit_unrecorded(&fit, &plot->scores, err);
}

struct close_up {
    const struct alarm *alarm;
    struct alarm_plots *plots;
};

static void take_blamed(void *context, const struct row_score *row)
{
    const struct close_up *close_up = context;
    for (size_t i = 0; i < alarm_blamed_count(close_up->alarm); i++) {
        for (const struct channel_score *each = row->channels;
             each != ARRAY_END(row->channels, row->channel_count); each++) {
            if (name_equal(each->name, close_up->alarm->channels[i].name)) {
                plot_trace_add(&close_up->plots->measured[i], row->time, each->actual);
                plot_trace_add(&close_up->plots->expected[i], row->time, each->expected);
            }
        }
    }
}

int page_scores_read_alarm(const struct page_scores_request *request, const struct alarm *alarm,
                           struct alarm_plots *plots, struct provenance *provenance,
                           struct error *err)
{
    /* The rows that it takes to raise an alarm count among those recorded before it. */
    const int64_t margin = span_of_rows(MONITOR_MARGIN_ROWS * 3 / 4, request->model->step);
    const int64_t newest = page_scores_newest(request->model);
    struct plot_span span = {time_add(alarm->from, -margin), time_add(alarm->to, margin)};
    if (newest > alarm->from || alarm->to == ALARM_OPEN)
        span.to = time_earlier(span.to, time_later(newest, alarm->from));
    alarm_plots_init(plots, alarm, span, GAP_IN_PERIODS * period_of(request));
    for (size_t i = 0; i < alarm_blamed_count(alarm); i++) {
        const char *name = alarm->channels[i].name;
        if (read_series(request, MONITOR_ACTUAL_SERIES, name, &plots->measured[i], provenance,
                        err) ||
            read_series(request, MONITOR_EXPECTED_SERIES, name, &plots->expected[i], provenance,
                        err))
            return -1;
    }
    struct close_up close_up = {alarm, plots};
    struct fit fit = {request, provenance, &plots->lanes, take_blamed, .context = &close_up};
    return fit_unrecorded(&fit, &plots->measured[0], err);
}

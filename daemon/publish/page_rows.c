#include "publish/page_rows.h"

#include <math.h>
#include <stdlib.h>

#include "base/array.h"
#include "model/score.h"
#include "models/prediction_log.h"
#include "publish/sample_budget.h"
#include "store/mark_table.h"

#define RUN_ROWS 16
#define AUTO_ROWS 360 /* Labelled ones, in a range of no given length. */
#define MOST_UNLABELLED 120
#define MOST_RUN_BYTES ((size_t)4 << 20)
#define ROWS_PER_COMMIT_ROW 2 /* A page may predict more rows than a commit may wait for. */

/* The share of the work that may be spent before any is skipped. Rows are never spread evenly. */
#define HEAD_START 0.1
/* A run that takes this part of all samples, as in a standstill, gives up this part of the span. */
#define STALLED_PART 32

struct walk {
    struct page_rows *rows;
    const struct page_rows_request *request;
    const struct feature_spec *spec;
    struct sample_budget budget;
    struct workspace workspace;
    double *outputs;

    int64_t until; /* Labels after this time have been read or skipped. */
    size_t labelled;
    bool is_at_start;      /* There are no more to read. */
    int64_t costliest_run; /* In samples. */
};

/* Starts a row from what was recorded. A fast model is not recorded at every step, nor always at
 * the same step of a period, so its row may be no fit and yet have no prediction. */
static int look_up(const struct walk *walk, int64_t time, struct page_row *row, struct error *err)
{
    const int64_t period = recorder_period(walk->spec->step);
    const int64_t reach = period > walk->spec->step ? 2 * period : period;
    *row = (struct page_row){.time = time, .is_fit = true};
    for (size_t t = 0; t < walk->request->targets; t++) {
        struct record record;
        const int found = record_reader_find(walk->rows->predictions[t], time, &record, err);
        if (found < 0)
            return -1;
        row->values[t] =
            (struct page_value){NAN, found && record.time == time ? record.value : NAN};
        if (found && time < time_add(record.time, reach))
            row->is_fit = false;
    }
    return 0;
}

static int add_row(struct walk *walk, struct page_row *row, const double *features,
                   struct error *err)
{
    struct page_rows *rows = walk->rows;
    const struct feature_spec *spec = walk->spec;
    row->is_fit &= walk->workspace.predictor != NULL; /* A borrowed model has only its records. */
    if (row->is_fit)
        tanhd_predict(walk->workspace.predictor, features, walk->outputs);
    for (size_t t = 0; row->is_fit && t < walk->request->targets; t++)
        row->values[t].predicted = output_type(spec)->value(walk->outputs, spec->output_count, t);
    struct page_row *items =
        array_grow(rows->items, &rows->capacity, rows->count + 1, sizeof *items);
    if (!items)
        return error_no_memory(err);
    rows->items = items;
    items[rows->count++] = *row;
    return 0;
}

/* Adds the next run of labels, newest first, from no further back than `from`. Returns 1, or 0 if
 * that would take more than `allowance` samples, or -1. */
static int read_run(struct walk *walk, int64_t from, size_t most, int64_t allowance,
                    struct error *err)
{
    const struct sample_source source = sample_budget_source(&walk->budget);
    const struct window_size size = {most, .bytes = MOST_RUN_BYTES, .skips_counting = true};
    const int64_t before = walk->budget.left;
    walk->budget.floor = before > allowance ? before - allowance : 0;
    struct dataset run;
    if (dataset_build_after(&run, walk->spec, &size, &source, time_add(from, -1), walk->until, err))
        return err->code == ERROR_TOO_LARGE ? 0 : -1;
    if (before - walk->budget.left > walk->costliest_run)
        walk->costliest_run = before - walk->budget.left;
    walk->is_at_start = run.count == 0 || (run.count < most && !run.capped);
    int result = 0;
    for (size_t i = run.count; result == 0 && i-- > 0;) {
        struct page_row row;
        result = look_up(walk, time_add(run.times[i], walk->spec->horizon), &row, err);
        row.has_label = true;
        for (size_t t = 0; t < walk->request->targets; t++)
            row.values[t].actual = score_label(&run, i, t);
        if (result == 0)
            result = add_row(walk, &row, run.features + i * run.inputs, err);
        walk->until = time_add(row.time, -1);
        walk->labelled++;
    }
    dataset_free(&run);
    return result ? -1 : 1;
}

/* The median between the first rows, which are labelled and newest first. */
static int64_t usual_spacing(const struct page_rows *rows, int64_t step)
{
    double steps[RUN_ROWS] = {1};
    for (size_t i = 1; i < rows->count; i++)
        steps[i - 1] =
            (double)time_add(rows->items[i - 1].time, -rows->items[i].time) / (double)step;
    score_sort(steps, rows->count > 1 ? rows->count - 1 : 1);
    const double median = steps[rows->count > 1 ? (rows->count - 2) / 2 : 0];
    return step * (int64_t)fmax(1, fmin(median, (double)INT64_MAX / 4 / AUTO_ROWS / (double)step));
}

/* A forecast's future, and the time since a soft sensor's last label, as far as they have no
 * records. It may take half of the samples that are left. */
static int add_unlabelled(struct walk *walk, struct error *err)
{
    const struct page_rows_request *request = walk->request;
    struct sample_source source = sample_budget_source(&walk->budget);
    source.list_marks = NULL; /* A prediction is made whatever is marked. */
    walk->budget.floor = walk->budget.left / 2;
    int64_t time = walk->rows->items[0].time;
    for (size_t i = 0; i < MOST_UNLABELLED && walk->budget.left > walk->budget.floor; i++) {
        time = time_add(time, walk->rows->spacing);
        const int64_t made_at = time_add(time, -walk->spec->horizon);
        if (made_at > request->now || (request->range.has_end && time > request->range.end))
            break;
        struct page_row row;
        struct error missing;
        if (look_up(walk, time, &row, err))
            return -1;
        const double *features =
            row.is_fit ? live_row_build(walk->workspace.row, &source, made_at, NULL, 0, &missing)
                       : NULL;
        if (features && add_row(walk, &row, features, err))
            return -1;
    }
    return 0;
}

/* The range's own end, or else the time of the newest row or record. Returns 1, 0 or -1. */
static int find_end(const struct walk *walk, int64_t *end, struct error *err)
{
    const struct page_rows *rows = walk->rows;
    *end = walk->request->range.end;
    if (walk->request->range.has_end)
        return 1;
    struct record newest;
    const int64_t latest = time_add(walk->request->now, walk->spec->horizon);
    const int found = record_reader_find(rows->predictions[0], latest, &newest, err);
    if (found < 0)
        return -1;
    *end = found ? newest.time : INT64_MIN;
    for (size_t i = 0; i < rows->count; i++)
        *end = rows->items[i].time > *end ? rows->items[i].time : *end;
    return found || rows->count > 0;
}

static void note_oldest(void *context, const struct record_summary *summary)
{
    int64_t *oldest = context;
    *oldest = summary->oldest < *oldest ? summary->oldest : *oldest;
}

/* The span takes in the newest labels, but no pause so long that it would be most of the plot, as
 * there is between an old import and the present. */
static int read_auto_range(struct walk *walk, int64_t end, struct error *err)
{
    struct page_rows *rows = walk->rows;
    while (!walk->is_at_start && !rows->is_cut && walk->labelled < AUTO_ROWS) {
        const size_t left = AUTO_ROWS - walk->labelled;
        const int result =
            read_run(walk, INT64_MIN, left < RUN_ROWS ? left : RUN_ROWS, INT64_MAX, err);
        if (result < 0)
            return -1;
        rows->is_cut = result == 0;
    }
    const int64_t longest_pause = time_add(AUTO_ROWS * rows->spacing, walk->spec->horizon);
    int64_t from = end;
    for (size_t i = 0; i < rows->count; i++)
        if (!rows->items[i].has_label && time_add(rows->items[i].time, longest_pause) >= end &&
            rows->items[i].time < from)
            from = rows->items[i].time;
    size_t taken = 0;
    for (const struct page_row *row = rows->items; row != ARRAY_END(rows->items, rows->count);
         row++) {
        if (row->has_label && time_add(row->time, longest_pause) >= from) {
            from = row->time < from ? row->time : from;
            taken++;
        }
    }
    const int64_t earliest = time_add(end, -longest_pause);
    if (taken < AUTO_ROWS && earliest < from &&
        record_reader_scan(rows->predictions[0], earliest, from, longest_pause, note_oldest, &from,
                           err))
        return -1;
    rows->span =
        (struct plot_span){from, page_range_end_or_now(walk->request->range, end,
                                                       time_add(end, -from), walk->request->now)};
    return 0;
}

static bool note_first(void *context, const struct sample *sample)
{
    int64_t *first = context;
    *first = sample->time < *first ? sample->time : *first;
    return false;
}

/* Moves *from up to the targets' first sample, so that the runs are spread where labels are. */
static int skip_empty_start(const struct walk *walk, int64_t *from, struct error *err)
{
    const struct feature_spec *spec = walk->spec;
    int64_t first = INT64_MAX;
    for (size_t i = 0; i < spec->need_count; i++)
        if (spec->needs[i].source->role == SOURCE_TARGET &&
            store_read_forward(walk->request->reader, spec->needs[i].name,
                               time_add(*from, -spec->step), INT64_MAX, note_first, &first, err))
            return -1;
    if (first != INT64_MAX && first > *from)
        *from = first;
    return 0;
}

static void skip_to(struct walk *walk, int64_t time)
{
    struct page_rows *rows = walk->rows;
    if (time >= time_add(walk->until, -rows->spacing))
        return;
    if (walk->until - time > rows->longest_skip)
        rows->longest_skip = walk->until - time;
    if (rows->count > 0)
        rows->items[rows->count - 1].follows_skip = true;
    walk->until = time;
}

/* It keeps the share of the range that is behind it level with the share of the work. */
static int read_range(struct walk *walk, int64_t end, struct error *err)
{
    struct page_rows *rows = walk->rows;
    const int64_t length = walk->request->range.length, samples = walk->budget.left;
    const double most_rows = ROWS_PER_COMMIT_ROW * (double)output_type(walk->spec)->rows_in_commit;
    rows->span.to = page_range_end_or_now(walk->request->range, end, length, walk->request->now);
    rows->span.from = time_add(rows->span.to, -length);
    int64_t from = rows->span.from;
    if (skip_empty_start(walk, &from, err))
        return -1;
    const int64_t start = walk->until < rows->span.to ? walk->until : rows->span.to;
    const int64_t stretch = start > from ? start - from : 0;
    walk->until = start;
    while (!walk->is_at_start && walk->until >= from && walk->budget.left > 0) {
        const int64_t allowance = samples / STALLED_PART + 2 * walk->costliest_run;
        const int result = read_run(walk, from, RUN_ROWS, allowance, err);
        if (result < 0)
            return -1;
        if (result == 0) {
            rows->is_cut = true;
            walk->until = time_add(walk->until, -stretch / STALLED_PART - 1);
        }
        const double spent = fmax((double)walk->labelled / most_rows,
                                  1 - (double)walk->budget.left / (double)samples);
        const double due = fmin(fmax((spent - HEAD_START) / (1 - HEAD_START), 0), 1);
        if (!walk->is_at_start)
            skip_to(walk, start - (int64_t)(due * (double)stretch));
        if (spent >= 1)
            break;
    }
    return 0;
}

static int compare_times(const void *a, const void *b)
{
    const int64_t first = ((const struct page_row *)a)->time;
    const int64_t second = ((const struct page_row *)b)->time;
    return (first > second) - (first < second);
}

static void keep_rows_in_span(struct page_rows *rows)
{
    size_t kept = 0;
    for (size_t i = 0; i < rows->count; i++)
        if (rows->items[i].time >= rows->span.from && rows->items[i].time <= rows->span.to)
            rows->items[kept++] = rows->items[i];
    rows->count = kept;
    if (kept > 0)
        qsort(rows->items, kept, sizeof *rows->items, compare_times);
}

static int read_rows(struct walk *walk, struct error *err)
{
    struct page_rows *rows = walk->rows;
    const struct page_range range = walk->request->range;
    if (range.has_end && range.end < walk->until)
        walk->until = range.end;
    const int first = read_run(walk, INT64_MIN, RUN_ROWS, walk->budget.left / 2, err);
    if (first < 0)
        return -1;
    rows->is_cut = first == 0;
    rows->spacing = usual_spacing(rows, walk->spec->step);
    if (rows->count > 0 && add_unlabelled(walk, err))
        return -1;
    int64_t end;
    const int found = find_end(walk, &end, err);
    if (found == 0 && !rows->is_cut) /* If it is, *err has the reason. */
        error_set(err, ERROR_MISSING_INPUT, "the store has no labelled row or prediction for it");
    if (found != 1 || (range.length > 0 ? read_range : read_auto_range)(walk, end, err))
        return -1;
    keep_rows_in_span(rows);
    return store_read_marks(walk->request->reader, rows->span.from, rows->span.to, &rows->marks,
                            err);
}

int page_rows_read(struct page_rows *rows, const struct page_rows_request *request,
                   struct error *err)
{
    *rows = (struct page_rows){0};
    const struct feature_spec *spec = request->serving->spec;
    for (size_t t = 0; t < request->targets; t++) {
        char series[SERIES_NAME_SIZE];
        rows->predictions[t] =
            record_reader_open(request->reader, request->unstored, request->model,
                               prediction_series(spec, t, series), err);
        if (!rows->predictions[t])
            return -1;
    }
    struct walk walk = {
        .rows = rows,
        .request = request,
        .spec = spec,
        .budget = {store_marked_source(request->reader, request->model),
                   .left = request->most_samples},
        .outputs = calloc_or_error(spec->output_count, sizeof *walk.outputs, err),
        .until = request->newest_label,
    };
    int result = -1;
    if (walk.outputs && workspace_init(&walk.workspace, request->serving, err) == 0)
        result = read_rows(&walk, err);
    workspace_free(&walk.workspace);
    free(walk.outputs);
    return result;
}

void page_rows_free(struct page_rows *rows)
{
    for (size_t t = 0; t < PAGE_MOST_TARGETS; t++)
        record_reader_close(rows->predictions[t]);
    free(rows->items);
    mark_list_free(&rows->marks);
}

#include "store/spared.h"

#include <stdlib.h>

#include "base/array.h"
#include "base/times.h"
#include "rows/cells.h"

/* Each costs a seek. Of a longer window, all that is older is spared unseen. */
#define MOST_LABELS 100000

void spans_free(struct spans *spans)
{
    free(spans->items);
    *spans = (struct spans){0};
}

static int append(struct spans *spans, int64_t from, int64_t to, struct error *err)
{
    struct span *items =
        array_grow(spans->items, &spans->capacity, spans->count + 1, sizeof *spans->items);
    if (!items)
        return error_no_memory(err);
    spans->items = items;
    items[spans->count++] = (struct span){from, to};
    return 0;
}

static int compare_starts(const void *a, const void *b)
{
    const int64_t first = ((const struct span *)a)->from, second = ((const struct span *)b)->from;
    return (first > second) - (first < second);
}

static void put_in_order(struct spans *spans)
{
    if (spans->count == 0)
        return;
    qsort(spans->items, spans->count, sizeof *spans->items, compare_starts);
    struct span *last = spans->items;
    for (const struct span *next = last + 1; next < spans->items + spans->count; next++) {
        if (next->from > time_add(last->to, 1))
            *++last = *next;
        else if (next->to > last->to)
            last->to = next->to;
    }
    spans->count = (size_t)(last - spans->items) + 1;
}

/* Returns 1 with the time from which the channel's newest sample up to `until` counts, 0 or -1. */
static int find_newest(const struct row_channel *channel, int64_t step, struct store_reader *reader,
                       int64_t until, int64_t *time, struct error *err)
{
    const struct sample_source source = store_reader_source(reader);
    struct cell cell;
    if (cell_read_newest(&cell, until, channel, step, &source, err))
        return -1;
    *time = cell.last_time;
    return cell.has_last;
}

/* Labels that came after an input fell silent make no rows, so the window lies before them. */
static int find_window_end(const struct row_recipe *rows, struct store_reader *reader, int64_t *end,
                           struct error *err)
{
    *end = INT64_MAX;
    for (size_t i = 0; i < rows->input_count; i++) {
        int64_t time;
        const int found = find_newest(&rows->inputs[i], rows->step, reader, INT64_MAX, &time, err);
        if (found < 0)
            return -1;
        time = time_add(time_add(time, rows->inputs[i].hold), rows->horizon + rows->step);
        time = time_add(time, rows->lags.items[0] * rows->step);
        if (found && time < *end)
            *end = time;
    }
    return 0;
}

/* A duration counts as the steps in it, so that one label with a wild date does not move the whole
 * window. A quarter more stands in for labels that make no row. */
static size_t labels_in_window(const struct store_model *model)
{
    const struct window_size *window = &model->window;
    const size_t rows =
        window->rows ? window->rows : (size_t)(window->span / model->rows->step) + 1;
    return rows + rows / 4;
}

int spared_find_labels(struct spans *labels, const struct store_model *model,
                       struct store_reader *reader, struct error *err)
{
    const struct row_recipe *rows = model->rows;
    int64_t until, time;
    int found = find_window_end(rows, reader, &until, err) ? -1 : 1;
    for (size_t i = 0; found == 1 && i < labels_in_window(model) && until > INT64_MIN; i++) {
        found = find_newest(&rows->targets[0], rows->step, reader, until, &time, err);
        if (found != 1)
            break;
        const int64_t end = time_step_end(time, rows->step);
        until = i < MOST_LABELS ? time_add(end, -rows->step) : INT64_MIN;
        if (labels->count > 0 && labels->items[labels->count - 1].from == end + 1)
            labels->items[labels->count - 1].from = until + 1;
        else if (append(labels, until + 1, end, err))
            return -1;
    }
    put_in_order(labels);
    return found < 0 ? -1 : 0;
}

/* Adds the labels' stretches, with their starts and their ends moved back. */
static int add_moved(struct spans *spans, const struct spans *labels, int64_t start_by,
                     int64_t end_by, struct error *err)
{
    for (const struct span *each = labels->items; each < labels->items + labels->count; each++) {
        if (append(spans, time_add(each->from, -start_by), time_add(each->to, -end_by), err))
            return -1;
    }
    return 0;
}

static int add_features(struct spans *spans, const struct row_need *need,
                        const struct row_recipe *rows, const struct spans *labels,
                        struct store_reader *reader, struct error *err)
{
    const struct row_lags *lags = need->is_target ? &rows->target_lags : &rows->lags;
    const int64_t back = rows->horizon + row_channel_delay(need->channel, rows->step);
    const int64_t furthest = time_add(back, lags->items[lags->count - 1] * rows->step);
    int64_t newest;
    const int found = find_newest(need->channel, rows->step, reader, INT64_MAX, &newest, err);
    if (found < 0 || (found && append(spans, time_add(time_add(newest, -furthest), -rows->step),
                                      INT64_MAX, err)))
        return -1;
    return add_moved(spans, labels, furthest, time_add(back, lags->items[0] * rows->step), err);
}

int spared_add(struct spans *spans, const char *channel, const struct store_model *model,
               const struct spans *labels, struct store_reader *reader, struct error *err)
{
    for (const struct row_need *need = model->needs; need < model->needs + model->need_count;
         need++) {
        const int64_t delay = row_channel_delay(need->channel, model->rows->step);
        if (!name_equal(need->name, channel))
            continue;
        if (need->is_target && add_moved(spans, labels, delay, delay, err))
            return -1;
        if (need->reach > 0 && add_features(spans, need, model->rows, labels, reader, err))
            return -1;
        put_in_order(spans);
    }
    return 0;
}

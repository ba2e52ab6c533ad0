#include "features/retention.h"

#include <math.h>
#include <stdlib.h>

#include "base/array.h"
#include "base/times.h"
#include "features/buckets.h"

/* The search holds up commits, so it ends after this many seeks or gaps. All that is older is then
 * kept unseen. */
#define MOST_SEEKS 200000
#define GAPS_IN_A_SEEK 16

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

/* The walk back through one model's labels. */
struct search {
    const struct feature_spec *spec;
    struct sample_source source;
    int64_t seeks, gaps;
    int64_t until; /* Labels after this have been dealt with. */
    int64_t found; /* The time of the newest reading so far, or INT64_MIN. */
};

static bool is_spent(const struct search *search)
{
    return search->seeks + search->gaps / GAPS_IN_A_SEEK > MOST_SEEKS;
}

static bool take_reading(void *context, const struct sample *sample)
{
    struct search *search = context;
    if (isnan(bucket_value_of(&search->spec->targets[0], sample))) {
        search->gaps++;
        return !is_spent(search);
    }
    search->found = sample->time;
    return false;
}

/* Gives the end of the newest step that is left with a label, or INT64_MIN. */
static int find_label(struct search *search, int64_t *end, struct error *err)
{
    const struct channel_spec *target = &search->spec->targets[0];
    const int64_t delay = channel_spec_delay(target, search->spec->step);
    search->found = INT64_MIN;
    for (size_t i = 0; i < channel_spec_names(target); i++, search->seeks++) {
        if (search->source.scan(search->source.context, channel_spec_name(target, i), search->found,
                                time_add(search->until, -delay), take_reading, search, err))
            return -1;
    }
    *end = search->found == INT64_MIN ? INT64_MIN
                                      : time_step_end(search->found + delay, search->spec->step);
    return 0;
}

/* Returns 1 if the label that ends there has its inputs, or 0, or -1. If one of them was silent,
 * the search skips the silence. */
static int has_inputs(struct search *search, int64_t end, struct error *err)
{
    const struct feature_spec *spec = search->spec;
    bool has_all = true;
    for (size_t i = 0; i < spec->input_count; i++, search->seeks++) {
        const struct feature_source *input = &spec->sources[i];
        struct bucket newest;
        int64_t limit;
        if (bucket_skip_silence(input->channel, spec->step, end, spec->horizon + input->nearest,
                                channel_spec_reach(input->channel, spec->step), &search->source,
                                &newest, &limit, err))
            return -1;
        if (limit < search->until)
            search->until = limit;
        has_all &= limit == end && !(newest.has_last && isnan(newest.last));
    }
    return has_all;
}

/* Joins it to the last stretch if they touch. They come newest first. */
static int add_label(struct spans *labels, int64_t after, int64_t end, struct error *err)
{
    if (labels->count == 0 || labels->items[labels->count - 1].from - 1 != end)
        return append(labels, after + 1, end, err);
    labels->items[labels->count - 1].from = after + 1;
    return 0;
}

/* Of a large window, only some labels have their inputs looked up, and stand for those between. */
int retention_find_labels(struct spans *labels, const struct feature_spec *spec,
                          const struct window_size *window, const struct sample_source *source,
                          struct error *err)
{
    struct search search = {spec, *source, .until = INT64_MAX};
    /* A span counts as the steps in it, so that one label with a wild date does not move the whole
     * window. A quarter more stands in for rows that lack something further back. */
    const size_t wanted = window_rows(window, spec->step) * 5 / 4;
    const size_t stride = 1 + wanted * spec->input_count / (MOST_SEEKS / 4);
    for (size_t count = 0; count < wanted && !is_spent(&search);) {
        int64_t end;
        if (find_label(&search, &end, err))
            return -1;
        if (end == INT64_MIN)
            break;
        const int64_t after = search.until = time_add(end, -spec->step);
        const int makes_row = count % stride == 0 ? has_inputs(&search, end, err) : 1;
        if (makes_row < 0 || add_label(labels, after, end, err))
            return -1;
        count += (size_t)makes_row;
    }
    if (is_spent(&search) && append(labels, INT64_MIN, search.until, err))
        return -1;
    put_in_order(labels);
    return 0;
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

static int add_features(struct spans *spans, const struct feature_source *read,
                        const struct feature_spec *spec, const struct spans *labels,
                        const struct sample_source *source, struct error *err)
{
    const int64_t back = spec->horizon + channel_spec_delay(read->channel, spec->step);
    const int64_t furthest = time_add(back, read->deepest);
    struct bucket newest;
    if (bucket_read_newest(&newest, INT64_MAX, read->channel, spec->step, source, err))
        return -1;
    const int64_t live = time_add(time_add(newest.last_time, -furthest), -spec->step);
    if (newest.has_last && append(spans, live, INT64_MAX, err))
        return -1;
    return add_moved(spans, labels, furthest, time_add(back, read->nearest), err);
}

/* Adds all that may still be to come, and what the rows of the present read. */
static int add_future(struct spans *spans, const struct feature_source *read, int64_t ahead,
                      const struct feature_spec *spec, const struct sample_source *source,
                      struct error *err)
{
    struct bucket newest;
    if (bucket_read_newest(&newest, INT64_MAX, read->channel, spec->step, source, err))
        return -1;
    const int64_t back = time_add(ahead, spec->horizon + read->deepest + 2 * spec->step);
    return newest.has_last ? append(spans, time_add(newest.last_time, -back), INT64_MAX, err) : 0;
}

int retention_add(struct spans *spans, const char *channel, int64_t ahead,
                  const struct feature_spec *spec, const struct spans *labels,
                  const struct sample_source *source, struct error *err)
{
    for (const struct channel_need *need = spec->needs; need < spec->needs + spec->need_count;
         need++) {
        const int64_t delay = channel_spec_delay(need->source->channel, spec->step);
        const int64_t curve = (int64_t)(spec->horizon_count - 1) * spec->step;
        if (!name_equal(need->name, channel))
            continue;
        if (need->source->role == SOURCE_TARGET &&
            add_moved(spans, labels, delay + curve, delay, err))
            return -1;
        const bool is_read = need->source->count > 0 || need->source->deepest > 0;
        if (is_read && add_features(spans, need->source, spec, labels, source, err))
            return -1;
        if (ahead > 0 && add_future(spans, need->source, ahead, spec, source, err))
            return -1;
        put_in_order(spans);
    }
    return 0;
}

#include "features/retention.h"

#include <math.h>
#include <stdlib.h>

#include "base/array.h"
#include "base/times.h"
#include "features/buckets.h"
#include "features/condition.h"

/* The search holds up commits, so it ends after this many seeks or gaps. All that is older is then
 * kept unseen. */
#define MOST_SEEKS 200000
#define GAPS_IN_A_SEEK 16
#define MOST_CONDITION_STEPS 8000000 /* Three months of seconds. */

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
    const struct channel_spec *target;
    int64_t seeks, gaps;
    int64_t until;                      /* Labels after this have been dealt with. */
    int64_t found;                      /* The time of the newest reading so far, or INT64_MIN. */
    const struct channel_spec *channel; /* Whose readings those are. */
    struct condition_cursor at_labels, at_rows;
};

static bool is_spent(const struct search *search)
{
    return search->seeks + search->gaps / GAPS_IN_A_SEEK > MOST_SEEKS ||
           search->at_labels.steps_read > MOST_CONDITION_STEPS;
}

static bool take_reading(void *context, const struct sample *sample)
{
    struct search *search = context;
    if (isnan(bucket_value_of(search->channel, sample))) {
        search->gaps++;
        return !is_spent(search);
    }
    search->found = sample->time;
    return false;
}

/* Gives the end of the newest step that is left and reads a reading, or INT64_MIN. */
static int find_reading(struct search *search, const struct channel_read *read, int64_t *end,
                        struct error *err)
{
    const struct channel_spec *target = search->channel = read->channel;
    const int64_t delay = channel_read_delay(read, search->spec->step);
    search->found = INT64_MIN;
    for (size_t i = 0; i < channel_spec_names(target); i++, search->seeks++) {
        if (search->source.scan(search->source.context, channel_spec_name(target, i), search->found,
                                time_add(search->until, -delay), take_reading, search, err))
            return -1;
    }
    *end = search->found == INT64_MIN
               ? INT64_MIN
               : time_step_end(time_add(search->found, delay), search->spec->step);
    return 0;
}

/* The same for a label. The channels beneath a formula take turns to move the search back, until
 * all have a reading in one step: a leapfrog join. */
static int find_label(struct search *search, int64_t *end, struct error *err)
{
    const struct channel_spec *target = search->target;
    const size_t count = channel_spec_reads(target);
    *end = INT64_MAX;
    for (size_t i = 0, agreed = 0; agreed<count && * end> INT64_MIN; i++) {
        const struct channel_read read = channel_spec_read(target, i % count);
        const int64_t before = *end;
        if (find_reading(search, &read, end, err))
            return -1;
        agreed = *end == before ? agreed + 1 : 1;
        if (*end > INT64_MIN)
            search->until = *end;
        if (is_spent(search))
            *end = INT64_MIN;
    }
    return 0;
}

/* Returns 1 if the label that ends there has its inputs, or 0, or -1. If one of them was silent,
 * the search skips the silence. */
static int has_inputs(struct search *search, int64_t end, struct error *err)
{
    const struct feature_spec *spec = search->spec;
    bool has_all = true;
    for (const struct channel_need *need = spec->needs; need->source->role == SOURCE_INPUT;
         need++) {
        if (need->name != need->read.channel->name) /* It has been read with the channel's own. */
            continue;
        search->seeks++;
        struct bucket newest;
        int64_t limit;
        if (bucket_skip_silence(&need->read, spec->step, end, spec->horizon + need->source->nearest,
                                channel_spec_reach(need->read.channel, spec->step), &search->source,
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

/* Returns 1 if the machine runs in the label's step, or -1. Otherwise it moves the search back to
 * the end of the last run, and returns 0. The step after that is kept: without the sample that
 * stopped the machine, the one before would be held, and idle rows would come to life. */
static int skip_standstill(struct search *search, struct spans *labels, int64_t end,
                           struct error *err)
{
    int64_t running = end;
    const int found =
        condition_find_running(&search->at_labels, &running, INT64_MIN, MOST_CONDITION_STEPS, err);
    if (found < 0 || (found && running == end))
        return found;
    search->until = running;
    return found ? add_label(labels, running, running + search->spec->step, err) : 0;
}

/* Of a large window, only some labels have their inputs looked up, and stand for those between. */
static int walk_labels(struct search *search, struct spans *labels, size_t wanted,
                       struct error *err)
{
    const struct feature_spec *spec = search->spec;
    size_t inputs = 0;
    for (size_t i = 0; i < spec->input_count; i++)
        inputs += channel_spec_reads(&spec->inputs[i]);
    const size_t stride = 1 + wanted * inputs / (MOST_SEEKS / 4);
    for (size_t count = 0; count < wanted && !is_spent(search);) {
        int64_t end;
        if (find_label(search, &end, err))
            return -1;
        if (end == INT64_MIN)
            break;
        const int runs = skip_standstill(search, labels, end, err);
        if (runs < 0)
            return -1;
        if (runs == 0)
            continue;
        enum machine_state at_row = MACHINE_RUNS;
        if (spec->horizon > 0 &&
            condition_at(&search->at_rows, time_add(end, -spec->horizon), &at_row, err))
            return -1;
        const int64_t after = search->until = time_add(end, -spec->step);
        const int makes_row =
            !spec->is_monitor && count % stride == 0 ? has_inputs(search, end, err) : 1;
        if (makes_row < 0 || add_label(labels, after, end, err))
            return -1;
        count += makes_row && at_row == MACHINE_RUNS;
    }
    return is_spent(search) ? append(labels, INT64_MIN, search->until, err) : 0;
}

/* A monitor has a row wherever any channel has a value. The one that lasted longest stands for
 * all, as its target. It has none if none has a sample. */
static int choose_target(struct search *search, struct error *err)
{
    const struct feature_spec *spec = search->spec;
    int64_t newest = INT64_MIN;
    for (const struct channel_need *need = spec->needs;
         need != ARRAY_END(spec->needs, spec->need_count); need++) {
        struct bucket last;
        if (!feature_spec_is_watched(spec, need->source))
            continue;
        if (bucket_read_newest(&last, search->until, need->read.channel, spec->step,
                               &search->source, err))
            return -1;
        if (last.has_last && last.last_time > newest) {
            newest = last.last_time;
            search->target = need->source->channel;
        }
    }
    return 0;
}

int retention_find_labels(struct spans *labels, const struct feature_spec *spec,
                          const struct window_size *window, int64_t until,
                          const struct sample_source *source, struct error *err)
{
    struct search search = {spec,
                            *source,
                            spec->is_monitor ? NULL : spec->targets,
                            .until = until,
                            .at_labels = {.spec = spec, .source = source},
                            .at_rows = {.spec = spec, .source = source}};
    if (spec->is_monitor && choose_target(&search, err))
        return -1;
    if (!search.target)
        return 0;
    /* A span counts as the steps in it, so that one label with a wild date does not move the whole
     * window. A quarter more stands in for rows that lack something further back. */
    const int result = walk_labels(&search, labels, window_rows(window, spec->step) * 5 / 4, err);
    condition_cursor_free(&search.at_labels);
    condition_cursor_free(&search.at_rows);
    put_in_order(labels);
    return result;
}

/* Adds the labels' stretches, with their starts and their ends moved back. */
static int add_moved(struct spans *spans, const struct spans *labels, int64_t start_by,
                     int64_t end_by, struct error *err)
{
    for (const struct span *each = labels->items; each != ARRAY_END(labels->items, labels->count);
         each++) {
        if (append(spans, time_add(each->from, -start_by), time_add(each->to, -end_by), err))
            return -1;
    }
    return 0;
}

/* A condition is read like a feature, and at the labels' times as well. */
static int add_features(struct spans *spans, const struct channel_need *need,
                        const struct feature_spec *spec, const struct spans *labels,
                        const struct sample_source *source, struct error *err)
{
    const struct channel_read *read = &need->read;
    const int64_t delay = channel_spec_delay(read->channel, spec->step);
    const int64_t furthest =
        time_add(spec->horizon + delay, need->source->deepest + read->furthest);
    const int64_t nearest =
        need->source->role == SOURCE_CONDITION ? 0 : spec->horizon + need->source->nearest;
    struct bucket newest;
    if (bucket_read_newest(&newest, INT64_MAX, read->channel, spec->step, source, err))
        return -1;
    const int64_t live = time_add(time_add(newest.last_time, -furthest), -spec->step);
    if (newest.has_last && append(spans, live, INT64_MAX, err))
        return -1;
    return add_moved(spans, labels, furthest, time_add(nearest, delay + read->nearest), err);
}

/* Adds all that may still be to come, and what the rows of the present read. */
static int add_future(struct spans *spans, const struct channel_need *need, int64_t ahead,
                      const struct feature_spec *spec, const struct sample_source *source,
                      struct error *err)
{
    struct bucket newest;
    if (bucket_read_newest(&newest, INT64_MAX, need->read.channel, spec->step, source, err))
        return -1;
    const int64_t deepest = need->source->deepest + need->read.furthest;
    const int64_t back = time_add(time_add(ahead, deepest), spec->horizon + 2 * spec->step);
    return newest.has_last ? append(spans, time_add(newest.last_time, -back), INT64_MAX, err) : 0;
}

int retention_add(struct spans *spans, const char *channel, int64_t ahead,
                  const struct feature_spec *spec, const struct spans *labels,
                  const struct sample_source *source, struct error *err)
{
    for (const struct channel_need *need = spec->needs;
         need != ARRAY_END(spec->needs, spec->need_count); need++) {
        const int64_t delay = channel_spec_delay(need->read.channel, spec->step);
        const int64_t curve = (int64_t)(spec->horizon_count - 1) * spec->step;
        if (!name_equal(need->name, channel))
            continue;
        if (need->source->role == SOURCE_TARGET &&
            add_moved(spans, labels, delay + curve + need->read.furthest,
                      delay + need->read.nearest, err))
            return -1;
        const bool is_read = need->source->count > 0 || need->source->deepest > 0 ||
                             need->source->role == SOURCE_CONDITION;
        if (is_read && add_features(spans, need, spec, labels, source, err))
            return -1;
        if (ahead > 0 && add_future(spans, need, ahead, spec, source, err))
            return -1;
        put_in_order(spans);
    }
    return 0;
}

#include "features/marked_rows.h"

#include <stdlib.h>

#include "base/array.h"
#include "base/times.h"
#include "features/buckets.h"

static bool has_name(const struct channel_spec *channel, const char *name)
{
    for (size_t i = 0; i < channel_spec_names(channel); i++)
        if (name_equal(channel_spec_name(channel, i), name))
            return true;
    return false;
}

bool mark_concerns(const struct mark *mark, const char *model, const struct feature_spec *spec)
{
    if (mark->model && !(model && name_equal(mark->model, model)))
        return false;
    for (size_t i = 0; mark->channel && i < spec->channel_count; i++)
        if (has_name(spec->sources[i].channel, mark->channel))
            return true;
    return !mark->channel;
}

/* Adds the rows that read any of the steps that end from `first` to `last`, if each row reads those
 * that end from `nearest` to `furthest` before its label's. */
static int add_readers(struct marked_rows *marked, int64_t first, int64_t last, int64_t nearest,
                       int64_t furthest, struct error *err)
{
    struct label_span *spans =
        array_grow(marked->spans, &marked->capacity, marked->count + 1, sizeof *spans);
    if (!spans)
        return error_no_memory(err);
    marked->spans = spans;
    spans[marked->count++] =
        (struct label_span){time_add(first, nearest), time_add(last, furthest)};
    return 0;
}

/* Moves *last on to the last step that still holds a sample from the steps `first` to *last. Scans
 * run backwards, so the next sample is found by doubling the stride and then halving it. */
static int extend_by_hold(const struct channel_spec *channel, int64_t step, int64_t first,
                          int64_t *last, const struct sample_source *source, struct error *err)
{
    const int64_t marked_until = *last;
    bool is_growing = true;
    for (int64_t steps = 1; steps > 0 && *last < INT64_MAX;) {
        const int64_t tried = time_add(*last, steps * step);
        struct bucket bucket;
        if (bucket_read_newest(&bucket, tried, channel, step, source, err))
            return -1;
        const bool holds = bucket_has_value(&bucket, tried, channel) &&
                           bucket.last_time <= marked_until &&
                           bucket.last_time > time_add(first, -step);
        if (holds)
            *last = tried;
        is_growing = is_growing && holds && steps < INT64_MAX / 4 / step;
        steps = is_growing ? 2 * steps : steps / 2;
    }
    return 0;
}

static int add_mark(struct marked_rows *marked, const struct mark *mark,
                    const struct feature_spec *spec, const struct sample_source *samples,
                    struct error *err)
{
    for (size_t i = 0; i < spec->channel_count; i++) {
        const struct feature_source *source = &spec->sources[i];
        if (mark->channel && !has_name(source->channel, mark->channel))
            continue;
        const int64_t delay = channel_spec_delay(source->channel, spec->step);
        const int64_t first = time_step_end(time_add(mark->from, delay), spec->step);
        int64_t last = time_step_end(time_add(mark->to, delay), spec->step);
        const int64_t curve = (int64_t)(spec->horizon_count - 1) * spec->step;
        if (source->role == SOURCE_TARGET && add_readers(marked, first, last, 0, curve, err))
            return -1;
        if (source->count == 0)
            continue;
        /* A setpoint that was entered during maintenance is still good afterwards. */
        if (mark->channel &&
            extend_by_hold(source->channel, spec->step, first, &last, samples, err))
            return -1;
        /* Equations read their channels all the way to the label. */
        const bool reads_to_label = !mark->channel || spec->is_dynamic;
        if (add_readers(marked, first, last, reads_to_label ? 0 : spec->horizon + source->nearest,
                        spec->horizon + source->furthest, err))
            return -1;
        for (size_t k = 0; k < source->range_count; k++)
            if (add_readers(marked, first, last,
                            spec->horizon + source->ranges[k].first * spec->step,
                            spec->horizon + source->ranges[k].last * spec->step, err))
                return -1;
    }
    return 0;
}

static int earlier_first(const void *left, const void *right)
{
    const struct label_span *a = left, *b = right;
    return (a->first > b->first) - (a->first < b->first);
}

static void merge_spans(struct marked_rows *marked)
{
    if (marked->count == 0)
        return;
    qsort(marked->spans, marked->count, sizeof *marked->spans, earlier_first);
    struct label_span *kept = marked->spans;
    for (const struct label_span *span = kept + 1; span < marked->spans + marked->count; span++) {
        if (span->first > kept->last)
            *++kept = *span;
        else if (span->last > kept->last)
            kept->last = span->last;
    }
    marked->count = (size_t)(kept - marked->spans) + 1;
}

int marked_rows_read(struct marked_rows *marked, const struct feature_spec *spec,
                     const struct sample_source *source, int64_t after, int64_t until,
                     struct error *err)
{
    *marked = (struct marked_rows){0};
    if (!source->list_marks)
        return 0;
    const int64_t reach = time_add(spec->reach, spec->horizon + 2 * spec->step);
    struct mark_list marks = {0};
    int result = source->list_marks(source->context, time_add(after, -reach), until, &marks, err);
    for (size_t i = 0; result == 0 && i < marks.count; i++) {
        const struct mark *mark = &marks.items[i];
        if (mark_excludes_rows(mark) && mark_concerns(mark, source->model, spec))
            result = add_mark(marked, mark, spec, source, err);
    }
    mark_list_free(&marks);
    merge_spans(marked);
    return result;
}

void marked_rows_free(struct marked_rows *marked)
{
    free(marked->spans);
    *marked = (struct marked_rows){0};
}

static int compare_with_span(const void *key, const void *item)
{
    const int64_t time = *(const int64_t *)key;
    const struct label_span *span = item;
    return (time > span->last) - (time < span->first);
}

const struct label_span *marked_rows_find(const struct marked_rows *marked, int64_t label_time)
{
    if (marked->count == 0)
        return NULL;
    return bsearch(&label_time, marked->spans, marked->count, sizeof *marked->spans,
                   compare_with_span);
}

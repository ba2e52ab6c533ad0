#include "features/marked_rows.h"

#include <stdlib.h>

#include "base/array.h"
#include "base/times.h"
#include "features/buckets.h"

static bool rests_on(const struct channel_spec *channel, const char *name)
{
    return channel_spec_has_name(channel, name) || channel_spec_find_operand(channel, name);
}

bool mark_concerns(const struct mark *mark, const char *model, const struct feature_spec *spec)
{
    if (mark->model && !(model && name_equal(mark->model, model)))
        return false;
    for (size_t i = 0; mark->channel && i < spec->channel_count; i++)
        if (rests_on(spec->sources[i].channel, mark->channel))
            return true;
    return !mark->channel || (spec->when && channel_spec_find_operand(spec->when, mark->channel));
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

/* One mark, as one source sees it. */
struct marking {
    struct marked_rows *marked;
    const struct mark *mark;
    const struct feature_spec *spec;
    const struct feature_source *source;
    const struct sample_source *samples;
};

/* `read` is the marked channel: the source's own, or one at any depth beneath its formula. */
static int add_marked_channel(const struct marking *marking, struct channel_read read,
                              struct error *err)
{
    const struct feature_spec *spec = marking->spec;
    const struct feature_source *source = marking->source;
    const struct mark *mark = marking->mark;
    struct marked_rows *marked = marking->marked;
    const int64_t delay = channel_spec_delay(read.channel, spec->step);
    int64_t first = time_step_end(time_add(mark->from, delay), spec->step);
    int64_t last = time_step_end(time_add(mark->to, delay), spec->step), held = last;
    /* A setpoint that was entered during maintenance is still good afterwards. */
    if (mark->channel && !read.channel->formula && source->reach > 0 &&
        extend_by_hold(read.channel, spec->step, first, &held, marking->samples, err))
        return -1;
    first = time_add(first, read.nearest - read.nearest % spec->step);
    last = time_add(last, time_step_end(read.furthest, spec->step));
    held = time_add(held, time_step_end(read.furthest, spec->step));

    const int64_t curve = (int64_t)(spec->horizon_count - 1) * spec->step;
    if (source->role == SOURCE_CONDITION)
        return add_readers(marked, first, held, 0, spec->horizon, err);
    if (source->role == SOURCE_TARGET && add_readers(marked, first, last, 0, curve, err))
        return -1;
    if (source->count == 0)
        return 0;
    /* Equations read their channels all the way to the label. */
    const bool reads_to_label = !mark->channel || spec->is_dynamic;
    if (add_readers(marked, first, held, reads_to_label ? 0 : spec->horizon + source->nearest,
                    spec->horizon + source->furthest, err))
        return -1;
    for (size_t k = 0; k < source->range_count; k++)
        if (add_readers(marked, first, held, spec->horizon + source->ranges[k].first * spec->step,
                        spec->horizon + source->ranges[k].last * spec->step, err))
            return -1;
    return 0;
}

/* Goes down through formulas to the channels that the mark is on. */
static int add_beneath(const struct marking *marking, struct channel_read read, struct error *err)
{
    const char *name = marking->mark->channel;
    const struct formula *formula = read.channel->formula;
    if ((!name || channel_spec_has_name(read.channel, name)) &&
        add_marked_channel(marking, read, err))
        return -1;
    for (size_t i = 0; formula && i < formula->count; i++) {
        const struct formula_node *node = &formula->nodes[i];
        if (node->kind != FORMULA_OPERAND)
            continue;
        const struct channel_read inner = {&read.channel->operands[node->operand.index],
                                           read.nearest + node->nearest,
                                           read.furthest + node->furthest};
        if (add_beneath(marking, inner, err))
            return -1;
    }
    return 0;
}

static int add_mark(struct marked_rows *marked, const struct mark *mark,
                    const struct feature_spec *spec, const struct sample_source *samples,
                    struct error *err)
{
    const size_t count = spec->channel_count + (spec->when && mark->channel);
    for (size_t i = 0; i < count; i++) {
        const struct feature_source *source =
            i < spec->channel_count ? &spec->sources[i] : &spec->condition;
        const struct marking marking = {marked, mark, spec, source, samples};
        if (add_beneath(&marking, (struct channel_read){.channel = source->channel}, err))
            return -1;
    }
    return 0;
}

/* How long before its label's step a row may read a sample, with a margin. */
static int64_t row_reach(const struct feature_spec *spec)
{
    int64_t reach = spec->reach;
    for (size_t t = 0; t < spec->target_count; t++) {
        const struct formula *formula = spec->targets[t].formula;
        if (formula && formula->cost.back + spec->step > reach)
            reach = formula->cost.back + spec->step;
    }
    return time_add(reach, spec->horizon + 2 * spec->step);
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
    const int64_t reach = row_reach(spec);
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

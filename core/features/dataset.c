/* Works back from the newest label, a batch at a time: the steps in which the first target has a
 * reading are the only candidates for rows, so time without labels costs nothing. */
#include "features/dataset.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/array.h"
#include "base/times.h"
#include "features/marked_rows.h"
#include "features/row_batch.h"

#define SMALLEST_BATCH 16
#define LARGEST_BATCH 4096
#define VALUES_IN_A_BATCH (1 << 18)

#define COUNTED_LOSSES 20000

struct builder {
    const struct feature_spec *spec;
    const struct sample_source *source;
    struct dataset *dataset; /* Newest first until the end. */
    size_t room;             /* Rows that the window's arrays hold. */
    size_t wanted, fitting;
    int64_t span;
    size_t counted; /* Rows left out, up to which each is looked at. */

    /* Labels at times in (oldest, newest] are still to be looked at. */
    int64_t oldest, newest;
    struct marked_rows marked;

    struct row_batch batch;
    size_t batch_capacity;
    int64_t *label_times; /* [2 * batch_capacity] */
    double *labels;       /* [batch_capacity][outputs] */
    size_t *lost;         /* Rows by cause: each channel's features, and then each one's label. */
};

/* Gathers the ends of the steps in which one name of the first target has readings. */
struct label_search {
    const struct channel_spec *target;
    int64_t step, delay;
    int64_t *timestamps;
    size_t count, wanted;
    size_t repeats; /* Samples met in the step that was found last. */
};

static bool note_label(void *context, const struct sample *sample)
{
    struct label_search *search = context;
    const int64_t timestamp = time_step_end(sample->time + search->delay, search->step);
    if (search->count > 0 && timestamp == search->timestamps[search->count - 1])
        return ++search->repeats < BUCKET_SKIPS_WORTH_A_SCAN;
    if (isnan(bucket_value_of(search->target, sample)))
        return true;
    search->timestamps[search->count++] = timestamp;
    search->repeats = 0;
    return search->count < search->wanted;
}

static int search_name(const struct builder *builder, struct label_search *search, const char *name,
                       struct error *err)
{
    const struct sample_source *source = builder->source;
    const int64_t after = time_add(builder->oldest, -search->delay);
    for (int64_t until = builder->newest;;) {
        search->repeats = 0;
        if (source->scan(source->context, name, after, time_add(until, -search->delay), note_label,
                         search, err) < 0)
            return -1;
        if (search->repeats < BUCKET_SKIPS_WORTH_A_SCAN)
            return 0;
        until = time_add(search->timestamps[search->count - 1], -search->step);
    }
}

/* Makes the batch the newest `wanted` candidates that are left, or fewer at the end. */
static int find_candidates(struct builder *builder, size_t wanted, struct error *err)
{
    const struct feature_spec *spec = builder->spec;
    const struct channel_spec *target = &spec->targets[0];
    size_t count = 0;
    for (size_t i = 0; i < channel_spec_names(target); i++) {
        struct label_search search = {.target = target,
                                      .step = spec->step,
                                      .delay = channel_spec_delay(target, spec->step),
                                      .timestamps = builder->label_times + count,
                                      .wanted = wanted};
        if (search_name(builder, &search, channel_spec_name(target, i), err) < 0)
            return -1;
        count = row_batch_sort_times(builder->label_times, count + search.count);
        count = count < wanted ? count : wanted;
    }
    builder->batch.count = count;
    for (size_t row = 0; row < count; row++)
        builder->batch.times[row] = time_add(builder->label_times[row], -spec->horizon);
    return 0;
}

/* A curve's nearer labels may be held values, or one lost sample would cost a row for each horizon.
 */
static int read_nearer_labels(struct builder *builder, size_t target, struct error *err)
{
    const struct feature_spec *spec = builder->spec;
    struct row_batch *batch = &builder->batch;
    const struct lag_range range = {1, (int64_t)spec->horizon_count - 1};
    const struct history_request request = {
        &spec->targets[target], TRANSFORM_MEAN, spec->step, builder->label_times,
        batch->count,           &range,         1};
    if (history_read(&batch->history, &request, builder->source, err))
        return -1;
    for (size_t row = 0; row < batch->count; row++) {
        for (size_t back = 1; back < spec->horizon_count; back++) {
            const double label =
                *history_at(&batch->history, builder->label_times[row], (int64_t)back);
            builder->labels[row * spec->output_count + back * spec->target_count + target] = label;
            if (isnan(label))
                batch->lacks[row] = spec->channel_count + spec->input_count + target;
        }
    }
    return 0;
}

/* A missing label is the first cause of a row's loss, so it replaces any that the batch found. */
static int read_labels(struct builder *builder, struct error *err)
{
    const struct feature_spec *spec = builder->spec;
    struct row_batch *batch = &builder->batch;
    for (size_t t = spec->target_count; spec->horizon_count > 1 && t-- > 0;)
        if (read_nearer_labels(builder, t, err))
            return -1;
    const size_t farthest = spec->output_count / spec->horizon_count;
    for (size_t i = farthest; i-- > 0;) {
        const struct output *output = &spec->outputs[i];
        const bool is_read = i + 1 < farthest && output[1].source == output->source;
        if (!is_read && buckets_read(batch->buckets, builder->label_times, batch->count,
                                     output->source->channel, spec->step, builder->source, err))
            return -1;
        for (size_t row = 0; row < batch->count; row++) {
            const struct bucket *bucket = &batch->buckets[row];
            const double label = bucket_transform(bucket, output->transform, output->category);
            builder->labels[row * spec->output_count + i] = label;
            if (bucket->count == 0 || !isfinite(label))
                batch->lacks[row] = spec->channel_count + (size_t)(output->source - spec->sources);
        }
    }
    return 0;
}

static int make_room(struct builder *builder, struct error *err)
{
    struct dataset *dataset = builder->dataset;
    size_t room = builder->room ? 2 * builder->room : SMALLEST_BATCH;
    room = room < builder->wanted ? room : builder->wanted;
    room = room < builder->fitting ? room : builder->fitting;

    double *features = reallocarray(dataset->features, room, dataset->inputs * sizeof *features);
    dataset->features = features ? features : dataset->features;
    double *labels = reallocarray(dataset->labels, room, dataset->outputs * sizeof *labels);
    dataset->labels = labels ? labels : dataset->labels;
    int64_t *times = reallocarray(dataset->times, room, sizeof *times);
    dataset->times = times ? times : dataset->times;
    if (!features || !labels || !times)
        return error_no_memory(err);
    builder->room = room;
    return 0;
}

static int take_row(struct builder *builder, size_t row, struct error *err)
{
    struct dataset *dataset = builder->dataset;
    if (dataset->count == builder->fitting) {
        dataset->capped = true;
        return 0;
    }
    if (dataset->count == builder->room && make_room(builder, err) < 0)
        return -1;
    memcpy(dataset->features + dataset->count * dataset->inputs,
           builder->batch.features + row * dataset->inputs, dataset->inputs * sizeof(double));
    memcpy(dataset->labels + dataset->count * dataset->outputs,
           builder->labels + row * dataset->outputs, dataset->outputs * sizeof(double));
    dataset->times[dataset->count++] = builder->batch.times[row];
    return 0;
}

static bool is_done(const struct builder *builder)
{
    return builder->dataset->count == builder->wanted || builder->dataset->capped ||
           builder->newest <= builder->oldest;
}

/* The span starts at the newest label that makes a row, so that a stray one with a wrong date does
 * not empty the window. */
static void place_span(struct builder *builder, int64_t newest_label)
{
    const int64_t step = builder->spec->step;
    const int64_t oldest = time_add(newest_label, -time_step_end(builder->span, step));
    if (builder->span > 0 && oldest > builder->oldest)
        builder->oldest = oldest;
}

static int take_batch(struct builder *builder, struct error *err)
{
    const struct row_batch *batch = &builder->batch;
    for (size_t row = 0; row < batch->count; row++) {
        builder->newest = builder->label_times[row];
        if (is_done(builder))
            return 0;
        if (marked_rows_find(&builder->marked, builder->newest)) {
            builder->dataset->marked++;
            continue;
        }
        if (batch->lacks[row] != ROW_COMPLETE) {
            builder->lost[batch->lacks[row]]++;
            builder->dataset->left_out++;
            continue;
        }
        if (builder->dataset->count == 0)
            place_span(builder, builder->newest);
        if (take_row(builder, row, err) < 0)
            return -1;
    }
    builder->newest = time_add(builder->newest, -builder->spec->step);
    return 0;
}

/* Moves on to the newest label for which `channel`, read `back` before it, may have a value. */
static int skip_silence_of(struct builder *builder, const struct channel_spec *channel,
                           int64_t back, int64_t reach, struct error *err)
{
    struct bucket newest;
    if (bucket_skip_silence(channel, builder->spec->step, builder->newest, back, reach,
                            builder->source, &newest, &builder->newest, err))
        return -1;
    if (!newest.has_last)
        builder->newest = builder->oldest;
    return 0;
}

/* Without this, a sensor added yesterday would make each round walk through years of labels. */
static int skip_silence(struct builder *builder, struct error *err)
{
    const struct feature_spec *spec = builder->spec;
    for (size_t i = 0; i < spec->channel_count && !is_done(builder); i++) {
        const struct feature_source *source = &spec->sources[i];
        const bool is_target = source->role == SOURCE_TARGET;
        if (is_target && skip_silence_of(builder, source->channel, 0, spec->step, err))
            return -1;
        const int64_t reach = spec->is_dynamic && is_target
                                  ? source->furthest + spec->step
                                  : channel_spec_reach(source->channel, spec->step);
        if (source->count > 0 &&
            skip_silence_of(builder, source->channel, spec->horizon + source->nearest, reach, err))
            return -1;
    }
    return 0;
}

static void skip_marked(struct builder *builder)
{
    const struct label_span *span = marked_rows_find(&builder->marked, builder->newest);
    if (span)
        builder->newest = time_add(span->first, -builder->spec->step);
}

static size_t clamp(size_t value, size_t low, size_t high)
{
    return value < low ? low : value > high ? high : value;
}

/* Batches start small, and grow while they yield rows: where a span ends is not known at first. */
static int gather_rows(struct builder *builder, struct error *err)
{
    const struct dataset *dataset = builder->dataset;
    struct row_batch *batch = &builder->batch;
    for (size_t size = SMALLEST_BATCH; !is_done(builder);) {
        if (find_candidates(builder, size, err) < 0)
            return -1;
        if (batch->count == 0)
            break;
        if (row_batch_read(batch, builder->source, NULL, err) < 0 ||
            read_labels(builder, err) < 0 || take_batch(builder, err) < 0)
            return -1;
        const bool skips =
            dataset->left_out > builder->counted && batch->lacks[batch->count - 1] != ROW_COMPLETE;
        if (skips && skip_silence(builder, err) < 0)
            return -1;
        if (dataset->marked > builder->counted)
            skip_marked(builder);
        size = skips ? 0 : clamp(builder->wanted - dataset->count, 0, 4 * size);
        size = clamp(size, SMALLEST_BATCH, builder->batch_capacity);
    }
    return 0;
}

static void reverse_rows(void *rows, size_t count, size_t row_size)
{
    for (size_t row = 0; row < count / 2; row++) {
        unsigned char *a = (unsigned char *)rows + row * row_size;
        unsigned char *b = (unsigned char *)rows + (count - 1 - row) * row_size;
        for (size_t i = 0; i < row_size; i++) {
            const unsigned char byte = a[i];
            a[i] = b[i];
            b[i] = byte;
        }
    }
}

static int finish(const struct builder *builder, struct error *err)
{
    struct dataset *dataset = builder->dataset;
    reverse_rows(dataset->features, dataset->count, dataset->inputs * sizeof(double));
    reverse_rows(dataset->labels, dataset->count, dataset->outputs * sizeof(double));
    reverse_rows(dataset->times, dataset->count, sizeof(int64_t));

    const struct feature_spec *spec = builder->spec;
    const bool is_full = dataset->count == builder->wanted || dataset->capped;
    dataset->complete_from = is_full && dataset->count > 0
                                 ? dataset->times[0]
                                 : time_add(builder->oldest, 1 - spec->horizon);
    if (builder->oldest == INT64_MIN && !is_full)
        dataset->complete_from = INT64_MIN;

    for (size_t cause = 0, capacity = 0; cause < 2 * spec->channel_count; cause++) {
        if (builder->lost[cause] == 0)
            continue;
        struct dataset_loss *losses =
            array_grow(dataset->losses, &capacity, dataset->loss_count + 1, sizeof *losses);
        if (!losses)
            return error_no_memory(err);
        dataset->losses = losses;
        struct dataset_loss *loss = &losses[dataset->loss_count++];
        *loss = (struct dataset_loss){.label = cause >= spec->channel_count,
                                      .rows = builder->lost[cause]};
        snprintf(loss->channel, sizeof loss->channel, "%s",
                 spec->sources[loss->label ? cause - spec->channel_count : cause].name);
    }
    return 0;
}

static int allocate(struct builder *builder, struct error *err)
{
    struct dataset *dataset = builder->dataset;
    const size_t causes = 2 * builder->spec->channel_count;
    const uint64_t steps =
        ((uint64_t)builder->newest - (uint64_t)builder->oldest) / (uint64_t)builder->spec->step;
    const size_t capacity = clamp(VALUES_IN_A_BATCH / (dataset->inputs + dataset->outputs),
                                  SMALLEST_BATCH, clamp(steps, SMALLEST_BATCH, LARGEST_BATCH));
    builder->batch_capacity = capacity;
    builder->label_times = calloc(2 * capacity, sizeof *builder->label_times);
    builder->labels = calloc(capacity * dataset->outputs, sizeof *builder->labels);
    builder->lost = calloc(causes, sizeof *builder->lost);

    if (!builder->label_times || !builder->labels || !builder->lost)
        return error_no_memory(err);
    return row_batch_init(&builder->batch, builder->spec, capacity, err);
}

size_t window_rows(const struct window_size *size, int64_t step)
{
    return size->rows ? size->rows : (size_t)(time_step_end(size->span, step) / step);
}

int dataset_build(struct dataset *dataset, const struct feature_spec *spec,
                  const struct window_size *size, const struct sample_source *source, int64_t now,
                  struct error *err)
{
    return dataset_build_after(dataset, spec, size, source, INT64_MIN, now, err);
}

int dataset_build_after(struct dataset *dataset, const struct feature_spec *spec,
                        const struct window_size *size, const struct sample_source *source,
                        int64_t after, int64_t now, struct error *err)
{
    *dataset = (struct dataset){.inputs = spec->feature_count,
                                .outputs = spec->output_count,
                                .output_kind = spec->output_kind};
    const size_t row_bytes =
        (dataset->inputs + dataset->outputs) * sizeof(double) + sizeof(int64_t);
    struct builder builder = {.spec = spec,
                              .source = source,
                              .dataset = dataset,
                              .wanted = size->rows ? size->rows : SIZE_MAX,
                              .fitting = size->bytes ? size->bytes / row_bytes : SIZE_MAX,
                              .span = size->span,
                              .counted = size->skips_counting ? 0 : COUNTED_LOSSES,
                              .oldest = after,
                              .newest = time_add(now, -time_phase(now, spec->step))};
    int result = marked_rows_read(&builder.marked, spec, source, after, now, err);
    if (result == 0)
        result = allocate(&builder, err);
    if (result == 0)
        result = gather_rows(&builder, err);
    if (result == 0)
        result = finish(&builder, err);
    if (result == 0 && size->has_series)
        result = series_read(&dataset->series, spec, dataset->times, dataset->count, source, err);
    if (result < 0)
        dataset_free(dataset);
    marked_rows_free(&builder.marked);
    row_batch_free(&builder.batch);
    free(builder.label_times);
    free(builder.labels);
    free(builder.lost);
    return result;
}

size_t dataset_rows_until(const struct dataset *dataset, int64_t time)
{
    size_t count = dataset->count;
    while (count > 0 && dataset->times[count - 1] > time)
        count--;
    return count;
}

struct dataset dataset_slice(const struct dataset *dataset, size_t first, size_t count)
{
    return (struct dataset){.count = count,
                            .inputs = dataset->inputs,
                            .outputs = dataset->outputs,
                            .features = dataset->features + first * dataset->inputs,
                            .labels = dataset->labels + first * dataset->outputs,
                            .times = dataset->times + first,
                            .output_kind = dataset->output_kind};
}

void dataset_free(struct dataset *dataset)
{
    free(dataset->features);
    free(dataset->labels);
    free(dataset->times);
    free(dataset->losses);
    series_free(&dataset->series);
    *dataset = (struct dataset){0};
}

void dataset_describe_losses(const struct dataset *dataset, char *text, size_t size)
{
    static const char more[] = ", ...";
    text[0] = '\0';
    for (size_t i = 0, length = 0; i < dataset->loss_count; i++) {
        const struct dataset_loss *loss = &dataset->losses[i];
        const size_t added = (size_t)snprintf(
            text + length, size - length, "%s%zu %s %s%s", i ? ", " : "", loss->rows,
            loss->rows == 1 ? "lacks" : "lack", loss->label ? "the label " : "", loss->channel);
        if (length + added + sizeof more > size) {
            snprintf(text + length, size - length, "%s", i ? more : "...");
            return;
        }
        length += added;
    }
    if (dataset->marked > 0)
        text_append(text, size, "%s%zu %s marked", *text ? ", " : "", dataset->marked,
                    dataset->marked == 1 ? "is" : "are");
}

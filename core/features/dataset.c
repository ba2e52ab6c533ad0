/* Works back from the newest label, a batch at a time: the steps in which the first target has a
 * reading are the only candidates for rows, so time without labels costs nothing. */
#include "features/dataset.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/array.h"
#include "base/times.h"
#include "features/condition.h"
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
    int64_t *label_times;       /* [3 * batch_capacity] */
    double *labels;             /* [batch_capacity][outputs] */
    enum machine_state *states; /* [batch_capacity] */
    struct condition_cursor condition;

    /* Rows by cause: each channel's features, then each one's label, and last the condition. */
    size_t *lost;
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

/* Writes the newest `wanted` steps that read a reading of a stored channel to `times`, which has
 * room for twice as many. */
static int find_readings(const struct builder *builder, const struct channel_read *read,
                         size_t wanted, int64_t *times, size_t *count, struct error *err)
{
    const int64_t step = builder->spec->step;
    *count = 0;
    for (size_t i = 0; i < channel_spec_names(read->channel); i++) {
        struct label_search search = {.target = read->channel,
                                      .step = step,
                                      .delay = channel_read_delay(read, step),
                                      .timestamps = times + *count,
                                      .wanted = wanted};
        if (search_name(builder, &search, channel_spec_name(read->channel, i), err) < 0)
            return -1;
        *count = row_batch_sort_times(times, *count + search.count);
        *count = *count < wanted ? *count : wanted;
    }
    return 0;
}

/* Makes the batch the newest `wanted` candidates that are left, or fewer at the end. A formula's
 * label needs a reading of each channel beneath it, so its candidates are those of the rarest. */
static int find_candidates(struct builder *builder, size_t wanted, struct error *err)
{
    const struct feature_spec *spec = builder->spec;
    int64_t *best = builder->label_times, *found = best + wanted;
    size_t count = 0;
    for (size_t i = 0; i < channel_spec_reads(&spec->targets[0]) && (i == 0 || count > 0); i++) {
        const struct channel_read read = channel_spec_read(&spec->targets[0], i);
        size_t found_count;
        if (find_readings(builder, &read, wanted, found, &found_count, err))
            return -1;
        if (i == 0 || found_count < count ||
            (found_count == count && found[count - 1] < best[count - 1])) {
            count = found_count;
            memcpy(best, found, count * sizeof *best);
        }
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

/* Reads no more than the condition of a batch in which the machine never runs. */
static int read_batch(struct builder *builder, struct error *err)
{
    const struct feature_spec *spec = builder->spec;
    struct row_batch *batch = &builder->batch;
    if (spec->when && condition_judge_rows(spec, builder->label_times, batch->count,
                                           builder->source, &batch->history, builder->states, err))
        return -1;
    bool runs = false;
    for (size_t row = 0; row < batch->count; row++)
        runs |= builder->states[row] == MACHINE_RUNS;
    if (runs && (row_batch_read(batch, builder->source, NULL, err) || read_labels(builder, err)))
        return -1;
    for (size_t row = 0; row < batch->count; row++)
        if (builder->states[row] != MACHINE_RUNS)
            batch->lacks[row] = 2 * spec->channel_count;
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
        if (builder->states[row] == MACHINE_IDLE) {
            builder->dataset->idle++;
            continue;
        }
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

/* Moves on to the newest label for which `channel`, read `back` before it, may have a value. A
 * sample gives one for `lasts` or, if that is 0, for as long as it is held. */
static int skip_silence_of(struct builder *builder, const struct channel_spec *channel,
                           int64_t back, int64_t lasts, struct error *err)
{
    const int64_t step = builder->spec->step;
    for (size_t i = 0; i < channel_spec_reads(channel); i++) {
        const struct channel_read read = channel_spec_read(channel, i);
        struct bucket newest;
        if (bucket_skip_silence(&read, step, builder->newest, back,
                                lasts ? lasts : channel_spec_reach(read.channel, step),
                                builder->source, &newest, &builder->newest, err))
            return -1;
        if (!newest.has_last)
            builder->newest = builder->oldest;
    }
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
        const int64_t lasts = spec->is_dynamic && is_target ? source->furthest + spec->step : 0;
        if (source->count > 0 &&
            skip_silence_of(builder, source->channel, spec->horizon + source->nearest, lasts, err))
            return -1;
    }
    return spec->when ? skip_silence_of(builder, spec->when, 0, 0, err) : 0;
}

/* Where labels are rare, it is cheaper to read the condition at those than at every step. */
static int skip_standstill(struct builder *builder, struct error *err)
{
    const size_t last = builder->batch.count - 1;
    const uint64_t steps =
        ((uint64_t)builder->label_times[0] - (uint64_t)builder->label_times[last]) /
        (uint64_t)builder->spec->step;
    if (builder->states[last] != MACHINE_IDLE || steps > last * BUCKET_SKIPS_WORTH_A_SCAN ||
        is_done(builder))
        return 0;
    return condition_find_running(&builder->condition, &builder->newest, builder->oldest, INT64_MAX,
                                  err) < 0
               ? -1
               : 0;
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
        if (read_batch(builder, err) < 0 || take_batch(builder, err) < 0)
            return -1;
        const bool skips = dataset->left_out > builder->counted &&
                           builder->states[batch->count - 1] != MACHINE_IDLE &&
                           batch->lacks[batch->count - 1] != ROW_COMPLETE;
        if (skips && skip_silence(builder, err) < 0)
            return -1;
        if (dataset->idle > builder->counted && skip_standstill(builder, err))
            return -1;
        if (dataset->marked > builder->counted)
            skip_marked(builder);
        const bool is_idle = builder->states[batch->count - 1] == MACHINE_IDLE;
        size = skips ? 0 : clamp(builder->wanted - dataset->count, is_idle ? size : 0, 4 * size);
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

static struct dataset_loss describe_cause(const struct feature_spec *spec, size_t cause)
{
    struct dataset_loss loss = {.label = cause / spec->channel_count == 1};
    const char *name = spec->sources[cause % spec->channel_count].name;
    if (cause == 2 * spec->channel_count)
        name = spec->when->operand_count == 1 ? spec->when->operands[0].name : spec->when->text;
    memcpy(loss.channel, name, text_cut(name, strlen(name), NAME_MAX_BYTES));
    return loss;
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

    for (size_t cause = 0, capacity = 0; cause <= 2 * spec->channel_count; cause++) {
        if (builder->lost[cause] == 0)
            continue;
        struct dataset_loss *losses =
            array_grow(dataset->losses, &capacity, dataset->loss_count + 1, sizeof *losses);
        if (!losses)
            return error_no_memory(err);
        dataset->losses = losses;
        losses[dataset->loss_count] = describe_cause(spec, cause);
        losses[dataset->loss_count++].rows = builder->lost[cause];
    }
    return 0;
}

static int allocate(struct builder *builder, struct error *err)
{
    struct dataset *dataset = builder->dataset;
    const size_t causes = 2 * builder->spec->channel_count + 1;
    const uint64_t steps =
        ((uint64_t)builder->newest - (uint64_t)builder->oldest) / (uint64_t)builder->spec->step;
    const size_t capacity = clamp(VALUES_IN_A_BATCH / (dataset->inputs + dataset->outputs),
                                  SMALLEST_BATCH, clamp(steps, SMALLEST_BATCH, LARGEST_BATCH));
    builder->batch_capacity = capacity;
    builder->label_times = calloc(3 * capacity, sizeof *builder->label_times);
    builder->labels = calloc(capacity * dataset->outputs, sizeof *builder->labels);
    builder->states = calloc(capacity, sizeof *builder->states);
    builder->lost = calloc(causes, sizeof *builder->lost);

    if (!builder->label_times || !builder->labels || !builder->states || !builder->lost)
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
                              .condition = {.spec = spec, .source = source},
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
    free(builder.states);
    condition_cursor_free(&builder.condition);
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
    if (dataset->idle > 0)
        text_append(text, size, "%s%zu %s idle", *text ? ", " : "", dataset->idle,
                    dataset->idle == 1 ? "is" : "are");
}

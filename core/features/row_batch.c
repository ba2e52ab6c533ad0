#include "features/row_batch.h"

#include <assert.h>
#include <float.h>
#include <math.h>
#include <stdlib.h>

#include "base/times.h"
#include "features/condition.h"

/* 1970 began on a Thursday, and a week begins on Monday. */
#define WEEK_START (4 * DAY)

int row_batch_init(struct row_batch *batch, const struct feature_spec *spec, size_t capacity,
                   struct error *err)
{
    size_t lags = 1;
    for (size_t i = 0; i < spec->channel_count; i++)
        lags = spec->sources[i].lags->count > lags ? spec->sources[i].lags->count : lags;
    *batch = (struct row_batch){.spec = spec, .width = spec->feature_count};
    batch->times = calloc(capacity, sizeof *batch->times);
    batch->features = calloc(capacity * batch->width, sizeof *batch->features);
    batch->lacks = calloc(capacity, sizeof *batch->lacks);
    batch->timestamps = calloc(capacity * lags, sizeof *batch->timestamps);
    batch->timestamp_of = calloc(capacity * lags, sizeof *batch->timestamp_of);
    batch->buckets = calloc(capacity * lags, sizeof *batch->buckets);
    if (!batch->times || !batch->features || !batch->lacks || !batch->timestamps ||
        !batch->timestamp_of || !batch->buckets)
        return error_no_memory(err);
    if (!spec->is_dynamic || !spec->when)
        return 0;
    batch->conditions = calloc_or_error(capacity * lags, sizeof *batch->conditions, err);
    return batch->conditions ? 0 : -1;
}

void row_batch_free(struct row_batch *batch)
{
    free(batch->times);
    free(batch->features);
    free(batch->lacks);
    free(batch->timestamps);
    free(batch->timestamp_of);
    free(batch->buckets);
    free(batch->conditions);
    history_free(&batch->history);
}

static int newest_first(const void *left, const void *right)
{
    const int64_t a = *(const int64_t *)left;
    const int64_t b = *(const int64_t *)right;
    return (a < b) - (a > b);
}

size_t row_batch_sort_times(int64_t *times, size_t count)
{
    size_t ordered = 1;
    while (ordered < count && times[ordered] < times[ordered - 1])
        ordered++;
    if (ordered >= count)
        return count;
    qsort(times, count, sizeof *times, newest_first);
    size_t kept = 1;
    for (size_t i = 1; i < count; i++)
        if (times[i] != times[kept - 1])
            times[kept++] = times[i];
    return kept;
}

static int64_t timestamp_at(const struct row_batch *batch, size_t row, int64_t lag)
{
    return time_add(batch->times[row], -(lag * batch->spec->step));
}

/* Neighbouring rows share most of their lagged timestamps, so each is read only once. */
static void list_timestamps(struct row_batch *batch, const struct lag_list *lags)
{
    for (size_t row = 0; row < batch->count; row++)
        for (size_t i = 0; i < lags->count; i++)
            batch->timestamps[row * lags->count + i] = timestamp_at(batch, row, lags->items[i]);
    batch->timestamp_count = row_batch_sort_times(batch->timestamps, batch->count * lags->count);

    const int64_t *found = batch->timestamps, *end = found + batch->timestamp_count;
    for (size_t row = 0; row < batch->count; row++) {
        for (size_t i = 0; i < lags->count; i++) {
            const int64_t timestamp = timestamp_at(batch, row, lags->items[i]);
            if (++found == end || *found != timestamp) /* It is most often the next. */
                found = bsearch(&timestamp, batch->timestamps, batch->timestamp_count,
                                sizeof timestamp, newest_first);
            batch->timestamp_of[row * lags->count + i] = (uint32_t)(found - batch->timestamps);
        }
    }
}

static void fill_buckets(struct row_batch *batch, double value)
{
    for (size_t i = 0; i < batch->timestamp_count; i++) {
        batch->buckets[i] = (struct bucket){0};
        bucket_add_reading(&batch->buckets[i], batch->timestamps[i], value);
    }
}

/* Of one row's feature. It is not finite if the feature has no value. */
static double value_of(const struct row_batch *batch, size_t row, const struct feature *feature)
{
    const struct feature_source *source = feature->source;
    const uint32_t at = batch->timestamp_of[row * source->lags->count + feature->lag_index];
    const struct bucket *bucket = &batch->buckets[at];
    if (batch->conditions && machine_state_of(batch->conditions[at].last) != MACHINE_RUNS)
        return NAN; /* The equations need not hold at a standstill, so it is a gap to them. */
    if (batch->spec->is_dynamic)
        return bucket_dynamic_value(bucket, batch->timestamps[at], source);
    if (!bucket_has_value(bucket, batch->timestamps[at], source->channel))
        return NAN;
    return bucket_transform(bucket, feature->transform, feature->category);
}

/* How many lags the inputs lead up to the present from, with no gap. */
static size_t unbroken_lags(const struct row_batch *batch, size_t row)
{
    const size_t history = batch->spec->lags.count;
    const double *features = batch->features + row * batch->width;
    for (size_t lag = 0; lag < history; lag++)
        for (size_t i = 0; i < batch->spec->input_count; i++)
            if (isnan(features[i * history + lag]))
                return lag + 1;
    return history;
}

const struct feature *row_batch_find_lack(const struct row_batch *batch, size_t row,
                                          const struct feature_source *source)
{
    const double *values = batch->features + row * batch->width + source->first;
    const struct feature *features = batch->spec->features + source->first;
    if (!batch->spec->is_dynamic) {
        for (size_t i = 0; i < source->count; i++)
            if (!isfinite(values[i]))
                return &features[i];
        return NULL;
    }
    for (size_t lag = source->role == SOURCE_INPUT ? 1 : unbroken_lags(batch, row); lag-- > 0;)
        if (!isnan(values[lag]))
            return NULL;
    return features;
}

/* A given value must not rewrite the past that the state is estimated from. So it only fills an
 * input's gaps, and is a target's one observation. */
static void give_history(double *values, const struct feature_source *source, double given)
{
    for (size_t i = 0; i < source->count; i++) {
        if (source->role == SOURCE_TARGET)
            values[i] = i == 0 ? given : NAN;
        else if (isnan(values[i]))
            values[i] = given;
    }
}

static double window_mean(const struct row_batch *batch, size_t row, const struct feature *feature,
                          const struct lag_window *window, bool is_given)
{
    const double category =
        feature->transform == TRANSFORM_ONE_HOT ? (double)feature->category : NAN;
    const double mean =
        is_given ? NAN : history_mean(&batch->history, batch->times[row], window, category);
    const size_t newest = (size_t)(feature->newest - batch->spec->features);
    return isfinite(mean) ? mean : batch->features[row * batch->width + newest];
}

/* After the source's other features, which stand in where it has no history. */
static int read_derived(struct row_batch *batch, const struct feature_source *source,
                        const struct sample_source *samples, bool is_given, struct error *err)
{
    const struct feature_spec *spec = batch->spec;
    assert(spec->features);
    const struct history_request request = {
        source->channel,    spec->features[source->first].transform,
        spec->step,         batch->times,
        batch->count,       source->ranges,
        source->range_count};
    if (!is_given && history_read(&batch->history, &request, samples, err))
        return -1;
    for (size_t i = spec->feature_count - spec->choice.derived_count; i < spec->feature_count;
         i++) {
        const struct feature *feature = &spec->features[i];
        const struct derived_feature *derived = feature->derived;
        for (size_t row = 0; feature->source == source && row < batch->count; row++) {
            double value = window_mean(batch, row, feature, &derived->window, is_given);
            if (derived->less.count > 0)
                value -= window_mean(batch, row, feature, &derived->less, is_given);
            batch->features[row * batch->width + i] = fmax(-DBL_MAX, fmin(value, DBL_MAX));
        }
    }
    return 0;
}

static int read_channel(struct row_batch *batch, size_t index, const struct sample_source *samples,
                        double given, struct error *err)
{
    const struct feature_spec *spec = batch->spec;
    const struct feature_source *source = &spec->sources[index];
    if (index == 0 || source->lags != source[-1].lags)
        list_timestamps(batch, source->lags);
    if (!isnan(given) && !spec->is_dynamic)
        fill_buckets(batch, given);
    else if (buckets_read(batch->buckets, batch->timestamps, batch->timestamp_count,
                          source->channel, spec->step, samples, err))
        return -1;
    for (size_t row = 0; row < batch->count; row++) {
        double *values = batch->features + row * batch->width + source->first;
        for (size_t i = 0; i < source->count; i++)
            values[i] = value_of(batch, row, &spec->features[source->first + i]);
        if (!isnan(given) && spec->is_dynamic)
            give_history(values, source, given);
        if (batch->lacks[row] == ROW_COMPLETE && row_batch_find_lack(batch, row, source))
            batch->lacks[row] = index;
    }
    return source->range_count > 0 ? read_derived(batch, source, samples, !isnan(given), err) : 0;
}

/* A sine and a cosine, so that the end of a cycle lies beside its start. */
double calendar_value(const struct feature_spec *spec, enum row_cycle cycle, uint32_t harmonic,
                      enum transform transform, int64_t time)
{
    const int64_t wall = time_add(time, zone_offset(spec->zone, time) - WEEK_START);
    const int64_t period = row_cycle_periods[cycle];
    const double angle = 2 * M_PI * harmonic * ((double)time_phase(wall, period) / (double)period);
    return transform == TRANSFORM_SINE ? sin(angle) : cos(angle);
}

static void write_calendar(const struct feature_spec *spec, int64_t time, double *values)
{
    for (size_t i = spec->sources[spec->channel_count].first;
         i < spec->feature_count - spec->choice.derived_count; i++) {
        const struct feature *feature = &spec->features[i];
        values[i] = calendar_value(spec, feature->source->cycle, feature->harmonic,
                                   feature->transform, time);
    }
}

/* All channels of equations have the same lags. */
static int read_conditions(struct row_batch *batch, const struct sample_source *source,
                           struct error *err)
{
    list_timestamps(batch, &batch->spec->lags);
    return buckets_read(batch->conditions, batch->timestamps, batch->timestamp_count,
                        batch->spec->when, batch->spec->step, source, err);
}

int row_batch_read(struct row_batch *batch, const struct sample_source *source, const double *given,
                   struct error *err)
{
    const struct feature_spec *spec = batch->spec;
    for (size_t row = 0; row < batch->count; row++)
        batch->lacks[row] = ROW_COMPLETE;
    if (batch->conditions && read_conditions(batch, source, err))
        return -1;
    struct sample_source samples = *source;
    if (spec->is_dynamic) /* As give_history() says. */
        samples.override_count = 0;
    for (size_t i = 0; i < spec->channel_count; i++)
        if (read_channel(batch, i, &samples, given ? given[i] : NAN, err))
            return -1;
    for (size_t row = 0; spec->source_count > spec->channel_count && row < batch->count; row++)
        write_calendar(spec, batch->times[row], batch->features + row * batch->width);
    return 0;
}

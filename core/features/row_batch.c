#include "features/row_batch.h"

#include <math.h>
#include <stdlib.h>

#include "base/times.h"

/* 1970 began on a Thursday, and a week begins on Monday. */
#define WEEK_START (4 * DAY)

int row_batch_init(struct row_batch *batch, const struct feature_spec *spec, size_t capacity,
                   struct error *err)
{
    size_t lags = spec->lags.count;
    if (spec->target_lags.count > lags)
        lags = spec->target_lags.count;
    *batch = (struct row_batch){.spec = spec, .width = feature_spec_features(spec)};
    batch->times = calloc(capacity, sizeof *batch->times);
    batch->features = calloc(capacity * batch->width, sizeof *batch->features);
    batch->lacks = calloc(capacity, sizeof *batch->lacks);
    batch->timestamps = calloc(capacity * lags, sizeof *batch->timestamps);
    batch->timestamp_of = calloc(capacity * lags, sizeof *batch->timestamp_of);
    batch->buckets = calloc(capacity * lags, sizeof *batch->buckets);
    if (!batch->times || !batch->features || !batch->lacks || !batch->timestamps ||
        !batch->timestamp_of || !batch->buckets)
        return error_no_memory(err);
    return 0;
}

void row_batch_free(struct row_batch *batch)
{
    free(batch->times);
    free(batch->features);
    free(batch->lacks);
    free(batch->timestamps);
    free(batch->timestamp_of);
    free(batch->buckets);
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

static int64_t timestamp_at(const struct row_batch *batch, size_t row, uint32_t lag)
{
    return time_add(batch->times[row], -(lag * batch->spec->step));
}

/* Neighbouring rows share most of their lagged moments, so each is read only once. */
static void list_timestamps(struct row_batch *batch, const struct lag_list *lags)
{
    for (size_t row = 0; row < batch->count; row++)
        for (size_t i = 0; i < lags->count; i++)
            batch->timestamps[row * lags->count + i] = timestamp_at(batch, row, lags->items[i]);
    batch->timestamp_count = row_batch_sort_times(batch->timestamps, batch->count * lags->count);

    for (size_t row = 0; row < batch->count; row++) {
        for (size_t i = 0; i < lags->count; i++) {
            const int64_t timestamp = timestamp_at(batch, row, lags->items[i]);
            const int64_t *found = bsearch(&timestamp, batch->timestamps, batch->timestamp_count,
                                           sizeof timestamp, newest_first);
            batch->timestamp_of[row * lags->count + i] = (uint32_t)(found - batch->timestamps);
        }
    }
}

static void fill_cells(struct row_batch *batch, double value)
{
    for (size_t i = 0; i < batch->timestamp_count; i++) {
        batch->buckets[i] = (struct bucket){0};
        bucket_add_reading(&batch->buckets[i], batch->timestamps[i], value);
    }
}

static void write_part(struct row_batch *batch, size_t index, size_t column)
{
    const struct row_part part = feature_spec_part(batch->spec, index);
    for (size_t row = 0; row < batch->count; row++) {
        double *values = batch->features + row * batch->width + column;
        for (size_t i = 0; batch->lacks[row] == ROW_COMPLETE && i < part.lags->count; i++) {
            const uint32_t at = batch->timestamp_of[row * part.lags->count + i];
            if (!bucket_write(&batch->buckets[at], batch->timestamps[at], part.channel,
                              part.summaries, values + i * part.width))
                batch->lacks[row] = index;
        }
    }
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

bool row_batch_has_history(const struct row_batch *batch, size_t row, size_t part)
{
    const size_t history = batch->spec->lags.count;
    const double *values = batch->features + row * batch->width + part * history;
    for (size_t lag = part < batch->spec->input_count ? 1 : unbroken_lags(batch, row); lag-- > 0;)
        if (!isnan(values[lag]))
            return true;
    return false;
}

/* A given value must not rewrite the past that the state is estimated from. So it only fills an
 * input's gaps, and is a target's one observation. */
static void write_history(struct row_batch *batch, size_t index, size_t column, double given)
{
    const struct row_part part = feature_spec_part(batch->spec, index);
    for (size_t row = 0; row < batch->count; row++) {
        double *values = batch->features + row * batch->width + column;
        for (size_t i = 0; i < part.lags->count; i++) {
            const uint32_t at = batch->timestamp_of[row * part.lags->count + i];
            values[i] = bucket_dynamic_value(&batch->buckets[at], batch->timestamps[at],
                                             part.channel, part.is_target);
            if (!isnan(given) && (part.is_target || isnan(values[i])))
                values[i] = part.is_target && i > 0 ? NAN : given;
        }
        if (batch->lacks[row] == ROW_COMPLETE && !row_batch_has_history(batch, row, index))
            batch->lacks[row] = index;
    }
}

static void write_calendar(const struct feature_spec *spec, int64_t time, double *values)
{
    static const int64_t periods[ROW_CYCLES] = {[ROW_DAY] = DAY, [ROW_WEEK] = 7 * DAY};
    const int64_t wall = time_add(time, zone_offset(spec->zone, time) - WEEK_START);
    for (unsigned cycle = 0; cycle < ROW_CYCLES; cycle++) {
        if (!(spec->calendar & 1U << cycle))
            continue;
        const double turns = (double)time_phase(wall, periods[cycle]) / (double)periods[cycle];
        *values++ = sin(2 * M_PI * turns);
        *values++ = cos(2 * M_PI * turns);
    }
}

int row_batch_read(struct row_batch *batch, const struct sample_source *source, const double *given,
                   struct error *err)
{
    const struct feature_spec *spec = batch->spec;
    for (size_t row = 0; row < batch->count; row++)
        batch->lacks[row] = ROW_COMPLETE;

    size_t column = 0;
    for (size_t i = 0; i < feature_spec_parts(spec); i++) {
        const struct row_part part = feature_spec_part(spec, i);
        if (i == 0 || i == spec->input_count) /* Inputs share their lags, as do targets. */
            list_timestamps(batch, part.lags);
        if (given && !isnan(given[i]) && !spec->is_dynamic)
            fill_cells(batch, given[i]);
        else if (buckets_read(batch->buckets, batch->timestamps, batch->timestamp_count,
                              part.channel, spec->step, source, err) < 0)
            return -1;
        if (spec->is_dynamic)
            write_history(batch, i, column, given ? given[i] : NAN);
        else
            write_part(batch, i, column);
        column += part.lags->count * part.width;
    }
    for (size_t row = 0; spec->calendar && row < batch->count; row++)
        write_calendar(spec, batch->times[row], batch->features + row * batch->width + column);
    return 0;
}

#include "features/series.h"

#include <math.h>
#include <stdlib.h>

#include "features/buckets.h"
#include "features/condition.h"
#include "features/feature_spec.h"

#define STEPS_AT_ONCE 4096

/* With no `steps`, it only counts them. */
static size_t list_steps(const struct feature_spec *spec, const int64_t *times, size_t rows,
                         int64_t *steps)
{
    const int64_t back = (int64_t)spec->lags.count - 1, ahead = spec->horizon / spec->step;
    int64_t next = INT64_MIN / spec->step;
    size_t count = 0;
    for (size_t row = 0; row < rows; row++) {
        const int64_t own = times[row] / spec->step;
        for (next = own - back > next ? own - back : next; next <= own + ahead; next++, count++)
            if (steps)
                steps[count] = next;
    }
    return count;
}

/* Reads the `count` steps that come before `end`. */
static int read_piece(const struct series *series, const struct feature_spec *spec, size_t end,
                      size_t count, const struct sample_source *source, struct error *err)
{
    int64_t *timestamps = calloc(count, sizeof *timestamps);
    struct bucket *buckets = calloc(count, sizeof *buckets);
    if (!timestamps || !buckets) {
        free(timestamps);
        free(buckets);
        return error_no_memory(err);
    }
    for (size_t i = 0; i < count; i++)
        timestamps[i] = series->steps[end - 1 - i] * spec->step;
    int result = 0;
    for (size_t c = 0; result == 0 && c < series->width; c++) {
        const struct feature_source *column = &spec->sources[c];
        result = buckets_read(buckets, timestamps, count, column->channel, spec->step, source, err);
        for (size_t i = 0; result == 0 && i < count; i++)
            series->values[(end - 1 - i) * series->width + c] =
                bucket_dynamic_value(&buckets[i], timestamps[i], column);
    }
    if (result == 0 && spec->when)
        result = buckets_read(buckets, timestamps, count, spec->when, spec->step, source, err);
    for (size_t i = 0; result == 0 && spec->when && i < count; i++)
        for (size_t c = 0; machine_state_of(buckets[i].last) != MACHINE_RUNS && c < series->width;
             c++)
            series->values[(end - 1 - i) * series->width + c] = NAN;
    free(timestamps);
    free(buckets);
    return result;
}

int series_read(struct series *series, const struct feature_spec *spec, const int64_t *times,
                size_t rows, const struct sample_source *source, struct error *err)
{
    *series =
        (struct series){.count = list_steps(spec, times, rows, NULL), .width = spec->channel_count};
    series->steps = calloc(series->count + 1, sizeof *series->steps);
    series->values = calloc(series->count + 1, series->width * sizeof *series->values);
    if (!series->steps || !series->values)
        return error_no_memory(err);
    list_steps(spec, times, rows, series->steps);
    for (size_t end = series->count; end > 0;) {
        const size_t count = end < STEPS_AT_ONCE ? end : STEPS_AT_ONCE;
        if (read_piece(series, spec, end, count, source, err) < 0)
            return -1;
        end -= count;
    }
    return 0;
}

void series_free(struct series *series)
{
    free(series->steps);
    free(series->values);
}

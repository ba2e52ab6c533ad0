#include "features/history.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/array.h"
#include "base/times.h"

#define STEPS_AT_ONCE 4096

void history_free(struct history *history)
{
    free(history->runs);
    free(history->values);
    free(history->timestamps);
    free(history->buckets);
    *history = (struct history){0};
}

static int newest_run_first(const void *left, const void *right)
{
    const struct history_run *a = left, *b = right;
    return (a->newest < b->newest) - (a->newest > b->newest);
}

/* Keeps a time on the rows' grid where time_add() would stop at the end of time. Rows that close to
 * it share their oldest or newest step. */
static int64_t step_before(int64_t time, int64_t lag, int64_t step)
{
    const int64_t moved = time_add(time, -lag * step);
    if (moved == INT64_MIN)
        return time - (int64_t)(((uint64_t)time - (uint64_t)moved) / (uint64_t)step) * step;
    if (moved == INT64_MAX)
        return time + (int64_t)(((uint64_t)moved - (uint64_t)time) / (uint64_t)step) * step;
    return moved;
}

static size_t steps_between(int64_t newer, int64_t older, int64_t step)
{
    return (size_t)(((uint64_t)newer - (uint64_t)older) / (uint64_t)step);
}

/* A run for each range of each stretch of rows that follow each other. */
static int list_runs(struct history *history, const struct history_request *request,
                     struct error *err)
{
    const int64_t *times = request->times, step = request->step;
    history->run_count = 0;
    for (size_t row = 0, last; row < request->time_count; row = last + 1) {
        for (last = row; last + 1 < request->time_count && times[last + 1] + step == times[last];)
            last++;
        struct history_run *runs =
            array_grow(history->runs, &history->run_capacity,
                       history->run_count + request->range_count, sizeof *runs);
        if (!runs)
            return error_no_memory(err);
        history->runs = runs;
        for (size_t i = 0; i < request->range_count; i++)
            runs[history->run_count++] = (struct history_run){
                step_before(times[row], request->ranges[i].first, step),
                .oldest = step_before(times[last], request->ranges[i].last, step)};
    }
    return 0;
}

static void merge_runs(struct history *history)
{
    struct history_run *kept = history->runs;
    qsort(history->runs, history->run_count, sizeof *history->runs, newest_run_first);
    for (const struct history_run *run = kept + 1; run < history->runs + history->run_count;
         run++) {
        if (run->newest < kept->oldest)
            *++kept = *run;
        else if (run->oldest < kept->oldest)
            kept->oldest = run->oldest;
    }
    history->run_count = (size_t)(kept - history->runs) + 1;
    history->count = 0;
    for (struct history_run *run = history->runs; run <= kept; run++) {
        run->first = history->count;
        history->count += steps_between(run->newest, run->oldest, history->step) + 1;
    }
}

static int make_room(struct history *history, struct error *err)
{
    const size_t piece = history->count < STEPS_AT_ONCE ? history->count : STEPS_AT_ONCE;
    double *values =
        array_grow(history->values, &history->capacity, history->count, sizeof *values);
    history->values = values ? values : history->values;
    int64_t *timestamps =
        array_grow(history->timestamps, &history->timestamp_capacity, piece, sizeof *timestamps);
    history->timestamps = timestamps ? timestamps : history->timestamps;
    struct bucket *buckets =
        array_grow(history->buckets, &history->bucket_capacity, piece, sizeof *buckets);
    history->buckets = buckets ? buckets : history->buckets;
    return values && timestamps && buckets ? 0 : error_no_memory(err);
}

static double value_of(const struct bucket *bucket, int64_t timestamp,
                       const struct history_request *request)
{
    if (!bucket_has_value(bucket, timestamp, request->channel))
        return NAN;
    if (request->channel->categories.count > 0)
        return bucket->last;
    const double value = bucket_transform(bucket, request->transform, 0);
    return isfinite(value) ? value : NAN;
}

int history_read(struct history *history, const struct history_request *request,
                 const struct sample_source *source, struct error *err)
{
    history->step = request->step;
    history->count = 0;
    memset(history->ages, 0, sizeof history->ages);
    if (list_runs(history, request, err))
        return -1;
    if (history->run_count == 0)
        return 0;
    merge_runs(history);
    if (make_room(history, err))
        return -1;

    const struct history_run *run = history->runs;
    for (size_t done = 0, count; done < history->count; done += count) {
        for (count = 0; count < STEPS_AT_ONCE && done + count < history->count; count++) {
            if (run + 1 < history->runs + history->run_count && done + count == run[1].first)
                run++;
            history->timestamps[count] =
                (int64_t)((uint64_t)run->newest -
                          (done + count - run->first) * (uint64_t)history->step);
        }
        if (buckets_read(history->buckets, history->timestamps, count, request->channel,
                         history->step, source, err))
            return -1;
        for (size_t i = 0; i < count; i++) {
            const struct bucket *bucket = &history->buckets[i];
            history->values[done + i] = value_of(bucket, history->timestamps[i], request);
            if (isnan(history->values[done + i]))
                continue;
            const size_t age =
                steps_between(history->timestamps[i], bucket->last_time, history->step);
            history->ages[age < HISTORY_AGES ? age : HISTORY_AGES - 1]++;
        }
    }
    return 0;
}

const double *history_at(const struct history *history, int64_t time, int64_t lag)
{
    const int64_t timestamp = step_before(time, lag, history->step);
    size_t low = 0;
    for (size_t high = history->run_count; high - low > 1;) {
        const size_t middle = (low + high) / 2;
        if (history->runs[middle].newest >= timestamp)
            low = middle;
        else
            high = middle;
    }
    const struct history_run *run = &history->runs[low];
    return history->values + run->first + steps_between(run->newest, timestamp, history->step);
}

/* Summed anew for each row. A running sum would be quicker, but its rounding would depend on the
 * row that it began with, and a prediction would then differ from the same row in training. */
double history_mean(const struct history *history, int64_t time, const struct lag_window *window,
                    double category)
{
    const double *values = history_at(history, time, window->lag);
    const size_t left = (size_t)(history->values + history->count - values);
    double sum = 0, count = 0;
    for (int64_t i = 0; i < window->count; i++) {
        double value;
        if (window->stride > 1)
            value = *history_at(history, time, window->lag + i * window->stride);
        else
            value = (size_t)i < left ? values[i] : NAN;
        if (isnan(value))
            continue;
        sum += isnan(category) ? value : value == category;
        count++;
    }
    return count > 0 ? sum / count : NAN;
}

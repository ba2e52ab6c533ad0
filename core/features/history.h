/* One channel's value in every step that some rows reach, for features and labels that span many
 * steps. Neighbouring rows share most of those, so each step is read once. */
#ifndef FEATURES_HISTORY_H
#define FEATURES_HISTORY_H

#include <stddef.h>
#include <stdint.h>

#include "features/buckets.h"

/* Steps that follow each other, back from the one that ends at `newest`. */
struct history_run {
    int64_t newest, oldest;
    size_t first; /* Its place among the values. */
};

#define HISTORY_AGES 4

/* Start from {0}, and release with history_free(). It keeps its memory from one read to the next.
 */
struct history {
    int64_t step;
    struct history_run *runs; /* Newest first, and apart. */
    size_t run_count, run_capacity;
    double *values; /* Newest first. A category's is its index. NaN where there is none. */
    size_t count, capacity;
    /* How many of them have been held for 0 steps, for 1 and so on. The last counts all older ones.
     */
    size_t ages[HISTORY_AGES];

    int64_t *timestamps; /* Working memory. */
    struct bucket *buckets;
    size_t timestamp_capacity, bucket_capacity;
};

/* What to read. The times are newest first, and whole steps apart. */
struct history_request {
    const struct channel_spec *channel;
    enum transform transform; /* Of a channel of numbers. */
    int64_t step;
    const int64_t *times;
    size_t time_count;
    const struct lag_range *ranges;
    size_t range_count;
};

int history_read(struct history *history, const struct history_request *request,
                 const struct sample_source *source, struct error *err);
void history_free(struct history *history);

/* The value `lag` steps before `time`, followed by the older ones of its range. It must have been
 * asked for. */
const double *history_at(const struct history *history, int64_t time, int64_t lag);

/* The mean over those steps of a window that have a value, or NaN if none has. With a `category`
 * other than NaN, it is the share of them in that category. */
double history_mean(const struct history *history, int64_t time, const struct lag_window *window,
                    double category);

#endif

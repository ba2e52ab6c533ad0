/* The features of some rows at once. Training and live prediction both get theirs here. */
#ifndef FEATURES_ROW_BATCH_H
#define FEATURES_ROW_BATCH_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "features/buckets.h"
#include "features/feature_spec.h"
#include "features/history.h"

struct row_batch {
    const struct feature_spec *spec;
    size_t width; /* Features in a row. */

    /* Set by the caller, within the capacity: newest first, and whole steps apart. */
    int64_t *times;
    size_t count;

    double *features; /* [count][width]. Complete only in rows that lack nothing. */
    size_t *lacks;    /* [count]. The first source that has no value, or ROW_COMPLETE. */

    /* Working memory: the timestamps that the rows need of one source, and their buckets. */
    int64_t *timestamps;
    size_t timestamp_count;
    uint32_t *timestamp_of; /* [count][lags] */
    struct bucket *buckets;
    struct bucket *conditions; /* At the same timestamps, for equations with a condition. */
    struct history history;    /* For the derived features. */
};

#define ROW_COMPLETE SIZE_MAX

/* Release the batch with row_batch_free(), also after a failure. */
int row_batch_init(struct row_batch *batch, const struct feature_spec *spec, size_t capacity,
                   struct error *err);
void row_batch_free(struct row_batch *batch);

/* Fills `features` and `lacks`. `given` is NULL, or has for each channel a value to use instead of
 * its samples, or NaN. Whether the machine runs at these times is for the caller to ask. */
int row_batch_read(struct row_batch *batch, const struct sample_source *source, const double *given,
                   struct error *err);

/* After that: the first of a source's features that keeps a row from being complete, or NULL. */
const struct feature *row_batch_find_lack(const struct row_batch *batch, size_t row,
                                          const struct feature_source *source);

/* The sine or cosine of a time's place in a cycle, in the spec's zone. */
double calendar_value(const struct feature_spec *spec, enum row_cycle cycle, uint32_t harmonic,
                      enum transform transform, int64_t time);

/* Puts times newest first, each once, and returns how many are left. */
size_t row_batch_sort_times(int64_t *times, size_t count);

#endif

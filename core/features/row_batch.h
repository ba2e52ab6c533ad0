/* The features of some rows at once. Training and live prediction both get theirs here. */
#ifndef FEATURES_ROW_BATCH_H
#define FEATURES_ROW_BATCH_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "features/buckets.h"
#include "features/parts.h"

struct row_batch {
    const struct feature_spec *spec;
    size_t width; /* Features in a row. */

    /* Set by the caller, within the capacity: newest first, and whole steps apart. */
    int64_t *times;
    size_t count;

    double *features; /* [count][width]. Complete only in rows that lack nothing. */
    size_t *lacks;    /* [count]. The first part that has no value, or ROW_COMPLETE. */

    /* Working memory: the moments that the rows need of one part, and their cells. */
    int64_t *timestamps;
    size_t timestamp_count;
    uint32_t *timestamp_of; /* [count][lags] */
    struct bucket *buckets;
};

#define ROW_COMPLETE SIZE_MAX

/* Release the batch with row_batch_free(), also after a failure. */
int row_batch_init(struct row_batch *batch, const struct feature_spec *spec, size_t capacity,
                   struct error *err);
void row_batch_free(struct row_batch *batch);

/* Fills `features` and `lacks`. `given` is NULL, or has for each part a value to use instead of its
 * samples, or NaN. */
int row_batch_read(struct row_batch *batch, const struct sample_source *source, const double *given,
                   struct error *err);

/* For a dynamic recipe, after that: whether a part has the values that equations need. */
bool row_batch_has_history(const struct row_batch *batch, size_t row, size_t part);

/* Puts times newest first, each once, and returns how many are left. */
size_t row_batch_sort_times(int64_t *times, size_t count);

#endif

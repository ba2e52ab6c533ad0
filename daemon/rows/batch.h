/* The features of some rows at once. Training and live prediction both get theirs here. */
#ifndef ROWS_BATCH_H
#define ROWS_BATCH_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "rows/cells.h"
#include "rows/parts.h"

struct batch {
    const struct row_recipe *recipe;
    size_t width; /* Features in a row. */

    /* Set by the caller, within the capacity: newest first, and whole steps apart. */
    int64_t *times;
    size_t count;

    double *features; /* [count][width]. Complete only in rows that lack nothing. */
    size_t *lacks;    /* [count]. The first part that has no value, or BATCH_COMPLETE. */

    /* Working memory: the moments that the rows need of one part, and their cells. */
    int64_t *moments;
    size_t moment_count;
    uint32_t *moment_of; /* [count][lags] */
    struct cell *cells;
};

#define BATCH_COMPLETE SIZE_MAX

/* Release the batch with batch_free(), also after a failure. */
int batch_init(struct batch *batch, const struct row_recipe *recipe, size_t capacity,
               struct error *err);
void batch_free(struct batch *batch);

/* Fills `features` and `lacks`. `given` is NULL, or has for each part a value to use instead of its
 * samples, or NaN. */
int batch_read(struct batch *batch, const struct sample_source *source, const double *given,
               struct error *err);

/* For a dynamic recipe, after that: whether a part has the values that equations need. */
bool batch_has_history(const struct batch *batch, size_t row, size_t part);

/* Puts times newest first, each once, and returns how many are left. */
size_t batch_sort_times(int64_t *times, size_t count);

#endif

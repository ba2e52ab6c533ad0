/* Linear maps, fitted by ridge regression with a Huber loss. A map is [outputs][inputs + 1], with
 * the bias last. */
#ifndef TRAIN_LINEAR_H
#define TRAIN_LINEAR_H

#include <stddef.h>

#include "base/error.h"

/* In standard deviations of the target. Errors beyond it pull no harder, so neither do outliers. */
#define HUBER_THRESHOLD 0.1F

/* Standardised rows, oldest first. */
struct linear_rows {
    size_t count, inputs, outputs;
    const float *features, *labels;
    const float *weights; /* One for each row, or NULL for all 1. */
    double reach;         /* How large a coefficient is to be expected. Usually 1. */
};

/* Of very many rows it reads an even selection. */
int linear_fit(const struct linear_rows *rows, double *map, struct error *err);

/* How many of the rows a fit can afford to read. */
size_t linear_rows_to_read(const struct linear_rows *rows);

/* One output, from its row of a map. */
double linear_apply(const double *coefficients, const float *features, size_t inputs);

#endif

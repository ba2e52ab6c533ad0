/* Where each column of a table lies, and how widely it spreads. */
#ifndef LEARN_SCALING_H
#define LEARN_SCALING_H

#include <stdbool.h>
#include <stddef.h>

#include "base/error.h"

/* Each array has a value for each column. */
struct scaling {
    double *offset, *scale; /* (value - offset) / scale is what a network sees. */
    double *low, *high;
    size_t outliers; /* Values that were too wild to count towards any of these. */
};

/* `values` is [rows][columns], in time order. Unless it `standardises`, the scaling changes nothing
 * and its range holds every value. Release it with scaling_free(), also after a failure. */
int scaling_fit(struct scaling *scaling, const double *values, size_t rows, size_t columns,
                bool standardises, struct error *err);
void scaling_free(struct scaling *scaling);

/* The nearest value within the column's range. */
double scaling_clamp(const struct scaling *scaling, size_t column, double value);

#endif

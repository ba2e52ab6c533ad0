/* Where each column of a table lies and how widely it spreads, leaving out a sensor's glitches. */
#ifndef TRAIN_SCALING_H
#define TRAIN_SCALING_H

#include <stdbool.h>
#include <stddef.h>

#include "base/error.h"
#include "features/dataset.h"

/* Each array has a value for each column. */
struct scaling {
    double *offset, *scale; /* (value - offset) / scale is what a network sees. */
    double *low, *high;
    size_t outliers; /* Values that were too wild to count towards any of these. */
};

/* Fits both the window's features and its labels. Unless it `standardises`, a scaling changes
 * nothing and its range holds every value; so does that of classes. Start from {0}, and release
 * both with scaling_free(), also after a failure. */
int scaling_fit(struct scaling *inputs, struct scaling *outputs, const struct dataset *dataset,
                bool standardises, struct error *err);
int scaling_allocate(struct scaling *scaling, size_t columns, struct error *err); /* Zeroed. */
void scaling_free(struct scaling *scaling);

/* The nearest value within the column's range. */
double scaling_clamp(const struct scaling *scaling, size_t column, double value);

#endif

/* The linear maps of a forecast curve. */
#ifndef TRAIN_CURVE_FIT_H
#define TRAIN_CURVE_FIT_H

#include "features/feature_spec.h"
#include "train/linear.h"

/* As linear_fit(), but each horizon reads only those seasonal features that are of its own time.
 * The others would tell it little, and give it dozens of coefficients with which to fit noise. */
int curve_fit(const struct feature_spec *spec, const struct linear_rows *rows, double *map,
              struct error *err);

#endif

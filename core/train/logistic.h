/* A classifier's linear member: multinomial logistic regression. */
#ifndef TRAIN_LOGISTIC_H
#define TRAIN_LOGISTIC_H

#include "base/error.h"
#include "train/linear.h"

/* Fits a map whose outputs' softmax gives each class's probability. There must be a row, and labels
 * are one-hot; `weights` and `reach` are not read. A class with no rows comes out unlikely. */
int logistic_fit(const struct linear_rows *rows, double *map, struct error *err);

#endif

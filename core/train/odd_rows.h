/* Finds the *odd* rows of a window: stretches that a reference model mostly mispredicts. */
#ifndef TRAIN_ODD_ROWS_H
#define TRAIN_ODD_ROWS_H

#include "train/reference.h"

/* A feature is displaced this many spans of its learned range beyond that. */
#define ODD_ROWS_DISPLACED_SPANS 1.5

/* Whether one row's error or features are beyond what suits the reference. */
bool odd_rows_is_far(const struct reference *reference, const struct dataset *rows, size_t row);

/* Writes is_odd[row] for all rows. */
int odd_rows_find(const struct reference *reference, const struct dataset *rows, bool *is_odd,
                  struct error *err);

#endif

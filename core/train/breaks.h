/* Finds where a column's values jump, or begin to move in much larger or smaller steps. That is
 * what a change of unit looks like, and it shows without any model. */
#ifndef TRAIN_BREAKS_H
#define TRAIN_BREAKS_H

#include <stdbool.h>
#include <stddef.h>

#include "base/error.h"
#include "features/dataset.h"

/* Sets is_break[row] for each row that begins a new segment, and leaves the other entries as they
 * are. Columns are counted as for row_value(). Returns 1 if there is any break, or 0, or -1. */
int breaks_find(const struct dataset *dataset, size_t column, bool *is_break, struct error *err);

#endif

/* Tells a sensor's glitches from a machine's rare states. Both lie far from the usual values, but a
 * state lasts and varies, or comes again and again together with something else. */
#ifndef TRAIN_OUTLIERS_H
#define TRAIN_OUTLIERS_H

#include <stdbool.h>
#include <stddef.h>

/* Values are far outside the inner fence. Outside the outer one, they are far even for a state. */
struct fences {
    double low, high;
    double outer_low, outer_high;
};

/* [rows][columns], in time order. */
struct fenced_table {
    const double *values;
    size_t rows, columns;
    struct fences *fences; /* [columns] */
};

void outliers_find_fences(const struct fenced_table *table);

/* Sets wild[row] for one column, and returns how many are. `other` has the same rows: the labels
 * for a table of features, and the reverse. */
size_t outliers_mark(const struct fenced_table *table, size_t column,
                     const struct fenced_table *other, bool *wild);

#endif

/* Evaluates a formula at many times at once.
 *
 * A value depends on its time and the operands' values alone, to the last bit: not on which other
 * times were asked for with it. So a live prediction gets what training did. */
#ifndef FEATURES_FORMULA_VALUES_H
#define FEATURES_FORMULA_VALUES_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "features/formula.h"

struct formula_value {
    double number; /* Finite, or NaN for none. A category is its index. */
    /* Every operand has a reading in the newest step at which it is read, and is not merely held.
     * Only such a value may be a label. */
    bool is_fresh;
};

struct formula_reader {
    /* Fills in the values of an operand, by its `index`. The times are as below. */
    int (*read)(void *context, size_t operand, const int64_t *times, size_t count,
                struct formula_value *values, struct error *err);
    void *context;
};

/* The times are newest first, and at least a step apart. Fails only as the reader does, or without
 * memory. */
int formula_values(const struct formula *formula, const struct formula_reader *reader,
                   const int64_t *times, size_t count, struct formula_value *values,
                   struct error *err);

#endif

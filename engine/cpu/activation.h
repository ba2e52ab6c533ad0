/* A node's activation and its slope, on vectors, over rows of the node's result. */
#ifndef CPU_ACTIVATION_H
#define CPU_ACTIVATION_H

#include "graph/graph.h"

/* Applies the activation to y in place. */
void activate_rows(const struct node *node, float *y, size_t rows);

/* Multiplies dy by the activation's slope at its output y, and adds the rows of dy to `sums`. */
void apply_slopes(const struct node *node, const float *y, float *dy, size_t rows, float *sums);

#endif

/* Solves the equations of a ridge regression, whose matrix is symmetric and positive definite. */
#ifndef TRAIN_CHOLESKY_H
#define TRAIN_CHOLESKY_H

#include <stddef.h>

/* Adds `ridge`, which is above 0, to the diagonal of a matrix of [size][size], and replaces its
 * lower triangle by the L for which L times its transpose is that sum. It reads no other entry. */
void cholesky_factorise(double *matrix, size_t size, double ridge);

/* Replaces the right-hand side in `values` by the solution. */
void cholesky_solve(const double *factor, size_t size, double *values);

#endif

/* Training in double precision, straight from the textbook formulas. It shares nothing with the
 * back ends but the graph's shape and the choice of rows. Parameters are in the public layout. */
#ifndef TESTS_EXACT_H
#define TESTS_EXACT_H

#include "problem.h"

/* Returns a member's starting parameters, which the caller frees. */
double *exact_start(const struct problem *problem, size_t member);

void exact_outputs(const struct tanhd_graph *graph, const double *parameters, const float *features,
                   double *outputs);

/* The weighted mean loss over all rows. */
double exact_loss(const struct problem *problem, size_t member, const double *parameters);

void exact_train(const struct problem *problem, size_t member, double *parameters, unsigned steps);

#endif

/* Training in double precision, straight from the textbook formulas. It shares nothing with the
 * back ends but the graph's shape and the choice of rows. Parameters are in the public layout. */
#ifndef TESTS_EXACT_H
#define TESTS_EXACT_H

#include "problem.h"

/* Returns a member's starting parameters, which the caller frees. */
double *exact_start(const struct problem *problem, size_t member);

void exact_outputs(const struct tanhd_graph *graph, const double *parameters, const float *features,
                   double *outputs);

/* Any graph on many rows, with batchnorm by their statistics or else by the running ones. Returns
 * [rows][outputs], which the caller frees. */
double *exact_batch(const struct tanhd_graph *graph, const double *parameters,
                    const float *features, size_t rows, bool training);
double exact_activation(enum activation activation, double z);

/* The weighted mean loss over all rows. */
double exact_loss(const struct problem *problem, size_t member, const double *parameters);

/* How far a member's first gradient is from finite differences, as a share of its length. */
double gradient_error(struct tanhd_run *run, const struct problem *problem, size_t member);

/* For chains of dense layers only. */
void exact_train(const struct problem *problem, size_t member, double *parameters, unsigned steps);

#endif

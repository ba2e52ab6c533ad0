/* How wrong a model is on labelled rows. A classifier has one target, and any other model one for
 * each of its outputs. */
#ifndef MODEL_SCORE_H
#define MODEL_SCORE_H

#include <stddef.h>

#include <tanhd/model.h>

#include "base/error.h"
#include "features/dataset.h"
#include "model/output_type.h"

size_t score_targets(const struct dataset *rows);

/* Returns [rows][targets], which the caller releases with free(), or NULL. An error is the label
 * less the prediction or, for classes, 1 for a wrong one and 0 for the right one. */
double *score_errors(const struct tanhd_model *model, const struct dataset *rows,
                     struct error *err);

/* The two halves of that: [rows][outputs], likewise released, and the errors from those. */
double *score_outputs(const struct tanhd_model *model, const struct dataset *rows,
                      struct error *err);
double *score_errors_of(const struct tanhd_model *model, const struct dataset *rows,
                        const double *outputs, struct error *err);
/* One error, from that row's outputs. */
double score_error(const struct tanhd_model *model, const struct dataset *rows, size_t row,
                   size_t target, const double *outputs);

/* The mean squared error or, for classes, the accuracy from 0 to 1. */
int score_fit(const struct tanhd_model *model, const struct dataset *rows, double *score,
              struct error *err);

/* A row's label for one target: its value, or the index of its class. */
double score_label(const struct dataset *rows, size_t row, size_t target);

double score_mean_label(const struct dataset *rows, size_t output);

void score_sort(double *values, size_t count); /* Ascending. */
/* The value that sorting would put at `rank`, in linear time. It reorders them. */
double score_select(double *values, size_t count, size_t rank);

#endif

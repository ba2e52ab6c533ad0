/* How much each input matters, by permutation: the rise in error on rows that the model has not
 * learned, when that input's features are those of a random training row instead.
 *
 * An input's lags, summaries and categories are swapped together, so they stay true to each other.
 * The work grows with the logarithm of the rows, and the same rows give the same result. */
#ifndef BACKTEST_IMPORTANCE_H
#define BACKTEST_IMPORTANCE_H

#include <stddef.h>

#include <tanhd/model.h>

#include "evaluate/figures.h"
#include "features/dataset.h"

struct importance;

/* The spec must outlive the result, which the caller releases with importance_free(). */
struct importance *importance_create(const struct feature_spec *spec, struct error *err);
void importance_free(struct importance *importance); /* Accepts NULL. */

/* Copies some of the rows that a new version has learned. Call it before the first probe. */
void importance_take_donors(struct importance *importance, const struct dataset *learned);

/* Offers a row that `predictor` has predicted, with these corrections and outcomes. */
void importance_probe(struct importance *importance, struct tanhd_predictor *predictor,
                      const double *features, const struct correction *corrections,
                      const struct outcome *outcomes);

/* The inputs, then the targets that have target_lags, then the calendar's cycles. */
size_t importance_inputs(const struct importance *importance);
const char *importance_name(const struct importance *importance, size_t input);

/* Of the mean absolute error or, for classes, of the share of wrong ones. NaN without labels. */
double importance_rise(const struct importance *importance, size_t input, size_t target);

#endif

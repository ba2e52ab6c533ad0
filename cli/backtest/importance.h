/* How much each input matters, by permutation: the rise in error on rows that the model has not
 * learned, when that input's features are those of a random training row instead.
 *
 * An input's lags, summaries and categories are swapped together, so they stay true to each other.
 * One with several delays is also probed delay by delay. The work grows with the logarithm of the
 * rows, and the same rows give the same result. */
#ifndef BACKTEST_IMPORTANCE_H
#define BACKTEST_IMPORTANCE_H

#include <stdbool.h>
#include <stddef.h>

#include <tanhd/model.h>

#include "evaluate/figures.h"
#include "features/dataset.h"

struct importance;

/* Returns one that the caller releases with importance_free(), or NULL. */
struct importance *importance_create(struct error *err);
void importance_free(struct importance *importance); /* Accepts NULL. */

/* Call it whenever another version begins to serve, with the rows that it could learn from. The
 * spec must last until the next call, or the last probe. */
int importance_set_version(struct importance *importance, const struct feature_spec *spec,
                           const struct dataset *learned, struct error *err);

/* Offers a row that `predictor` has predicted, with these corrections and outcomes. */
void importance_probe(struct importance *importance, struct tanhd_predictor *predictor,
                      const double *features, const struct correction *corrections,
                      const struct outcome *outcomes);

/* Features that are swapped together. */
struct importance_group {
    char input[NAME_SIZE + sizeof " (target_lags)"];
    char delay[128]; /* "47m ago", "mean of 30m" or "trend". Empty for the whole input. */
};

/* Those of every version so far. */
size_t importance_groups(const struct importance *importance);
const struct importance_group *importance_group(const struct importance *importance, size_t group);

/* Of the mean absolute error or, for classes, of the share of wrong ones, while a version with that
 * group served. NaN without labels. */
double importance_rise(const struct importance *importance, size_t group, size_t target);

#endif

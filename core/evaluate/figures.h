/* Predictions beside what really came, and their sums: the figures of a backtest and of the status
 * page. */
#ifndef EVALUATE_FIGURES_H
#define EVALUATE_FIGURES_H

#include "evaluate/calibrator.h"
#include "model/output_type.h"

/* One target in one row. A class is given by its index, and its interval means nothing. */
struct outcome {
    double actual; /* NaN if the row has no label. */
    struct estimate predicted;
    double baselines[BASELINES]; /* What each naive method would have predicted. */
};

/* These two are for a row that has a label. An error is absolute or, for classes, 1 or 0. */
double outcome_error(const struct outcome *outcome, double predicted,
                     const struct output_type *type);
bool outcome_is_covered(const struct outcome *outcome);

/* Sums for one target. Start from {0}. */
struct figures {
    double rows, covered, widths;
    double errors, squares;
    double baselines[BASELINES]; /* Their errors. */
};

void figures_add(struct figures *figures, const struct outcome *outcome,
                 const struct output_type *type);

/* All but the count are NaN without labels. */
struct figure_means {
    int64_t scored;
    double error, rmse, coverage, interval;
    bool has_baseline[BASELINES]; /* Of the two seasonal ones, only the better counts. */
    double baselines[BASELINES];  /* NaN for one that does not. */
    enum baseline best;
};

/* Over `count` targets together. */
struct figure_means figures_means(const struct figures *figures, size_t count,
                                  const struct feature_spec *spec);

#endif

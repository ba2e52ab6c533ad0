/* A table of candidate features, on which ridge regressions of any subset are quick to fit and to
 * cross-validate. The search for features fits hundreds, where it could not train a network once.
 */
#ifndef TRAIN_RIDGE_TABLE_H
#define TRAIN_RIDGE_TABLE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "base/error.h"

#define RIDGE_COLUMNS 320 /* The most that a table holds, beside its labels. */
#define RIDGE_LABELS 3
#define RIDGE_STRETCHES 12
#define RIDGE_FEWEST_ROWS 24

/* The columns that a regression uses. */
struct ridge_subset {
    bool has[RIDGE_COLUMNS];
};

struct ridge_table;

/* For rows of these times, oldest first, whose labels are known `horizon` later. `labels` is
 * [label_count][rows]. Returns a table that the caller releases with ridge_table_free(), or NULL.
 */
struct ridge_table *ridge_table_create(const int64_t *times, size_t rows, int64_t horizon,
                                       const double *labels, size_t label_count, bool are_classes,
                                       struct error *err);
void ridge_table_free(struct ridge_table *table); /* Accepts NULL. */

/* Puts finite values in a column, in place of any that it had. */
void ridge_table_set(struct ridge_table *table, size_t column, const double *values);

/* A column as it is used: without glitches, and standardised. */
const float *ridge_table_column(const struct ridge_table *table, size_t column);

/* The error on later rows than were fitted. Only ratios of these mean anything. */
struct ridge_score {
    double error;                                    /* Of several labels, the geometric mean. */
    double stretches[RIDGE_LABELS][RIDGE_STRETCHES]; /* Its sums over parts of those rows. */
};

struct ridge_score ridge_table_validate(struct ridge_table *table,
                                        const struct ridge_subset *subset);

/* Whether `tried` is better by enough to matter, and steadily so. */
bool ridge_score_is_clearly_better(const struct ridge_score *tried, const struct ridge_score *than);

/* The mean squared error of a fit to all rows, or its geometric mean. With `residuals`, it writes
 * [labels][rows] there. */
double ridge_table_fit(struct ridge_table *table, const struct ridge_subset *subset,
                       float *residuals);

/* Moves each label that is far from this subset's fit towards that, so that later fits go by the
 * other rows. It starts from the labels as they were given, and a NULL subset leaves them so. */
void ridge_table_winsorise(struct ridge_table *table, const struct ridge_subset *subset);

/* Where values lie, but for glitches. */
struct robust_range {
    double low, high;
    double mean, scale; /* Of the values, once moved into that range. The scale is never 0. */
};

struct robust_range robust_range_of(const double *values, size_t count);        /* Skips NaN. */
float robust_range_standardise(const struct robust_range *range, double value); /* 0 for NaN. */

#endif

/* What some of a dataset's rows look like: each column's place and spread, and a sample of the rows
 * in which to search for neighbours. */
#ifndef TRAIN_ROW_PROFILE_H
#define TRAIN_ROW_PROFILE_H

#include <stdbool.h>
#include <stddef.h>

#include "base/error.h"
#include "features/dataset.h"

#define PROFILE_SAMPLE 512

struct column_profile {
    double mean, low, high;
    double spread; /* The mean absolute deviation. */
    double inverse_spread;
    double repeats; /* The share of rows with the very value of the row before. */
};

struct row_profile {
    const struct dataset *dataset;
    size_t count;                   /* Of the rows described. */
    struct column_profile *columns; /* The features, and then the labels. */
    size_t sample[PROFILE_SAMPLE];  /* Indices of rows, evenly spread and in order. */
    size_t sample_count;
};

/* A value of a row, with the columns counted as above. */
static inline double row_value(const struct dataset *dataset, size_t row, size_t column)
{
    if (column < dataset->inputs)
        return dataset->features[row * dataset->inputs + column];
    return dataset->labels[row * dataset->outputs + column - dataset->inputs];
}

/* Whether a value is so many spans of a range outside it. False if the range is a point. */
bool row_value_is_beyond(double value, double low, double high, double spans);

/* Copies a row's features and labels to a dataset with the same columns. */
void row_copy(const struct dataset *to, size_t to_row, const struct dataset *from, size_t row);

/* Describes the rows from `first` up to `end`, but for those that are set in `skipped`, which may
 * be NULL. One must be left. Release it with row_profile_free(), also after a failure. */
int row_profile_make(struct row_profile *profile, const struct dataset *dataset, size_t first,
                     size_t end, const bool *skipped, struct error *err);
void row_profile_free(struct row_profile *profile);

/* The index of row `probe` of `probes`, which are spread evenly over the sample. */
size_t row_profile_probe(const struct row_profile *profile, size_t probe, size_t probes);

/* Whether the features of `others` are mostly as near to these rows as these
 * are to each other. Features that are set in `ignored`, which may be NULL, do not count. */
bool row_profile_is_familiar(const struct row_profile *profile, const struct row_profile *others,
                             const bool *ignored);

/* How far the labels of rows with like features differ, as a share of how far any two do. It is
 * about 1 if the labels have nothing to do with the features. `ignored` is as above. */
double row_profile_label_noise(const struct row_profile *profile, const bool *ignored);

#endif

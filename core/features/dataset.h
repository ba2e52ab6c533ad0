/* The labelled rows that a round learns from. */
#ifndef FEATURES_DATASET_H
#define FEATURES_DATASET_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "base/error.h"
#include "features/feature_spec.h"
#include "features/series.h"
#include "features/source.h"

#define DATASET_MAX_BYTES ((size_t)512 * 1000 * 1000)

/* Which rows to take, back from the newest. Zero sets no limit. */
struct window_size {
    size_t rows;
    int64_t span;        /* Rows whose label is less than this much older than the newest label. */
    size_t bytes;        /* Of features, labels and times together. */
    bool has_series;     /* Whether to read the series too. */
    bool skips_counting; /* Pass over silent, marked and idle stretches without counting. */
};

/* The most rows that a window holds, whether it is given as a count or as a span. */
size_t window_rows(const struct window_size *size, int64_t step);

/* Rows that were passed over for one cause. Each row counts once, under its first cause. */
struct dataset_loss {
    char channel[NAME_SIZE];
    bool label; /* It lacked this target's label, rather than this channel as an input. */
    size_t rows;
};

/* Oldest first. All values are finite, but for the features that a dynamic spec leaves NaN. */
struct dataset {
    size_t count, inputs, outputs;
    double *features; /* [count][inputs] */
    double *labels;   /* [count][outputs] */
    int64_t *times;   /* [count]. A row's t; its label lies one horizon later. */
    enum output_kind output_kind;
    bool capped;           /* There were more rows to take than fit in window_size.bytes. */
    int64_t complete_from; /* No row of this time or later was left out for its age. */

    /* The causes that cost any rows, and the sum of those rows. Counts are exact up to 20,000 in
     * all; after that, stretches in which a channel is silent are skipped without counting. */
    struct dataset_loss *losses;
    size_t loss_count, left_out;
    size_t marked; /* Rows that touch a mark. They are not among those, but are counted alike. */
    size_t idle;   /* Likewise, rows outside the condition. */

    struct series series; /* Empty unless it was asked for. */
};

/* Builds the unmarked rows whose label's step ended by `now`, which is INT64_MAX for all. The cost
 * follows the rows taken, not the samples stored. Finding no row is not an error. Release the
 * dataset with dataset_free(); a failure leaves nothing to release. */
int dataset_build(struct dataset *dataset, const struct feature_spec *spec,
                  const struct window_size *size, const struct sample_source *source, int64_t now,
                  struct error *err);
/* The same, of only the rows whose label is later than `after`, which is INT64_MIN for all. */
int dataset_build_after(struct dataset *dataset, const struct feature_spec *spec,
                        const struct window_size *size, const struct sample_source *source,
                        int64_t after, int64_t now, struct error *err);
void dataset_free(struct dataset *dataset); /* Accepts one that is all zero, and leaves it so. */

/* How many rows have this time or an earlier one. */
size_t dataset_rows_until(const struct dataset *dataset, int64_t time);

/* A view of `count` rows from `first` on. It owns nothing, and has no losses or series. */
struct dataset dataset_slice(const struct dataset *dataset, size_t first, size_t count);

/* Writes, for people, "12 lack AT, 3 lack the label CO, 5 are marked", or "" if no row was left
 * out. */
void dataset_describe_losses(const struct dataset *dataset, char *text, size_t size);

#endif

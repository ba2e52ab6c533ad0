/* The rows on which features are tried: an even sample of the window, with the history of each
 * channel behind them, and a ridge table of their labels. */
#ifndef TRAIN_SEARCH_ROWS_H
#define TRAIN_SEARCH_ROWS_H

#include "features/dataset.h"
#include "features/history.h"
#include "train/ridge_table.h"

#define SEARCH_SIGNALS 64 /* Further channels keep the features that the keys give them. */
#define SEARCH_SLOTS 24   /* The most horizons of a curve that get seasons. */

/* What features can be derived from: a channel of numbers, or one category of a channel. */
struct signal {
    size_t source, category;
    bool is_own; /* It is a forecast's target. */
    bool has_categories;
    struct history history; /* `reach` steps back from each row and, if it is own, its seasons. */
    double *newest;         /* [rows]: what stands in where there is no history. */
};

struct search_rows {
    const struct feature_spec *spec;
    const struct dataset *window;
    size_t count;
    size_t *indices; /* In the window, oldest first. */
    int64_t *times;
    int64_t reach;    /* In steps. */
    bool has_present; /* A forecast's targets have a value at nearly all times. */

    struct signal signals[SEARCH_SIGNALS];
    size_t signal_count;

    struct ridge_table *table;
    size_t label_count;
    double *values; /* [rows]: working memory. */
};

/* `window` has the spec's features, and at least RIDGE_FEWEST_ROWS rows. Both are borrowed. Release
 * the rows with search_rows_free(), also after a failure. */
int search_rows_read(struct search_rows *rows, const struct feature_spec *spec,
                     const struct dataset *window, const struct sample_source *source, int64_t now,
                     struct error *err);
void search_rows_free(struct search_rows *rows);

/* The signal that a feature is derived from, or NULL if that is not among them. */
const struct signal *search_rows_signal(const struct search_rows *rows,
                                        const struct derived_feature *derived);

/* Puts a feature of one of the signals in a column of the table. */
void search_rows_set(struct search_rows *rows, size_t column,
                     const struct derived_feature *derived);

/* The steps of a cycle's last periods that lie at the same time as the step `ahead` of a row, which
 * is -1 or more. Its count is 0 unless two or more whole steps make a period. */
struct lag_window season_window(const struct feature_spec *spec, enum row_cycle cycle,
                                int64_t ahead);

/* How many horizons get seasons, and how many steps ahead each of those lies. */
size_t season_slots(const struct feature_spec *spec);
int64_t season_slot(const struct feature_spec *spec, size_t slot);

#endif

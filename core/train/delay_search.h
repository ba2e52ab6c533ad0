/* Finds dead times and running means: the windows of lags whose mean tells most about the label. */
#ifndef TRAIN_DELAY_SEARCH_H
#define TRAIN_DELAY_SEARCH_H

#include "train/search_rows.h"

#define MOST_DELAYS 16

/* Delay i has column i of the table. The column after the last is for trials. */
#define DELAY_COLUMNS (MOST_DELAYS + 1)

struct delay_list {
    struct derived_feature items[MOST_DELAYS]; /* Those count whose column is in the subset. */
};

/* Improves the delays that `subset` has, beside its other columns: it moves some, drops those that
 * the rows do not bear out, and adds others. */
int delay_search_run(struct search_rows *rows, struct ridge_subset *subset,
                     struct delay_list *delays, struct error *err);

#endif

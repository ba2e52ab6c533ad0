/* A recipe as the code inside this folder walks it. */
#ifndef ROWS_PARTS_H
#define ROWS_PARTS_H

#include "rows/row_recipe.h"

/* One channel's share of a row. The parts are the inputs and then the targets. */
struct row_part {
    const struct row_channel *channel;
    const struct row_lags *lags; /* None for a target that gives only labels. */
    unsigned summaries;
    size_t width; /* Features for each lag. */
    bool is_target;
};

size_t row_recipe_parts(const struct row_recipe *recipe);
struct row_part row_recipe_part(const struct row_recipe *recipe, size_t index);

/* A channel's own name comes first, then those in `from`. */
size_t row_channel_names(const struct row_channel *channel);
const char *row_channel_name(const struct row_channel *channel, size_t index);

/* The value at t rests on samples that count from a time in (t - reach, t]. */
int64_t row_channel_reach(const struct row_channel *channel, int64_t step);

#endif

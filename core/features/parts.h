/* A recipe as the code inside this folder walks it. */
#ifndef FEATURES_PARTS_H
#define FEATURES_PARTS_H

#include "features/feature_spec.h"

/* One channel's share of a row. The parts are the inputs and then the targets. */
struct row_part {
    const struct channel_spec *channel;
    const struct lag_list *lags; /* None for a target that gives only labels. */
    unsigned summaries;
    size_t width; /* Features for each lag. */
    bool is_target;
};

size_t feature_spec_parts(const struct feature_spec *spec);
struct row_part feature_spec_part(const struct feature_spec *spec, size_t index);

/* A channel's own name comes first, then those in `from`. */
size_t channel_spec_names(const struct channel_spec *channel);
const char *channel_spec_name(const struct channel_spec *channel, size_t index);

/* The value at t rests on samples that count from a time in (t - reach, t]. */
int64_t channel_spec_reach(const struct channel_spec *channel, int64_t step);

#endif

/* One channel's samples, reduced to the steps that end at given moments. */
#ifndef FEATURES_BUCKETS_H
#define FEATURES_BUCKETS_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "features/feature_spec.h"
#include "features/source.h"

/* Starting a scan costs about as much as passing over this many samples. */
#define BUCKET_SKIPS_WORTH_A_SCAN 16

/* Values have had the channel's rules applied; a category's value is its index. */
struct bucket {
    size_t count; /* Readings within the step. */
    /* Sums of differences from `pivot`, the first reading met, so that a large offset costs the
     * deviation no precision. */
    double pivot, sum, squares;
    double min, max;

    /* The newest reading within the step or, with none, the newest sample up to the step's end. */
    bool has_last;
    int64_t last_time; /* From when it counts. */
    double last;       /* NaN if that sample is no reading. */
};

/* A sample's value by the channel's rules, or NaN if it is no reading. */
double bucket_value_of(const struct channel_spec *channel, const struct sample *sample);

void bucket_add_reading(struct bucket *bucket, int64_t time, double value);

/* Fills a cell for each of the `moments`, which are newest first and at least a step apart. */
int buckets_read(struct bucket *buckets, const int64_t *timestamps, size_t count,
                 const struct channel_spec *channel, int64_t step,
                 const struct sample_source *source, struct error *err);

/* Fills only `last` and its like, with the newest sample up to `moment` however old it is. */
int bucket_read_newest(struct bucket *bucket, int64_t timestamp, const struct channel_spec *channel,
                       int64_t step, const struct sample_source *source, struct error *err);

/* The label that a cell gives, which is never a held value: its mean or last category, or NaN. */
double bucket_label(const struct bucket *bucket, const struct channel_spec *channel);

/* Writes the summaries, or a category as one-hot. False if the channel has no value at `moment`. */
bool bucket_write(const struct bucket *bucket, int64_t timestamp,
                  const struct channel_spec *channel, unsigned summaries, double *values);

/* What equations get of a step: an observed target's label, an input's mean, or NaN. */
double bucket_dynamic_value(const struct bucket *bucket, int64_t timestamp,
                            const struct channel_spec *channel, bool is_target);

#endif

/* Resampling: one channel's samples, reduced to the steps that end at given timestamps.
 *
 * A bucket is the step (timestamp - step, timestamp]. One without a reading takes the newest
 * earlier sample, for as long as the channel's `hold` allows: a zero-order hold.
 *
 * A formula's bucket has one reading if its value is fresh (formula_values.h), and is otherwise
 * like that of a held value. */
#ifndef FEATURES_BUCKETS_H
#define FEATURES_BUCKETS_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "features/feature_spec.h"
#include "features/formula_values.h"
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

/* Fills a bucket for each of the timestamps, which are newest first and at least a step apart. */
int buckets_read(struct bucket *buckets, const int64_t *timestamps, size_t count,
                 const struct channel_spec *channel, int64_t step,
                 const struct sample_source *source, struct error *err);

/* The same for one operand of a formula, at one time, and heeding the source's overrides. */
int bucket_read_operand(const struct channel_spec *operand, int64_t timestamp, int64_t step,
                        const struct sample_source *source, struct formula_value *value,
                        struct error *err);

/* Of a stored channel: fills only `last` and its like, with the newest sample up to `timestamp`
 * however old it is. */
int bucket_read_newest(struct bucket *bucket, int64_t timestamp, const struct channel_spec *channel,
                       int64_t step, const struct sample_source *source, struct error *err);

/* Whether the channel has a value at the bucket's end, be it read or held. */
bool bucket_has_value(const struct bucket *bucket, int64_t timestamp,
                      const struct channel_spec *channel);

/* For a bucket that has. The result may overflow, and is then no value either. */
double bucket_transform(const struct bucket *bucket, enum transform transform, size_t category);

/* The label that a bucket gives, which is never a held value: its mean or last category, or NaN. */
double bucket_label(const struct bucket *bucket, const struct channel_spec *channel);

/* What equations get of a step: an observed target's label, an input's mean, or NaN. */
double bucket_dynamic_value(const struct bucket *bucket, int64_t timestamp,
                            const struct feature_source *source);

/* Skips a stored channel's silence on a walk back through time. Reads into *newest its last sample
 * for a row whose label's step ends at `label`, which reads the channel `back` earlier. That sample
 * gives a value for `lasts`. Sets *limit to the newest such step that it still reaches, or to
 * `label`. */
int bucket_skip_silence(const struct channel_read *read, int64_t step, int64_t label, int64_t back,
                        int64_t lasts, const struct sample_source *source, struct bucket *newest,
                        int64_t *limit, struct error *err);

#endif

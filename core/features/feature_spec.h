/* How a model's rows are made from samples. A recipe is complete in itself and travels in the model
 * file, so a model is served as it was trained whatever the configuration says by then. */
#ifndef FEATURES_FEATURE_SPEC_H
#define FEATURES_FEATURE_SPEC_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "base/error.h"
#include "base/names.h"
#include "base/zone.h"

/* In the order of their features. */
enum row_summary {
    ROW_MEAN,
    ROW_STD,
    ROW_MIN,
    ROW_MAX,
    ROW_SUMMARIES
};
enum row_cycle {
    ROW_DAY,
    ROW_WEEK,
    ROW_CYCLES
};

extern const char *const row_summary_names[ROW_SUMMARIES];
extern const char *const row_cycle_names[ROW_CYCLES];

struct word_list {
    char **items;
    size_t count;
};

struct number_list {
    double *items;
    size_t count;
};

/* Steps back, ascending. */
struct lag_list {
    uint32_t *items;
    size_t count;
};

/* A channel with the rules for reading it. Durations are nanoseconds. */
struct channel_spec {
    char *name;
    struct word_list from; /* Other names whose samples count as this channel's. */

    /* A number as it came is no reading if it is `missing` or outside min to max, which may be
     * infinite. Otherwise its value is number * scale + offset. */
    struct number_list missing;
    double min, max, scale, offset;

    int64_t hold;
    bool stamped_at_start;       /* A sample counts from one step after its time. */
    struct word_list categories; /* None for a channel of numbers. */
};

/* Owns all that it points to. Treat it as immutable once made; threads may then share it. */
struct feature_spec {
    int64_t step, horizon;
    struct channel_spec *inputs, *targets;
    size_t input_count, target_count;
    struct lag_list lags, target_lags;
    unsigned summaries; /* A bit for each enum row_summary. */
    unsigned calendar;  /* A bit for each enum row_cycle. */
    struct zone *zone;  /* Of the calendar. */

    /* For equations. A feature is then NaN where it has no value, and a target's is never held. A
     * row only needs every input's newest value, and of each target one since the inputs' last gap.
     */
    bool is_dynamic;
};

void feature_spec_free(
    struct feature_spec *spec); /* Accepts NULL, and a recipe that is half made. */

/* Fails with ERROR_CONFIG unless rows can be made by this recipe: within the limits, with no
 * channel twice, no label among its own features, and only one target if that has categories. */
int feature_spec_check(const struct feature_spec *spec, struct error *err);

/* The text kept in a model file. The caller releases it with free(). NULL without memory. */
char *feature_spec_to_json(const struct feature_spec *spec, struct error *err);

/* Returns a checked recipe that the caller releases with feature_spec_free(), or NULL with
 * ERROR_BAD_REQUEST. `text` may be NULL, as for a model with no such note, which is an error. */
struct feature_spec *feature_spec_from_json(const char *text, struct error *err);

/* A copy that the caller releases with feature_spec_free(), or NULL without memory. */
struct feature_spec *feature_spec_copy(const struct feature_spec *spec, struct error *err);

/* Whether both make the same rows from the same samples. */
bool feature_spec_equal(const struct feature_spec *a, const struct feature_spec *b);

/* Fails with ERROR_BAD_REQUEST, and the first difference, unless both have the same labels. */
int feature_spec_compare_labels(const struct feature_spec *given, const struct feature_spec *wanted,
                                struct error *err);

/* A classifier has one target, and a label for each of targets[0].categories. Any other recipe has
 * a label for each target. */
bool feature_spec_classifies(const struct feature_spec *spec);
size_t feature_spec_features(const struct feature_spec *spec);
size_t feature_spec_labels(const struct feature_spec *spec);

/* How many lags each channel has, if the features are just that many of each in turn; else 0. */
size_t feature_spec_series_length(const struct feature_spec *spec);

/* The feature that holds a target's newest value, or ROW_NO_FEATURE. */
#define ROW_NO_FEATURE SIZE_MAX
size_t feature_spec_own_feature(const struct feature_spec *spec, size_t target);

/* Names such as "AT", "AT[-2]", "AT.std[-2]", "state=idle" and "day.sin", in feature order, in one
 * block that the caller releases with free(). NULL without memory. */
char **feature_spec_feature_names(const struct feature_spec *spec, struct error *err);

/* A target's name or, for a classifier, a category. Valid as long as the recipe. */
const char *feature_spec_label_name(const struct feature_spec *spec, size_t label);

/* A name under which a recipe reads samples. */
struct channel_need {
    const char *name;                   /* The channel's own, or one of its `from`. */
    const struct channel_spec *channel; /* Both are valid as long as the recipe. */
    bool is_target;
    /* The features of time t need its samples in (t - reach, t]. 0 if it gives only labels. */
    int64_t reach;
};

/* Returns all of them in an array that the caller releases with free(), or NULL without memory.
 * A name comes twice if it is both an input and a target. */
struct channel_need *feature_spec_needs(const struct feature_spec *spec, size_t *count,
                                        struct error *err);

/* How long after its time a sample counts. */
int64_t channel_spec_delay(const struct channel_spec *channel, int64_t step);

#endif

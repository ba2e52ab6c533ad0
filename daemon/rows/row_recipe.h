/* How a model's rows are made from samples. A recipe is complete in itself and travels in the model
 * file, so a model is served as it was trained whatever the configuration says by then. */
#ifndef ROWS_ROW_RECIPE_H
#define ROWS_ROW_RECIPE_H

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

struct row_words {
    char **items;
    size_t count;
};

struct row_numbers {
    double *items;
    size_t count;
};

/* Steps back, ascending. */
struct row_lags {
    uint32_t *items;
    size_t count;
};

/* A channel with the rules for reading it. Durations are nanoseconds. */
struct row_channel {
    char *name;
    struct row_words from; /* Other names whose samples count as this channel's. */

    /* A number as it came is no reading if it is `missing` or outside min to max, which may be
     * infinite. Otherwise its value is number * scale + offset. */
    struct row_numbers missing;
    double min, max, scale, offset;

    int64_t hold;
    bool stamped_at_start;       /* A sample counts from one step after its time. */
    struct row_words categories; /* None for a channel of numbers. */
};

/* Owns all that it points to. Treat it as immutable once made; threads may then share it. */
struct row_recipe {
    int64_t step, horizon;
    struct row_channel *inputs, *targets;
    size_t input_count, target_count;
    struct row_lags lags, target_lags;
    unsigned summaries; /* A bit for each enum row_summary. */
    unsigned calendar;  /* A bit for each enum row_cycle. */
    struct zone *zone;  /* Of the calendar. */

    /* For equations. A feature is then NaN where it has no value, and a target's is never held. A
     * row only needs every input's newest value, and of each target one since the inputs' last gap.
     */
    bool is_dynamic;
};

void row_recipe_free(struct row_recipe *recipe); /* Accepts NULL, and a recipe that is half made. */

/* Fails with ERROR_CONFIG unless rows can be made by this recipe: within the limits, with no
 * channel twice, no label among its own features, and only one target if that has categories. */
int row_recipe_check(const struct row_recipe *recipe, struct error *err);

/* The text kept in a model file. The caller releases it with free(). NULL without memory. */
char *row_recipe_to_json(const struct row_recipe *recipe, struct error *err);

/* Returns a checked recipe that the caller releases with row_recipe_free(), or NULL with
 * ERROR_BAD_REQUEST. `text` may be NULL, as for a model with no such note, which is an error. */
struct row_recipe *row_recipe_from_json(const char *text, struct error *err);

/* A copy that the caller releases with row_recipe_free(), or NULL without memory. */
struct row_recipe *row_recipe_copy(const struct row_recipe *recipe, struct error *err);

/* Whether both make the same rows from the same samples. */
bool row_recipe_equal(const struct row_recipe *a, const struct row_recipe *b);

/* Fails with ERROR_BAD_REQUEST, and the first difference, unless both have the same labels. */
int row_recipe_compare_labels(const struct row_recipe *given, const struct row_recipe *wanted,
                              struct error *err);

/* A classifier has one target, and a label for each of targets[0].categories. Any other recipe has
 * a label for each target. */
bool row_recipe_classifies(const struct row_recipe *recipe);
size_t row_recipe_features(const struct row_recipe *recipe);
size_t row_recipe_labels(const struct row_recipe *recipe);

/* How many lags each channel has, if the features are just that many of each in turn; else 0. */
size_t row_recipe_series_length(const struct row_recipe *recipe);

/* The feature that holds a target's newest value, or ROW_NO_FEATURE. */
#define ROW_NO_FEATURE SIZE_MAX
size_t row_recipe_own_feature(const struct row_recipe *recipe, size_t target);

/* Names such as "AT", "AT[-2]", "AT.std[-2]", "state=idle" and "day.sin", in feature order, in one
 * block that the caller releases with free(). NULL without memory. */
char **row_recipe_feature_names(const struct row_recipe *recipe, struct error *err);

/* A target's name or, for a classifier, a category. Valid as long as the recipe. */
const char *row_recipe_label_name(const struct row_recipe *recipe, size_t label);

/* A name under which a recipe reads samples. */
struct row_need {
    const char *name;                  /* The channel's own, or one of its `from`. */
    const struct row_channel *channel; /* Both are valid as long as the recipe. */
    bool is_target;
    /* The features of time t need its samples in (t - reach, t]. 0 if it gives only labels. */
    int64_t reach;
};

/* Returns all of them in an array that the caller releases with free(), or NULL without memory.
 * A name comes twice if it is both an input and a target. */
struct row_need *row_recipe_needs(const struct row_recipe *recipe, size_t *count,
                                  struct error *err);

/* How long after its time a sample counts. */
int64_t row_channel_delay(const struct row_channel *channel, int64_t step);

#endif

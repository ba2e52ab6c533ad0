/* How a model's rows are made from samples.
 *
 * A row belongs to a time t. It has *features*, which the model reads, and labels for its
 * *outputs*, which lie one horizon after t. The configuration describes both in few words (inputs,
 * lags, summary and so on), and feature_spec_complete() spells that out as lists. All other code
 * goes by those lists, so this module alone knows the order and meaning of a row's columns.
 *
 * A spec travels in the model file, so a model is served as it was trained whatever the
 * configuration says by then. */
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

/* What makes a number of a channel's step, or of the time. The first are in the order of enum
 * row_summary. */
enum transform {
    TRANSFORM_MEAN,
    TRANSFORM_STD,
    TRANSFORM_MIN,
    TRANSFORM_MAX,
    TRANSFORM_ONE_HOT, /* 1 if the step ends in the given category, and else 0. */
    TRANSFORM_SINE,    /* Of the time's place in a calendar cycle. */
    TRANSFORM_COSINE,
};

enum source_role {
    SOURCE_INPUT,
    SOURCE_TARGET,
    SOURCE_CALENDAR,
};

/* A channel or a calendar cycle, with the features that come from it. */
struct feature_source {
    enum source_role role;
    const char *name;
    const struct channel_spec *channel; /* NULL for the calendar... */
    enum row_cycle cycle;               /* ...which has this instead. */
    const struct lag_list *lags;        /* Empty for a target that gives only labels. */
    size_t first, count;                /* Its features, which lie side by side. */

    int64_t nearest, furthest; /* How long before t the steps of its first and last lag end. */
    int64_t reach;             /* The longest of its features', or 0. */
};

struct feature {
    char *name; /* Such as "AT", "AT[-2]", "AT.std[-2]", "state=idle" or "day.sin". */
    const struct feature_source *source;
    enum transform transform;
    size_t category;  /* For TRANSFORM_ONE_HOT. */
    size_t lag_index; /* In source->lags. */
    int64_t reach;    /* Its value at t rests on samples in (t - reach, t]. */
};

struct output {
    const char *name; /* The target's or, for TRANSFORM_ONE_HOT, the category's. */
    const struct feature_source *source;
    enum transform transform;
    size_t category;
    int64_t horizon; /* Its label is of the step that ends this long after t. */
};

/* What the outputs mean together. model/output_type.h has a table with the consequences. */
enum output_kind {
    OUTPUT_NUMBERS, /* One for each target. */
    OUTPUT_CLASSES, /* A probability for each category of the only target. */
    OUTPUT_STATES,  /* Numbers that come from integrating equations. */
    OUTPUT_KINDS
};

/* A name under which samples are read: a channel's own, or one of its `from`. */
struct channel_need {
    const char *name;
    const struct feature_source *source;
};

/* Owns all that it points to. It is immutable once complete; threads may then share it. */
struct feature_spec {
    int64_t step, horizon;
    struct channel_spec *inputs, *targets;
    size_t input_count, target_count;
    struct lag_list lags, target_lags;
    unsigned summaries; /* A bit for each enum row_summary. */
    unsigned calendar;  /* A bit for each enum row_cycle. */
    struct zone *zone;  /* Of the calendar. */

    /* For equations, a row is a history with gaps. A feature is then NaN where it has no value,
     * and a target's is never held. A row only needs every input's newest value, and of each target
     * one since the inputs' last gap. */
    bool is_dynamic;

    /* The rest is filled in by feature_spec_complete(). */
    struct feature_source *sources; /* The inputs, the targets, and then the calendar's cycles. */
    size_t source_count, channel_count;
    struct feature *features;
    size_t feature_count;
    struct output *outputs;
    size_t output_count;
    enum output_kind output_kind;
    struct channel_need *needs; /* A name comes twice if it is both an input and a target. */
    size_t need_count;
    int64_t reach; /* The longest of any feature. */
};

/* Checks the description and makes the lists. Fails with ERROR_CONFIG unless it is within the
 * limits, has no channel twice and no label among its own features, and has only one target if that
 * has categories. */
int feature_spec_complete(struct feature_spec *spec, struct error *err);

void feature_spec_free(struct feature_spec *spec); /* Accepts NULL, and one that is half made. */

/* The text kept in a model file. The caller releases it with free(). NULL without memory. */
char *feature_spec_to_json(const struct feature_spec *spec, struct error *err);

/* Returns a complete spec that the caller releases with feature_spec_free(), or NULL with
 * ERROR_BAD_REQUEST. `text` may be NULL, as for a model with no such note, which is an error. */
struct feature_spec *feature_spec_from_json(const char *text, struct error *err);

/* A copy that the caller releases with feature_spec_free(), or NULL without memory. */
struct feature_spec *feature_spec_copy(const struct feature_spec *spec, struct error *err);

/* Whether both make the same rows from the same samples. */
bool feature_spec_equal(const struct feature_spec *a, const struct feature_spec *b);

/* Fails with ERROR_BAD_REQUEST, and the first difference, unless both have the same labels. */
int feature_spec_compare_labels(const struct feature_spec *given, const struct feature_spec *wanted,
                                struct error *err);

/* How many lags each channel has, if the features are just that many of each in turn; else 0. */
size_t feature_spec_series_length(const struct feature_spec *spec);

/* The feature that holds a target's newest value, or NULL. */
const struct feature *feature_spec_own_feature(const struct feature_spec *spec, size_t target);

/* The first source after `after`, which may be NULL, that makes features of this name; or NULL. */
const struct feature_source *feature_spec_find(const struct feature_spec *spec, const char *name,
                                               const struct feature_source *after);

/* A channel's own name comes first, then those in `from`. */
size_t channel_spec_names(const struct channel_spec *channel);
const char *channel_spec_name(const struct channel_spec *channel, size_t index);

/* How long after its time a sample counts. */
int64_t channel_spec_delay(const struct channel_spec *channel, int64_t step);

/* The value at t rests on samples that count from a time in (t - reach, t]. */
int64_t channel_spec_reach(const struct channel_spec *channel, int64_t step);

#endif

/* How a model's rows are made from samples.
 *
 * A row belongs to a time t. It has *features*, which the model reads, and labels for its
 * *outputs*, which lie one horizon after t. The configuration describes both in few words (inputs,
 * lags, summary and so on), and feature_spec_complete() spells that out as lists. All other code
 * goes by those lists, so this module alone knows the order and meaning of a row's columns.
 *
 * With `features = auto`, each round adds a *choice* to what the keys give
 * (train/feature_search.h).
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
#include "base/times.h"
#include "base/zone.h"
#include "features/channel_spec.h"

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
extern const int64_t row_cycle_periods[ROW_CYCLES];

/* Steps back, ascending. A negative one lies ahead. */
struct lag_list {
    int64_t *items;
    size_t count;
};

/* The lags from `first` to `last`, both included. */
struct lag_range {
    int64_t first, last;
};

/* `count` lags, from `lag` on and `stride` apart. */
struct lag_window {
    int64_t lag, count, stride;
};

static inline int64_t lag_window_last(const struct lag_window *window)
{
    return window->lag + (window->count - 1) * window->stride;
}

/* A channel's mean over a window of lags, less its mean over a second one if that has a count.
 * Steps without a value do not count, and the channel's newest value stands in for a window that
 * has none. So short history never costs a row. */
struct derived_feature {
    size_t source;   /* A channel that gives features. */
    size_t category; /* If it has categories, the mean is this one's share. */
    struct lag_window window, less;
};

/* Keeps sums of a spec's durations from overflowing. */
#define FEATURE_LONGEST_SPAN (36525 * DAY)

/* No choice reaches further back than this many steps or, for a target's seasons, weeks. A season
 * is a mean over at most CHOICE_PERIODS. */
#define CHOICE_REACH 400
#define CHOICE_WEEKS 4
#define CHOICE_PERIODS 7

#define MONITOR_MEMORY 48 /* A monitor's score rests on so many steps before its own. */

/* What `features = auto` has added to the keys. */
struct feature_choice {
    bool has_present;               /* Lag 0 of each target, unless target_lags are given. */
    uint32_t harmonics[ROW_CYCLES]; /* Pairs of sine and cosine. */
    struct derived_feature *derived;
    size_t derived_count;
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
    SOURCE_CONDITION,
};

/* A channel or a calendar cycle, with the features that come from it. */
struct feature_source {
    enum source_role role;
    const char *name;
    const struct channel_spec *channel; /* NULL for the calendar... */
    enum row_cycle cycle;               /* ...which has this instead. */
    const struct lag_list *lags;        /* Empty for a target that gives only labels. */
    size_t first, count;                /* Those lags' features, which lie side by side. */
    struct lag_range *ranges;           /* What its derived features read: in order, and apart. */
    size_t range_count;

    int64_t nearest, furthest; /* How long before t the steps of its first and last lag end. */
    int64_t deepest;           /* The same for the oldest step that any choice might read. */
    int64_t reach;             /* The longest of its features', or 0. */
};

struct feature {
    char *name; /* Such as "AT", "AT[-2]", "AT.std[-2]", "state=idle" or "day.sin". */
    const struct feature_source *source;
    enum transform transform;
    size_t category;   /* For TRANSFORM_ONE_HOT. */
    uint32_t harmonic; /* For the calendar: its turns in one cycle. */
    size_t lag_index;  /* In source->lags. */
    int64_t reach;     /* Its value at t rests on no sample of t - reach or earlier. */

    const struct derived_feature *derived; /* Or NULL. These follow all the others. */
    const struct feature *newest;          /* For a derived one: what stands in for no value. */
};

struct output {
    char *name; /* The target's, such as "power" or in a curve "power[+3]", or a category's. */
    const struct feature_source *source;
    enum transform transform;
    size_t category;
    int64_t horizon; /* Its label is of the step that ends this long after t. */
};

/* What the outputs mean together. model/output_type.h has a table with the consequences. */
enum output_kind {
    OUTPUT_NUMBERS, /* One for each target at each horizon, the farthest first. */
    OUTPUT_CLASSES, /* A probability for each category of the only target. */
    OUTPUT_STATES,  /* Numbers that come from integrating equations. */
    OUTPUT_KINDS
};

/* A name under which samples are read: a stored channel's own, or after that one of its `from`. */
struct channel_need {
    const char *name;
    const struct feature_source *source;
    struct channel_read read; /* The source's own channel, or one beneath its formula. */
};

/* Owns all that it points to. It is immutable once complete; threads may then share it. */
struct feature_spec {
    int64_t step, horizon;
    int64_t nearest_horizon; /* Of a curve, which has each step from there to `horizon`. Else 0. */
    struct channel_spec *inputs, *targets;
    size_t input_count, target_count;
    size_t known_count; /* The last so many inputs are read at the labels' times as well. */
    struct lag_list lags, target_lags;
    unsigned summaries; /* A bit for each enum row_summary. */
    unsigned calendar;  /* A bit for each enum row_cycle. */
    struct zone *zone;  /* Of the calendar. */

    /* For equations, a row is a history with gaps. A feature is then NaN where it has no value,
     * and a target's is never held. A row only needs every input's newest value, and of each target
     * one since the inputs' last gap. */
    bool is_dynamic;

    /* A monitor has no targets, and no features but each channel's present value. The last
     * `watched_count` of its inputs are watched. The configuration's spec lacks the channels that
     * only a pattern matches, so it may have none. */
    bool is_monitor;
    size_t watched_count;

    bool is_auto;
    struct feature_choice choice; /* Empty in the configuration. */

    /* NULL, or a formula whose values are enum formula_state. See condition.h. */
    struct channel_spec *when;
    int64_t settle;

    /* The rest is filled in by feature_spec_complete(). */
    struct lag_list known_lags, own_lags; /* Of the known inputs, and of the targets. */
    struct feature_source *sources; /* The inputs, the targets, and then the calendar's cycles. */
    size_t source_count, channel_count;
    struct feature_source condition; /* Of `when`. It has no features, and is not among those. */
    struct feature *features;
    size_t feature_count;
    struct output *outputs;
    size_t output_count;
    enum output_kind output_kind;
    /* What has an error and an interval of its own is a *value*: each target at each horizon. Value
     * v has the source and the horizon of output v, so the first are the targets at `horizon`. */
    size_t horizon_count, value_count;
    struct channel_need *needs; /* A name comes twice if it is both an input and a target. */
    size_t need_count;
    int64_t reach,
        needed_reach;     /* The longest of any feature, and of those that are not derived. */
    int64_t formula_work; /* About how many operations the formulas of one row take. */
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
/* The same for the spec of a like machine's model. Unless `own` is NULL, the channels of its names,
 * the condition and the zone are taken from there, and it may read no input that `own` does not. */
struct feature_spec *feature_spec_from_peer(const char *text, const struct feature_spec *own,
                                            struct error *err);

/* A copy that the caller releases with feature_spec_free(), or NULL without memory. */
struct feature_spec *feature_spec_copy(const struct feature_spec *spec, struct error *err);
/* The same with another choice, which may also fail as feature_spec_from_json() does. */
struct feature_spec *feature_spec_with_choice(const struct feature_spec *spec,
                                              const struct feature_choice *choice,
                                              struct error *err);

/* Whether both come from the same configuration, whatever their choices. */
bool feature_spec_same_keys(const struct feature_spec *a, const struct feature_spec *b);
bool feature_choice_equal(const struct feature_choice *a, const struct feature_choice *b);

/* Whether both make the same rows from the same samples. */
bool feature_spec_equal(const struct feature_spec *a, const struct feature_spec *b);

/* Fails with ERROR_BAD_REQUEST, and the first difference, unless both have the same labels. */
int feature_spec_compare_labels(const struct feature_spec *given, const struct feature_spec *wanted,
                                struct error *err);

/* How many lags each channel has, if the features are just that many of each in turn; else 0. */
size_t feature_spec_series_length(const struct feature_spec *spec);

/* The feature that holds the newest value of an output's target, or NULL. */
const struct feature *feature_spec_own_feature(const struct feature_spec *spec, size_t output);

/* The value that has this place when they are listed for people, with the nearest horizon first. */
static inline size_t feature_spec_nearest_first(const struct feature_spec *spec, size_t place)
{
    const size_t targets = spec->target_count;
    return (spec->horizon_count - 1 - place / targets) * targets + place % targets;
}

bool feature_spec_is_watched(const struct feature_spec *spec, const struct feature_source *source);
int64_t feature_spec_memory(const struct feature_spec *spec); /* Of a monitor, as a duration. */

/* The name of a value's target. */
const char *feature_spec_target_name(const struct feature_spec *spec, size_t value);

/* A channel's first feature of this category at its first lag that is not ahead, or NULL. */
const struct feature *feature_spec_newest(const struct feature_spec *spec,
                                          const struct feature_source *source, size_t category);

/* The first source after `after`, which may be NULL, that makes features of the channel
 * with this name itself; or NULL. */
const struct feature_source *feature_spec_find(const struct feature_spec *spec, const char *name,
                                               const struct feature_source *after);

#endif

/* A channel as one model reads it: stored samples with the rules for reading them, or a formula
 * over other such channels. */
#ifndef FEATURES_CHANNEL_SPEC_H
#define FEATURES_CHANNEL_SPEC_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "base/error.h"
#include "features/formula.h"

#define CHANNEL_DEEPEST 8 /* Formulas within each other. */

struct word_list {
    char **items;
    size_t count;
};

struct number_list {
    double *items;
    size_t count;
};

/* A stored channel that a value at t rests on, with how long before t the steps end that are read
 * of it. */
struct channel_read {
    const struct channel_spec *channel;
    int64_t nearest, furthest;
};

/* Owns all that it points to. Durations are nanoseconds. */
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

    /* All 0 for a stored channel. The rules above take a formula's result as they take a sample. */
    struct formula *formula;
    char *text;
    struct channel_spec *operands; /* By the formula's index. */
    size_t operand_count;
    struct channel_read *reads;
    size_t read_count;
};

/* Frees what it owns, also if it is half made. */
void channel_spec_clear(struct channel_spec *channel);

struct formula_request {
    const char *text;
    int64_t step;
    const int64_t *settle; /* NULL unless it is a condition. */

    /* Fills in a zeroed channel that the text names, with any formula of its own. */
    int (*make_operand)(void *context, const char *name, struct channel_spec *operand,
                        struct error *err);
    void *context;
};

/* Gives a channel its formula. One without categories takes those of the formula's result. */
int channel_spec_set_formula(struct channel_spec *channel, const struct formula_request *request,
                             struct error *err);

/* Makes a condition, which has no rules. Sets *made also if it fails half way. */
int channel_spec_make_condition(struct channel_spec **made, const struct formula_request *request,
                                struct error *err);

/* Whether both give the same values. Either may be NULL. */
bool channel_spec_equal(const struct channel_spec *a, const struct channel_spec *b);

/* Whether the number is among those of `missing`. A device that sends floats of 32 bits cannot say
 * -999.9 exactly, so the nearest such float counts too. */
static inline bool channel_spec_is_marker(const struct channel_spec *channel, double number)
{
    for (size_t i = 0; i < channel->missing.count; i++)
        if (number == channel->missing.items[i] || number == (float)channel->missing.items[i])
            return true;
    return false;
}

bool channel_spec_has_name(const struct channel_spec *channel, const char *name);

/* The channel with this name among those beneath a formula, at any depth; or NULL. */
const struct channel_spec *channel_spec_find_operand(const struct channel_spec *channel,
                                                     const char *name);

/* The stored channels that a channel rests on. A stored one rests on itself. */
size_t channel_spec_reads(const struct channel_spec *channel);
struct channel_read channel_spec_read(const struct channel_spec *channel, size_t index);

/* A channel's own name comes first, then those in `from`. */
size_t channel_spec_names(const struct channel_spec *channel);
const char *channel_spec_name(const struct channel_spec *channel, size_t index);

/* How long after its time a sample counts. */
int64_t channel_spec_delay(const struct channel_spec *channel, int64_t step);

/* The value at t rests on samples that count from a time in (t - reach, t]. */
int64_t channel_spec_reach(const struct channel_spec *channel, int64_t step);

/* How long after a sample's time the first step that reads it may end. */
int64_t channel_read_delay(const struct channel_read *read, int64_t step);

#endif

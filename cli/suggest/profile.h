/* What one channel's samples are like, as far as that bears on a configuration. */
#ifndef SUGGEST_PROFILE_H
#define SUGGEST_PROFILE_H

#include "base/units.h"
#include "features/source.h"

#define PROFILE_MOST_VALUES 12
#define PROFILE_MOST_MARKERS 12

struct profile {
    const char *name;
    size_t readings;
    int64_t *times;   /* [readings], oldest first. */
    int64_t spacing;  /* The median time between readings, or 0 with fewer than two. */
    int64_t long_gap; /* That which 95% stay within. */

    bool is_text, is_whole;
    bool is_counter; /* It never falls, and keeps rising: a row number, a clock or a totaliser. */

    double markers[PROFILE_MOST_MARKERS]; /* Numbers that stand for no reading, such as -999. */
    size_t marker_count;

    /* Its different values as text, in order. The count stops at PROFILE_MOST_VALUES + 1. */
    char *values[PROFILE_MOST_VALUES + 1];
    size_t value_count;
};

/* Borrows the name. Release it with profile_free(), also after a failure. */
int profile_make(struct profile *profile, const char *name, const struct sample_source *source,
                 struct error *err);
void profile_free(struct profile *profile);

/* The time of its newest reading. It must have one. */
static inline int64_t profile_last(const struct profile *profile)
{
    return profile->times[profile->readings - 1];
}

/* For how long in all it has a value, if each reading holds for so long. */
double profile_coverage(const struct profile *profile, int64_t hold);

#endif

/* Samples held in memory, such as those of a file or those on their way to the store. */
#ifndef FEATURES_SAMPLE_SET_H
#define FEATURES_SAMPLE_SET_H

#include "base/error.h"
#include "base/sample.h"
#include "features/source.h"

struct sample_set; /* Use a set from one thread at a time. */

/* Returns an empty set that the caller releases with sample_set_free(), or NULL. */
struct sample_set *sample_set_create(struct error *err);
void sample_set_free(struct sample_set *set); /* Accepts NULL. */

/* Copies a sample in. They may come in any order; the same channel and time again replaces it. */
int sample_set_add(struct sample_set *set, const char *channel, const struct sample *sample,
                   struct error *err);
int sample_set_add_mark(struct sample_set *set, const struct mark *mark, struct error *err);

/* The time of the earliest sample of any channel that is later than `after`, or INT64_MAX. */
int64_t sample_set_next(struct sample_set *set, int64_t after);
bool sample_set_has(struct sample_set *set, const char *channel, int64_t time);

/* The time of the newest sample, or INT64_MIN. */
int64_t sample_set_last(struct sample_set *set);

/* Valid as long as the set, to which samples may be added between scans. */
struct sample_source sample_set_source(struct sample_set *set);

/* A set laid over another source: both together, and the set's sample where both have one. */
struct sample_overlay {
    struct sample_set *set;
    const struct sample_source *base;
};

struct sample_source sample_overlay_source(struct sample_overlay *overlay);

#endif

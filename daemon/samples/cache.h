/* The newest samples of the channels that models read, so that a live prediction needs no disk.
 *
 * For each channel it holds an unbroken end of the stored history. It therefore either gives the
 * very samples that the store would, with those on their way there, or knows that it cannot. */
#ifndef SAMPLES_CACHE_H
#define SAMPLES_CACHE_H

#include <stdbool.h>
#include <stdint.h>

#include "base/error.h"
#include "base/timeline.h"
#include "base/times.h"
#include "features/feature_spec.h"
#include "features/source.h"
#include "store/sample_batch.h"

/* It holds no sample that was dated further ahead than this when it came, so do not ask it about
 * such times. When the clock jumps, make it anew. */
#define CACHE_AHEAD (6 * MINUTE)

struct cache; /* Use it from one thread at a time. */

/* Returns a handle that the caller releases with cache_free(), or NULL. It will hold at most about
 * `budget` samples. */
struct cache *cache_create(size_t budget, struct error *err);
void cache_free(struct cache *cache); /* Accepts NULL. */

/* First name every feature spec to be served, then fill once from the store, then apply every batch
 * that is committed after the filling. `now` decides what is too old to keep. */
int cache_track(struct cache *cache, const struct feature_spec *spec, struct error *err);
int cache_fill(struct cache *cache, const struct sample_source *store, int64_t now,
               struct error *err);
void cache_apply(struct cache *cache, const struct sample_batch *batch, int64_t now);

/* An empty cache that tracks what this one does, or NULL. */
struct cache *cache_create_like(const struct cache *cache, struct error *err);
/* Whether it tracks all that the spec reads, as far back as that does. */
bool cache_covers(const struct cache *cache, const struct feature_spec *spec);

/* A sample that has just come, which is placed by timeline_align(). Applying it too is harmless. */
void cache_add(struct cache *cache, const char *channel, const struct sample *sample,
               const struct timeline *now);

/* Forgets the samples with from <= time <= to, which the store has lost too. */
void cache_erase(struct cache *cache, const char *channel, int64_t from, int64_t to);

/* `cache` may be NULL, which holds nothing. */
struct cache_reader {
    const struct cache *cache;
    bool missed; /* A scan went beyond what is held, and failed for that alone. Ask the store. */
};

struct sample_source cache_source(struct cache_reader *reader);

#endif

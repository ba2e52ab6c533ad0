/* The newest samples of the channels that models read, so that a live prediction needs no disk.
 *
 * For each channel it holds an unbroken end of the stored history. It therefore either gives the
 * very samples that the store would, with those on their way there, or knows that it cannot.
 *
 * Of a channel that is written or read ahead, it holds the future too. If that is too much for the
 * channel's share, it holds the nearer part, and has to be filled anew as time goes on. */
#ifndef SAMPLES_CACHE_H
#define SAMPLES_CACHE_H

#include <stdbool.h>
#include <stdint.h>

#include "base/error.h"
#include "base/timeline.h"
#include "base/times.h"
#include "config/settings.h"
#include "features/feature_spec.h"
#include "features/source.h"
#include "store/sample_batch.h"

/* Of any other channel, it holds no sample that was dated further ahead than this when it came, so
 * do not ask it about such times. When the clock jumps, make it anew. */
#define CACHE_AHEAD (6 * MINUTE)

/* One thread owns it. Others may scan it while it changes, through cache_shared_source(). */
struct cache;

/* Returns a handle that the caller releases with cache_free(), or NULL. It will hold at most about
 * `budget` samples. */
struct cache *cache_create(size_t budget, struct error *err);
/* Each share needs a cache_free() too, on any thread. */
struct cache *cache_share(struct cache *cache);
void cache_free(struct cache *cache); /* Accepts NULL. */

/* First name every feature spec to be served, then fill once from the store, then apply every batch
 * that is committed after the filling. `now` decides what is too old to keep. */
int cache_track(struct cache *cache, const struct feature_spec *spec,
                const struct settings *settings, struct error *err);
int cache_fill(struct cache *cache, const struct sample_source *store, int64_t now,
               struct error *err);
/* Returns false if there were too many samples to fit in quickly. The cache has then dropped their
 * channels up to them, and is worth filling anew. */
bool cache_apply(struct cache *cache, const struct sample_batch *batch, int64_t now);

/* Whether predictions will soon read further ahead than it holds, so that it is worth filling anew.
 */
bool cache_is_running_out(const struct cache *cache, int64_t now);

/* An empty cache that tracks what this one does, or NULL. */
struct cache *cache_create_like(const struct cache *cache, struct error *err);
/* Whether it tracks all that the spec reads, as far back and ahead as that does. */
bool cache_covers(const struct cache *cache, const struct feature_spec *spec,
                  const struct settings *settings);

bool cache_covers_all(const struct cache *cache,
                      const struct cache *other); /* All that the other tracks. */

/* A sample that has just come, which is placed by timeline_align(). Applying it too is harmless. */
void cache_add(struct cache *cache, const char *channel, const struct sample *sample,
               const struct timeline *now);

/* Forgets the samples with from <= time <= to, which the store has lost too. */
void cache_erase(struct cache *cache, const char *channel, int64_t from, int64_t to);

/* A scan that cannot be completed fails, and sets one of the flags. Nothing is wrong then. */
struct cache_reader {
    struct cache *cache; /* May be NULL, which holds nothing. */
    size_t budget;       /* How many more samples its scans may visit. */
    bool missed;         /* It went beyond what is held. Ask the store. */
    bool is_spent;       /* It ran out of budget. */
};

struct sample_source cache_source(struct cache_reader *reader);        /* For the owner's thread. */
struct sample_source cache_shared_source(struct cache_reader *reader); /* It needs no budget. */

#endif

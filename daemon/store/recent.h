/* The newest samples of the channels that models read, so that a live prediction needs no disk.
 *
 * For each channel it holds an unbroken end of the stored history. It therefore either gives the
 * very samples that the store would, with those on their way there, or knows that it cannot. */
#ifndef STORE_RECENT_H
#define STORE_RECENT_H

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
#define RECENT_AHEAD (6 * MINUTE)

struct recent; /* Use it from one thread at a time. */

/* Returns a handle that the caller releases with recent_free(), or NULL. It will hold at most about
 * `budget` samples. */
struct recent *recent_create(size_t budget, struct error *err);
void recent_free(struct recent *recent); /* Accepts NULL. */

/* First name every recipe to be served, then fill once from the store, then apply every batch that
 * is committed after the filling. `now` decides what is too old to keep. */
int recent_track(struct recent *recent, const struct feature_spec *spec, struct error *err);
int recent_fill(struct recent *recent, const struct sample_source *store, int64_t now,
                struct error *err);
void recent_apply(struct recent *recent, const struct sample_batch *batch, int64_t now);

/* A sample that has just come, which is placed by timeline_align(). Applying it too is harmless. */
void recent_add(struct recent *recent, const char *channel, const struct sample *sample,
                const struct timeline *now);

/* Forgets the samples with from <= time <= to, which the store has lost too. */
void recent_erase(struct recent *recent, const char *channel, int64_t from, int64_t to);

/* A scan that goes beyond what is held fails with ERROR_STORAGE, and the caller then asks the
 * store. `recent` may be NULL, which holds nothing. */
struct sample_source recent_source(struct recent *recent);

#endif

/* Adding and removing samples, wherever they belong. All of it happens inside a transaction.
 *
 * The store has two halves: plain rows (plain_tables.h), and packed samples (segments.h and
 * blocks.h). A channel and time is in one half at most. A new value for it goes to that half, and a
 * sample with a new time goes to the packed half only if `pack_after` is 0s.
 *
 * In either half, a channel that brings many samples at once passes the write buffer by. That costs
 * a few pages of the log and of the database, so it is done only while the transaction has them to
 * spare. The rest is appended to the buffer, which makes a write of any shape fit. */
#ifndef STORE_SAMPLES_H
#define STORE_SAMPLES_H

#include "features/retention.h"
#include "store/catalog.h"

struct store;

/* Stores a resolved batch and sets its outcomes. */
int store_append(struct store *store, struct sample_batch *batch, struct error *err);

/* Removes the oldest of the samples that the erasure names, as many as suit one transaction, and
 * fills in its results. */
int store_erase(struct store *store, struct erasure *erasure, struct error *err);

/* The rest is private to the store. */

/* Removes the samples in these spans, which ascend, and of which the caller has counted `samples`.
 * Adds them to the erasure's count, and takes the cost of rewriting blocks off *budget. */
int samples_erase(struct store *store, struct erasure *erasure, const struct span *spans,
                  size_t span_count, int64_t samples, int64_t *budget, struct error *err);

/* Fills in the erasure's `first` and `newest`. A channel with nothing left loses its row. */
int samples_find_ends(struct store *store, struct erasure *erasure, struct error *err);

/* Gives a channel's `flushed`, which is 0 if nothing of it has been packed. */
int samples_read_flushed(struct store *store, int64_t channel, int64_t *flushed, struct error *err);

/* Before a channel's first packed sample. The view `samples` then needs the extension. */
int samples_start_packing(struct store *store, int64_t channel, struct error *err);

#endif

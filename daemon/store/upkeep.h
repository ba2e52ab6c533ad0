/* The tasks that the store does by itself, between commits: emptying its write buffers, packing,
 * pruning to `max_size`, giving space back, backing up the serving models, and dealing with damage.
 *
 * Making room never needs room. Whatever frees space may overdraw the database's share for a moment
 * (space.h), a task that has failed waits behind all the others, and a write that did not fit
 * raises the room that pruning aims for. */
#ifndef STORE_UPKEEP_H
#define STORE_UPKEEP_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "store/news.h"
#include "store/prune.h"
#include "store/store.h"

/* Takes over the rules. They take effect with the next store_upkeep(). */
void store_set_rules(struct store *store, struct store_rules *rules);

/* The store reads no clock. This tells it the time while no samples come, for `pack_after`. */
void store_set_time(struct store *store, int64_t now);

enum upkeep_state {
    UPKEEP_FAILED = -1,
    UPKEEP_DONE,
    UPKEEP_PENDING, /* There is more to do, which need not hold up a commit. */
    UPKEEP_URGENT,  /* There is more to do first. */
};

/* Outside a transaction. Takes one short step, if any is needed, with a commit of about `bytes` to
 * come. The news may hold something after a failure too. */
enum upkeep_state store_upkeep(struct store *store, int64_t bytes, struct store_news *news,
                               struct error *err);

/* The last steps, before store_close(). Accepts NULL. */
void store_end_upkeep(struct store *store);

#endif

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

#include "store/lost_blocks.h"
#include "store/prune.h"
#include "store/store.h"

/* Takes over the rules. They take effect with the next store_upkeep(). */
void store_set_rules(struct store *store, struct store_rules *rules);

/* The store reads no clock. This tells it the time while no samples come, for `pack_after`. */
void store_set_time(struct store *store, int64_t now);

/* What a step of upkeep has changed, which the catalog must learn. Start from {0}. */
struct store_news {
    struct erasure erasures[64]; /* By pruning. */
    size_t erasure_count;

    char **losing_models; /* A pass has ended, and has taken samples that these needed. */
    size_t losing_count;

    struct lost_block lost_block; /* Its number is 0 if there is none. */
    struct erasure loss;          /* What that took from its channel. That is 0 if not known. */

    char *set_aside;  /* The folder that the database has gone to, with all its samples; or NULL. */
    bool was_rescued; /* Its files had been removed, and have been written again. */
};

bool store_news_is_empty(const struct store_news *news);
void store_news_free(struct store_news *news); /* Leaves it empty. */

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

/* The last steps, for store_close(). */
void store_end_upkeep(struct store *store);

#endif

/* The loop's side of keeping the store within its limits and in health. It starts the writer, hands
 * it the rules for pruning, takes in what it has done, and removes the samples that are older than
 * their channel's `keep`. */
#ifndef SAMPLES_HOUSEKEEPING_H
#define SAMPLES_HOUSEKEEPING_H

#include "samples/salvage.h"
#include "samples/samples.h"

/* Start from {0}. It must not move. */
struct housekeeping {
    /* For others to read. The counts are of samples, since the start. */
    const struct store *store; /* For its size. */
    int64_t pruned, expired;
    struct salvage salvage;
    int64_t rescues;               /* Times that the database was removed, and was written again. */
    struct name_map losing_models; /* Pruning has taken their rows since the last reload. */
    struct lost_block lost_blocks[LOST_BLOCKS_KEPT]; /* The last, oldest first... */
    size_t lost_block_count, new_lost_blocks;        /* ...and how many of them since the start. */

    struct samples *samples;
    struct error failure; /* The last that was logged. */
    uv_timer_t expiry_timer, packing_timer;
    size_t next_channel; /* To look at for expiry. */
    bool is_expiring;
};

/* Gives the store to a writer, which becomes samples->writer, and starts the samples. */
int housekeeping_start(struct housekeeping *housekeeping, struct samples *samples,
                       struct store *store, struct error *err);

/* On any thread: the store's rules under these settings, or NULL. */
struct store_rules *housekeeping_rules(const struct settings *settings, struct error *err);
/* After samples->settings has changed. Takes over their rules. */
void housekeeping_reconfigure(struct housekeeping *housekeeping, struct store_rules *rules);
void housekeeping_free(struct housekeeping *housekeeping); /* After the loop has ended. */

#endif

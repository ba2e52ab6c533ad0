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

    struct samples *samples;
    struct error failure; /* The last that was logged. */
    uv_timer_t expiry_timer;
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

#endif

/* How much each channel and each model gives up in a pass of pruning, which prune.h explains.
 * Private to the store. */
#ifndef STORE_QUOTAS_H
#define STORE_QUOTAS_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "base/error.h"

/* Samples of one channel: the loose ones, or those that one model needs. */
struct share {
    int64_t samples;
    int64_t quota; /* The result: how many of the oldest to give up. */
};

struct holding {
    int64_t id;
    char *name;
    int64_t samples;
    double bytes; /* For each sample. */
    struct share loose;
    size_t first_claim, claim_count;
    bool is_gone; /* Since the pass began. */
};

struct claim {
    size_t model, holding;
    struct share needed;
};

/* Each holding's claims lie together. */
struct inventory {
    struct holding *holdings;
    struct claim *claims;
    size_t holding_count, claim_count, model_count;
};

/* Sets the quotas that free this part, from 0 to 1, of all the bytes. */
int quotas_set(struct inventory *inventory, double part, struct error *err);

#endif

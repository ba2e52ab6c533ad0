/* The steps of removing samples, for `erase` and for pruning. Private to the store. */
#ifndef STORE_ERASE_H
#define STORE_ERASE_H

#include <stdbool.h>
#include <stdint.h>

#include "store/catalog.h"
#include "store/database.h"

/* A look at a channel's oldest settled samples with from <= time <= to. */
struct walk {
    int64_t channel, from, to;
    int64_t most; /* Samples. */

    int64_t count, last; /* Results: how many were passed, and the time of the last. */
    bool has_more;
};

/* Stops early when it has used up *budget, in bytes, but not before the first sample. */
int erase_walk(struct database *db, struct walk *walk, int64_t *budget, struct error *err);

/* Removes the samples with from <= time <= to, and adds them to the erasure's count. */
int erase_range(struct database *db, struct erasure *erasure, int64_t from, int64_t to,
                struct error *err);

/* Fills in the erasure's `first` and `newest`. A channel with nothing left loses its row. */
int erase_find_ends(struct database *db, struct erasure *erasure, struct error *err);

#endif

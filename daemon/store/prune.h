/* Chooses and removes samples to keep the store within `max_size`. A pass takes many short steps,
 * so that commits go on beside it. It reads no clock. Private to the store. */
#ifndef STORE_PRUNE_H
#define STORE_PRUNE_H

#include <stdint.h>

#include "store/handles.h"

struct pruning;

/* A pass that is to remove this part, from 0 to 1, of all settled samples. Release it with
 * pruning_free(), and before the store's rules. NULL on failure. */
struct pruning *pruning_start(struct store *store, double part, struct error *err);
void pruning_free(struct pruning *pruning); /* Accepts NULL. */

/* In a transaction. Adds what it removes to the news. Returns 1 if there is more to do, 0 or -1. */
int pruning_step(struct pruning *pruning, struct store_news *news, struct error *err);

int64_t pruning_removed(const struct pruning *pruning);

#endif

/* Moves samples from `arrival` to `settled`; append.c says why there are two. Private to the store.
 */
#ifndef STORE_SETTLE_H
#define STORE_SETTLE_H

#include <stdbool.h>
#include <stdint.h>

#include "store/handles.h"

/* Returns 1 if `arrival` is full, or 0, or -1. */
int settle_is_due(struct store *store, struct error *err);

/* In a transaction. Moves as many as the log has room for, and as the database has: `room` bytes.
 */
int settle(struct store *store, int64_t room, struct error *err);

#endif

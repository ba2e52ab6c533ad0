/* Packing: the two ways by which samples reach blocks after their commit. Private to the store.
 * Both take many short steps of the upkeep, each a transaction.
 *
 * Flushing empties a group's segments. Channel by channel, it merges what they hold into blocks and
 * raises the channel's `flushed`; then it deletes them. It can be cut short and begun again at any
 * point, since a sample in a segment hides its own copy in a block.
 *
 * Ageing packs plain rows once they have been stored for `pack_after`. A row does not know when it
 * was stored, so the table `age` notes, eight times in that duration, up to which sample each
 * channel had settled by then. */
#ifndef STORE_PACKING_H
#define STORE_PACKING_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "base/error.h"

struct store;

void packing_configure(struct store *store, int64_t pack_after);

/* Brings `age` and the view `samples` into line with the setting. */
int packing_review(struct store *store, struct error *err);

/* How full the fullest group is, where 1 is due. It is at least that while a flush is under way. */
double packing_flush_pressure(const struct store *store);
int packing_flush(struct store *store, struct error *err);
int packing_end_flush_step(struct store *store, struct error *err); /* After its commit. */

/* A bank of `arrival` that has had rows since this time should settle, so that they get packed. */
int64_t packing_settles_since(const struct store *store);

/* Returns 1 if some plain rows are old enough, or 0, or -1. */
int packing_has_aged(struct store *store, struct error *err);
int packing_pack_aged(struct store *store, struct error *err);

#endif

/* Passes versions from the thread that makes them to the one that predicts. Neither ever waits, and
 * only the first frees anything.
 *
 * It is a triple buffer: each side owns one slot, and swaps that for the one in the middle. */
#ifndef FOLLOW_HANDOVER_H
#define FOLLOW_HANDOVER_H

#include <stdatomic.h>

#include "follow/version.h"

struct handover {
    struct version *slots[3];
    unsigned giver, taker;
    atomic_uint middle; /* A slot, with a flag while the taker has not seen it. */
};

void handover_init(struct handover *handover);
void handover_clear(struct handover *handover); /* When both sides are done. */

/* Takes over `version`. */
void handover_give(struct handover *handover, struct version *version);

/* The newest version, valid until the next call; or NULL before the first. */
struct version *handover_take(struct handover *handover);

#endif

#include "follow/handover.h"

_Static_assert(ATOMIC_INT_LOCK_FREE == 2, "a prediction must take no lock");

#define UNSEEN 4U

void handover_init(struct handover *handover)
{
    *handover = (struct handover){.giver = 0, .middle = 1, .taker = 2};
}

void handover_clear(struct handover *handover)
{
    for (size_t i = 0; i < sizeof handover->slots / sizeof handover->slots[0]; i++)
        version_free(handover->slots[i]);
}

void handover_give(struct handover *handover, struct version *version)
{
    handover->slots[handover->giver] = version;
    handover->giver = atomic_exchange(&handover->middle, handover->giver | UNSEEN) & ~UNSEEN;
    version_free(handover->slots[handover->giver]);
    handover->slots[handover->giver] = NULL;
}

struct version *handover_take(struct handover *handover)
{
    if (atomic_load(&handover->middle) & UNSEEN)
        handover->taker = atomic_exchange(&handover->middle, handover->taker) & ~UNSEEN;
    return handover->slots[handover->taker];
}

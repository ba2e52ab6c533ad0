/* One model's peers, and how they rank. It is immutable, and is shared by counting references, so
 * that a prediction or an evaluation on another thread keeps the peers that it began with. */
#ifndef MODELS_FLEET_H
#define MODELS_FLEET_H

#include "fleet/peer_model.h"
#include "fleet/ranking.h"
#include "models/version.h"

struct peer {
    char name[PEER_NAME_SIZE];
    int64_t offered_at; /* When this file came. */
    bool is_from_broker;
    uint32_t checksum; /* CRC-32 of the file. */
    size_t size;
    struct model_version *version; /* NULL if the file no longer suits the configuration... */
    char misfit[256];              /* ...and this says why. */
};

struct fleet {
    atomic_size_t references;
    /* In the order of their names. */
    struct peer peers[MOST_PEERS];
    size_t count;
    struct ranking ranking;
    struct model_version *stand_in; /* Of the ranking's, as version 0. NULL without a committee. */
    int64_t work;                   /* Of asking the committee, as peer_model_work() counts. */
};

/* Each accepts NULL, which is a fleet with no peers. */

/* A first reference to one with the same peers and no ranking yet, or NULL. */
struct fleet *fleet_copy(const struct fleet *fleet, struct error *err);
struct fleet *fleet_retain(struct fleet *fleet);
void fleet_release(struct fleet *fleet);

const struct peer *fleet_find(const struct fleet *fleet, const char *name);
int64_t fleet_bytes(const struct fleet *fleet); /* Of its files. */

/* The committee, or NULL if there is none or it has other labels than this version, which may be
 * outdated. */
const struct committee *fleet_committee(const struct fleet *fleet,
                                        const struct model_version *version);

/* Only before it is shared. */
void fleet_put(struct fleet *fleet, const struct peer *peer); /* Takes over its version. */
void fleet_remove(struct fleet *fleet, const struct peer *peer);

#endif

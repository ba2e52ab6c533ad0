/* Makes a model's next fleet from the one before: it checks the files that have been offered, makes
 * room for them, and ranks the peers anew. It needs nothing of the loop's, so any thread may do it.
 */
#ifndef MODELS_FLEET_UPDATE_H
#define MODELS_FLEET_UPDATE_H

#include "models/registry.h"
#include "store/store.h"

/* An offer or, without a file, a withdrawal. Set the fields before `refusal`. */
struct peer_change {
    char peer[PEER_NAME_SIZE];
    void *file; /* It is freed with the change. */
    size_t size;
    bool is_from_broker;
    /* On the loop, once the change is on the disk and in the registry, or has failed. */
    void (*done)(const struct peer_change *change, const char *model, const struct error *failure);
    void *context;

    struct error refusal;
    bool has_effect;                /* The same file again has none. */
    char displaced[PEER_NAME_SIZE]; /* The peer that made room for it, or empty. */
    STAILQ_ENTRY(peer_change) link;
};

STAILQ_HEAD(peer_changes, peer_change);

/* Calls each one's `done`, with its own refusal or else `failure`, and frees it. */
void peer_changes_end(struct peer_changes *changes, const char *model, const struct error *failure);

/* Start from {0}. It must not move. */
struct fleet_update {
    char model[NAME_SIZE];
    struct peer_rules rules;
    double coverage;
    bool corrects, takes_broker_peers;
    int64_t now, offered_at;
    int64_t room;               /* For this model's files. */
    struct name_map configured; /* All models, if there are changes. */

    struct fleet *before;
    bool reads_store; /* In place of `before`, whose files were checked against other rules. */
    struct peer_changes changes;
    struct fleet *after;
};

/* On the loop. It takes over the changes, even on failure. Release it with fleet_update_free(). */
int fleet_update_init(struct fleet_update *update, const struct registry *registry,
                      const struct model *model, struct peer_changes *changes, struct error *err);
void fleet_update_free(struct fleet_update *update); /* End its changes first. */

/* Sets `after`, and each change's outcome. A change that is refused is no failure. */
int fleet_update_run(struct fleet_update *update, struct store_reader *reader, struct error *err);

/* The bytes that fleet_update_store() will write, or -1 if it has nothing to do. */
int64_t fleet_update_bytes(const struct fleet_update *update);
/* Makes the store agree with `after`. The peers of models that are no longer configured go too. */
int fleet_update_store(struct fleet_update *update, struct store *store, struct error *err);

#endif

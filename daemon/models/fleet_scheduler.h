/* Decides when each model's fleet is updated: for an offer or a withdrawal, and as labels come. One
 * update runs at a time, on libuv's pool. It is then stored by the writer, and only after that
 * reaches the registry. For the loop's thread. */
#ifndef MODELS_FLEET_SCHEDULER_H
#define MODELS_FLEET_SCHEDULER_H

#include "models/fleet_update.h"
#include "samples/samples.h"

/* Start from {0}. It must not move. */
struct fleet_scheduler {
    struct registry *registry;
    struct samples *samples;
    struct registry_listener model_listener;
    struct samples_listener samples_listener;
    uv_timer_t timer;
    bool is_updating;
    int64_t rests_until; /* Monotonic. Only the operator's changes and reloads come earlier. */
    size_t turn;         /* The model to look at first. */
    bool has_complained; /* Of a failure, with no success since. */

    struct fleet_state {
        struct peer_changes changes; /* That wait. */
        bool reads_store, is_urgent, is_stale;
        uint64_t configuration; /* The registry's, when the rules for its peers last changed. */
        int64_t label_revision; /* When its last update began... */
        int64_t updated_at;     /* ...and that time, by the monotonic clock. */
    } states[MODEL_SLOTS];
};

/* Before the registry has any model. */
void fleet_scheduler_start(struct fleet_scheduler *scheduler, struct registry *registry,
                           struct samples *samples);
/* After the first configuration, before the writer starts: gives the models their stored peers, so
 * that the first prediction has them. A failure is logged, and it is tried again later. */
void fleet_scheduler_load(struct fleet_scheduler *scheduler, struct store *store);
/* Fails the changes that wait. Accepts one that was never started. */
void fleet_scheduler_stop(struct fleet_scheduler *scheduler);

/* Copies the change, and takes over its file. Either fails, or sees to it that `done` is called
 * later. `peer` is its name. A change from the broker ends, with no effect, an earlier one for the
 * same peer that still waits. */
int fleet_scheduler_submit(struct fleet_scheduler *scheduler, const struct model *model,
                           const char *peer, const struct peer_change *change, struct error *err);

#endif

/* The operations of the main socket. Each has a file in this folder, and a row in the table. */
#ifndef OPS_OPERATIONS_H
#define OPS_OPERATIONS_H

#include "models/fleet_scheduler.h"
#include "models/rounds.h"
#include "publish/events.h"
#include "publish/snapshot_builder.h"
#include "rpc/server.h"

/* The parts of the daemon that operations work with: each request's `context`. */
struct services {
    const struct registry *registry;
    struct samples *samples;
    const struct housekeeping *housekeeping;
    const struct deployer *deployer;
    struct rounds *rounds;
    struct monitor_scheduler *monitors;
    struct fleet_scheduler *fleets;
    struct sources *sources;
    struct events *events;
    struct snapshot_builder *snapshots;
    struct latency *predict_latency; /* For any thread. */

    /* Reads the configuration again, and ends the request. */
    void (*reload)(void *context, struct request *request);
    void *reload_context;
};

/* One that serves all the operations. */
struct dispatcher operations_dispatcher(uv_loop_t *loop, struct services *services);

/* The model that the request names, or NULL with ERROR_UNKNOWN_MODEL. */
const struct model *request_model(const struct request *request, struct error *err);
/* The same, and NULL with ERROR_NOT_TRAINED if it has no version. */
const struct model *request_trained_model(const struct request *request, struct error *err);

/* The `predict` operation, for a monitor that has a version. */
int predict_monitor(struct request *request, const struct model *model, bool is_live, int64_t time,
                    struct error *err);

extern const struct operation predict_operation, write_operation, status_operation,
    channels_operation, train_operation, get_model_operation, subscribe_operation, reload_operation,
    history_operation, rollback_operation, pause_operation, resume_operation, adopt_operation,
    erase_operation, mark_operation, unmark_operation, marks_operation, alarms_operation,
    ack_operation, rebaseline_operation, read_operation, offer_operation, withdraw_operation,
    waveforms_operation, capture_operation;

#endif

/* Copies the daemon's state into a struct status. For the loop's thread.
 *
 * Describing a model includes a prediction, and there may be hundreds. So the work is spread over
 * turns of the loop, with at most about LOOP_TURN, or one model, in each. Jobs take turns in the
 * order in which they came, and one begins again if a reload overtakes it. */
#ifndef PUBLISH_SNAPSHOT_BUILDER_H
#define PUBLISH_SNAPSHOT_BUILDER_H

#include "models/rounds.h"
#include "publish/status.h"
#include "samples/housekeeping.h"
#include "samples/recorder.h"
#include "sources/sources.h"

/* It is borrowed, with `model`, until `done`. */
struct status_job {
    const char *model; /* The only one to describe, or NULL. */

    /* Fills in status->page, with this page of channels. All models are then described, and `model`
     * only says whose page it is. */
    bool is_for_page;
    size_t page;
    struct page_range range;
    bool may_end_at_once; /* Lets `done` be called before snapshot_builder_add() returns. */

    /* Gets either a status, which it owns, or a failure. It may add a job. */
    void (*done)(struct status_job *job, struct status *status, const struct error *failure);
    void *context;
    STAILQ_ENTRY(status_job) link;
};

/* Start from {0}, and set the first eight. It must not move, and its handle is left to whoever ends
 * the loop. */
struct snapshot_builder {
    struct registry *registry;
    struct samples *samples;
    const struct housekeeping *housekeeping;
    const struct recorder *recorder;
    const struct rounds *rounds;
    const struct sources *sources;
    const struct latency *predict_latency;
    const struct error *reload_failure; /* Of the last one. */

    uv_idle_t idle; /* Runs while there are jobs. */
    bool stopping;
    STAILQ_HEAD(, status_job) jobs;

    /* Of the first job, once it has begun. */
    struct status *status;
    uint64_t configurations;      /* The registry's, at that time. */
    size_t next_model, end_model; /* Those of registry->models that are left. */

    struct journals journals;
};

/* Before the registry has any model. */
void snapshot_builder_start(struct snapshot_builder *builder);

/* Fails the jobs that wait, and refuses any more. Accepts one that was never started. */
void snapshot_builder_stop(struct snapshot_builder *builder);

/* Either fails, as for an unknown model, or sees to it that `done` is called. */
int snapshot_builder_add(struct snapshot_builder *builder, struct status_job *job,
                         struct error *err);

#endif

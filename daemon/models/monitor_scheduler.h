/* Decides when each monitor's rows are scored, and which of them a round may learn. For the loop's
 * thread.
 *
 * A row is scored once its step has ended and each channel has been heard from since: in the commit
 * that brings the last of them, or else by a timer. A channel that stays silent is waited for only
 * a few seconds. Rows of an import wait for its end. Rounds wait for the scoring. */
#ifndef MODELS_MONITOR_SCHEDULER_H
#define MODELS_MONITOR_SCHEDULER_H

#include "models/monitors.h"
#include "samples/recorder.h"

/* Start from {0}. It must not move. */
struct monitor_scheduler {
    struct registry *registry;
    struct monitors *monitors;
    struct recorder *recorder;
    struct samples *samples;
    struct registry_listener model_listener;
    struct samples_listener samples_listener;
    uv_timer_t timer;
    size_t own_jobs;                       /* With the writer, apart from any batch. */
    int64_t importing_from, imported_from; /* The earliest time in this import, and in the last. */
    int64_t not_before;                    /* After a failure. */

    struct monitor_plan {
        /* With its patterns matched against the catalog. NULL if it has none, or for `refusal`. */
        struct feature_spec *spec;
        struct error *refusal;
        size_t matched_count; /* The catalog's, at that time... */
        int64_t matched_id;   /* ...and the id of its last channel. */

        int64_t allowed;                /* Rows up to here wait for no channel any more. */
        int64_t awaited, awaited_since; /* The same for this time, a little later. */
        int64_t planned;                /* The last job's `until`. */
        struct span written;            /* Since that job. */
        bool is_rewritten;
        bool is_held; /* By an import of rows that it has to score. */
        bool needs_job;
        uint64_t backlogs, cleared; /* They differ while rows wait that a round might learn. */
        bool is_failing;
    } plans[MODEL_SLOTS];
};

/* Before the registry has any model, and after rounds_start(), so that it hears of changes first.
 */
void monitor_scheduler_start(struct monitor_scheduler *scheduler, struct registry *registry,
                             struct monitors *monitors, struct recorder *recorder);
void monitor_scheduler_free(struct monitor_scheduler *scheduler); /* After the loop has ended. */

/* The spec that a round would have now. If the patterns match too much, it is the serving version's
 * or the configuration's, and *refusal says why. Otherwise that is NULL. `refusal` may be NULL. */
const struct feature_spec *monitor_scheduler_spec(const struct monitor_scheduler *scheduler,
                                                  const struct model *model,
                                                  const struct error **refusal);

/* What a monitor's schedule goes by. */
struct schedule_data monitor_scheduler_survey(const struct monitor_scheduler *scheduler,
                                              const struct model *model);

/* Whether a round has to wait. MODEL_SCORED is announced when it need wait no more. */
bool monitor_scheduler_is_behind(const struct monitor_scheduler *scheduler,
                                 const struct model *model);
/* The newest time that a round may learn. */
int64_t monitor_scheduler_learns_until(const struct monitor_scheduler *scheduler,
                                       const struct model *model);
/* Whether the import that has just ended may have brought rows that it can learn. */
bool monitor_scheduler_learns_import(const struct monitor_scheduler *scheduler,
                                     const struct model *model);

/* How long a row may wait for a silent channel, after its step has ended. */
int64_t monitor_scheduler_patience(const struct monitor_scheduler *scheduler);

/* If it returns 0, `done` is called later, once the registry has announced the change. */
int monitor_scheduler_rebaseline(struct monitor_scheduler *scheduler, const struct model *model,
                                 int64_t since, intake_done done, void *context, struct error *err);

#endif

/* Decides when each model's labels are evaluated, and rolls back a version that they speak against.
 * A label is evaluated once its step has ended: in the commit that brings it, or else by a timer.
 */
#ifndef MODELS_EVAL_SCHEDULER_H
#define MODELS_EVAL_SCHEDULER_H

#include "models/deployer.h"

/* Start from {0}. It must not move. */
struct eval_scheduler {
    const struct deployer *deployer;
    struct registry_listener model_listener;
    struct samples_listener samples_listener;
    uv_timer_t timer;
    size_t own_jobs; /* With the writer, apart from any batch. */

    struct eval_state {
        int64_t evaluated;           /* The last step whose labels have been. */
        struct eval_changes changes; /* Since. */
        int64_t planned_at;
        bool has_new_samples; /* Of any of its channels. They bring a check, with or without labels.
                               */
        bool missed; /* Its last job failed with its commit, so the next write brings another. */
        int64_t unsaved_withdrawal; /* That such a job had. */
        bool rolling_back;
    } states[MODEL_SLOTS];
};

/* Before the registry has any model. */
void eval_scheduler_start(struct eval_scheduler *scheduler, const struct deployer *deployer);

#endif

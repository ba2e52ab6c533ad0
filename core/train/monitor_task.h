/* What a monitor's round is given. */
#ifndef TRAIN_MONITOR_TASK_H
#define TRAIN_MONITOR_TASK_H

#include "features/retention.h"
#include "model/model_bundle.h"
#include "model/monitor_config.h"
#include "train/training_set.h"

struct monitor_task {
    const struct monitor_config *config;
    uint64_t seed;
    const struct feature_spec *spec; /* With the patterns matched. */
    const struct window_size *window;
    const struct sample_source *source; /* Read only before the trainer is first called. */

    /* It learns no later row. With an incumbent, that must have scored all up to here. */
    int64_t until;
    int64_t since; /* Nor any earlier one. It is set by `rebaseline`, and else INT64_MIN. */
    /* Every alarm from its run-up to its end, in any order. Unless they are marked as normal, their
     * rows are not learned. */
    const struct span *alarms;
    size_t alarm_count;
    size_t least_rows;

    const struct model_bundle *incumbent; /* Or NULL. It need not be a monitor. */
    struct trainer trainer;
};

#endif

/* One round of a monitor: from the quiet rows of its window to the next version.
 *
 * There are no labels by which a gate could judge it, so every sound version is promoted. Each is
 * fitted afresh. Only the anchor is handed on (train/monitor_anchor.h). */
#ifndef TRAIN_MONITOR_ROUND_H
#define TRAIN_MONITOR_ROUND_H

#include "features/retention.h"
#include "model/model_bundle.h"
#include "model/monitor_config.h"
#include "train/round_report.h"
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

/* Fills in the report's window. With `least_rows`, it also fills in the verdict and the round's
 * figures, and sets *model to one that the caller releases with tanhd_model_free(). With fewer,
 * *model is NULL. It may never call the trainer. The same task on the same back end gives the same
 * model. */
int monitor_round_run(const struct monitor_task *task, struct tanhd_model **model,
                      struct round_report *report, struct error *err);

#endif

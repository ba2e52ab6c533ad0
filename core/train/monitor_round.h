/* One round of a monitor: from the quiet rows of its window to the next version.
 *
 * There are no labels by which a gate could judge it, so every sound version is promoted. Each is
 * fitted afresh. Only the anchor is handed on (train/monitor_anchor.h). */
#ifndef TRAIN_MONITOR_ROUND_H
#define TRAIN_MONITOR_ROUND_H

#include "train/monitor_task.h"
#include "train/round_report.h"

/* Fills in the report's window. With `least_rows`, it also fills in the verdict and the round's
 * figures, and sets *model to one that the caller releases with tanhd_model_free(). With fewer,
 * *model is NULL. It may never call the trainer. The same task on the same back end gives the same
 * model. */
int monitor_round_run(const struct monitor_task *task, struct tanhd_model **model,
                      struct round_report *report, struct error *err);

#endif

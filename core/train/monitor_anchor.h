/* Keeps slow wear from being learned as normal.
 *
 * Each version follows its window, so a machine that wears slowly never surprises one. The *anchor*
 * is a sample of the first version's rows, which all later ones hand on. If a version mispredicts
 * those rows, then it has moved with the machine, and that *drift* is added to its live residuals.
 */
#ifndef TRAIN_MONITOR_ANCHOR_H
#define TRAIN_MONITOR_ANCHOR_H

#include "train/monitor_rows.h"

/* Gives a monitor that has been fitted to these rows its anchor and its channels' drifts. */
int monitor_anchor_set(struct monitor *monitor, const struct monitor_rows *rows,
                       const struct monitor_task *task, struct error *err);

#endif

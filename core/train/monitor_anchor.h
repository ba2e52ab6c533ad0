/* Keeps slow wear from being learned as normal. The *anchor* is a sample of the first version's
 * rows, which all later ones hand on, and fit their anchored view to (model/monitor.h). */
#ifndef TRAIN_MONITOR_ANCHOR_H
#define TRAIN_MONITOR_ANCHOR_H

#include "train/monitor_rows.h"

/* Gives a monitor its anchor, once the window's rows have been prepared with it. Fills in `count`
 * and `now` of *anchored with those rows, for the caller to release, also after a failure. */
int monitor_anchor_set(struct monitor *monitor, const struct monitor_rows *rows,
                       const struct monitor_task *task, struct monitor_rows *anchored,
                       struct error *err);

/* Once the views have been fitted, adds rows of new conditions, for the next version to learn. */
int monitor_anchor_extend(struct monitor *monitor, const struct monitor_rows *rows,
                          const struct monitor_task *task, struct error *err);

#endif

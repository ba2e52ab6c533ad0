/* Fits a monitor's channels one by one: their maps, their networks and their limits. */
#ifndef TRAIN_MONITOR_FIT_H
#define TRAIN_MONITOR_FIT_H

#include "train/monitor_rows.h"

/* Both the window's rows and the anchor's have been prepared with this monitor, and `graph` is that
 * of its networks. */
int monitor_fit(struct monitor *monitor, const struct monitor_rows *rows,
                const struct monitor_rows *anchor, const struct tanhd_graph *graph,
                const struct monitor_task *task, struct error *err);

#endif

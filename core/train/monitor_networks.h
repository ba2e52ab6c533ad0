/* Gives a network to each of a monitor's views that is clearly better with one. */
#ifndef TRAIN_MONITOR_NETWORKS_H
#define TRAIN_MONITOR_NETWORKS_H

#include "train/monitor_view.h"

#define MONITOR_STEPS 1500 /* Of each network. */

/* The views are of one monitor, and have their maps. One that gets a network gets its residuals
 * too, and the monitor its parameters. */
int monitor_networks_fit(const struct view_fit *const *views, size_t count,
                         const struct tanhd_graph *graph, const struct monitor_task *task,
                         struct error *err);

#endif

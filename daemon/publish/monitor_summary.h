/* What `status` and MQTT both say of a monitor. */
#ifndef PUBLISH_MONITOR_SUMMARY_H
#define PUBLISH_MONITOR_SUMMARY_H

#include "models/registry.h"
#include "protocol/json_writer.h"

#define SUMMARY_CHANNELS 5 /* The worst so many are named. */

/* Rows are scored only as samples come, so a monitor's state would stand for ever once they stop.
 * From this wall time on it is *silent*: its state is of the past. INT64_MAX while it learns. */
int64_t monitor_silent_from(const struct model *model, const struct settings *settings);

/* Adds "learning", "silent", "state", "time", "score", "channels", "missing", "alarm" and
 * "acknowledged" to an open object. */
void monitor_summary_write(struct json_writer *writer, const struct monitor_status *monitor,
                           bool is_silent);

#endif

/* Monitors' scores and alarms in words, from the JSON of replies and events. */
#ifndef COMMANDS_MONITOR_REPORT_H
#define COMMANDS_MONITOR_REPORT_H

#include <jansson.h>

#include "base/names.h"

#define MONITOR_REPORT_SIZE (2 * NAME_SIZE + 128)

/* Each returns `text`. The first writes "flow was 3.1, where 2.4 was expected". The second names
 * the first few of a row's missing channels, or writes "". */
const char *monitor_report_channel(const json_t *channel, char text[MONITOR_REPORT_SIZE]);
const char *monitor_report_missing(const json_t *row, char text[MONITOR_REPORT_SIZE]);

/* Prints what is wrong, and how to acknowledge that. */
void monitor_report_open_alarm(const json_t *alarm);

#endif

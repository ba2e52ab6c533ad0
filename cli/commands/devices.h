/* What `bench` and `doctor` say of the two devices: how long a whole round takes on each, and which
 * serves this board better. */
#ifndef COMMANDS_DEVICES_H
#define COMMANDS_DEVICES_H

#include "commands/command.h"

/* Times the devices that are wanted, and prints a table unless the output is JSON. Adds "rounds"
 * and "advice" to the report. The process must not have used the GPU. */
void devices_compare(const struct ctl *ctl, bool wants_gpu, bool wants_cpu, json_t *report);

#endif

/* What [modbus] sections write to their devices: predictions of the present, as `predict` would
 * give them, monitors' scores and alarms, and whether those are valid. For the loop's thread. */
#ifndef PUBLISH_MODBUS_OUTPUTS_H
#define PUBLISH_MODBUS_OUTPUTS_H

#include "models/prediction.h"
#include "sources/modbus.h"

struct modbus_outputs {
    const struct registry *registry;
    struct samples *samples;
};

/* The handler to give to the sources. `outputs` must outlast the loop. */
struct modbus_handler modbus_outputs_handler(struct modbus_outputs *outputs);

#endif

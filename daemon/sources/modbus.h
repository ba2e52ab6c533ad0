/* The driver of [modbus NAME], as the part that knows the models sees it. For the loop's thread. */
#ifndef SOURCES_MODBUS_H
#define SOURCES_MODBUS_H

#include "modbus/device.h"

struct modbus_handler {
    /* Puts the present value of each of the device's writes in `values`, or NaN if it has none, and
     * calls `done`, now or later. It leaves out the heartbeat. `device` is borrowed for the call.
     */
    void (*evaluate)(void *context, const struct modbus_settings *device, double *values,
                     void (*done)(void *argument), void *argument);
    void *context;
};

#endif

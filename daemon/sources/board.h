/* Finds a board's own sensors, and names them alike on every JetPack. */
#ifndef SOURCES_BOARD_H
#define SOURCES_BOARD_H

#include "sources/sensor.h"

/* In the order of the choices of `read`. */
enum board_group {
    BOARD_THERMAL = 1 << 0,
    BOARD_POWER = 1 << 1,
    BOARD_LOAD = 1 << 2,
    BOARD_FAN = 1 << 3,
};

/* Visits the sensors of those groups, under the sys and proc folders in `root`. Each is borrowed
 * for the call. It reads their names but never their values, which might block. */
void board_find_sensors(const char *root, unsigned groups,
                        void (*visit)(void *context, const struct sensor *sensor), void *context);

#endif

/* What a [modbus] section asks of one device. Durations are nanoseconds. */
#ifndef MODBUS_DEVICE_H
#define MODBUS_DEVICE_H

#include "modbus/registers.h"
#include "modbus/url.h"

struct modbus_read {
    const char *channel;
    struct register_place place;
};

enum modbus_quantity {
    MODBUS_VALUE, /* These three are of a model's target. */
    MODBUS_LOW,
    MODBUS_HIGH,
    MODBUS_SCORE, /* These two are of a monitor. */
    MODBUS_ALARM,
    MODBUS_VALID, /* Of either. */
    MODBUS_HEARTBEAT,
};

struct modbus_write {
    const char *name; /* As the user wrote it: "nox.NOX". */
    struct register_place place;
    double factor;
    enum modbus_quantity quantity;
    size_t model, target; /* Indexes among the settings' models, and that model's targets. */
};

struct modbus_settings {
    const char *name;
    const char *signature; /* The same only for the same settings. */
    struct modbus_url url;
    uint32_t unit;
    int64_t every, timeout, pause;
    uint32_t max_gap; /* Addresses that nobody asked for, which one request may read across. */

    struct modbus_read *reads; /* By table, address and width. */
    size_t read_count;
    struct modbus_write *writes; /* In the user's order. No two overlap. */
    size_t write_count;
};

#endif

/* The thread of one [modbus] section. In each cycle it reads the device, and posts the readings to
 * the loop. If the section writes, it then waits for the loop's values, and writes those. */
#ifndef SOURCES_MODBUS_POLLER_H
#define SOURCES_MODBUS_POLLER_H

#include "loop/mailbox.h"
#include "modbus/device.h"

#define MODBUS_TROUBLE_SIZE 640

enum modbus_trouble {
    MODBUS_TROUBLE_READ,  /* Some reads are refused. */
    MODBUS_TROUBLE_WRITE, /* Some writes are. */
    MODBUS_TROUBLE_RANGE, /* A value does not fit its type. */
    MODBUS_TROUBLE_PACE,  /* Cycles take longer than `every`. */
    MODBUS_TROUBLES
};

/* What a cycle has read, and how the device stands. A text is empty if all is well. */
struct modbus_report {
    struct mailbox_message header;
    char failure[MODBUS_TROUBLE_SIZE]; /* Why nothing works. */
    char troubles[MODBUS_TROUBLES][MODBUS_TROUBLE_SIZE];
    bool wants_values; /* Answer it with modbus_poller_answer(). */
    int64_t time;
    double readings[]; /* For each of the section's reads. One that is not finite is a gap. */
};

struct modbus_poller;

/* All the rest is for the loop's thread. */

/* Copies what it needs of `device`. Returns a first reference, or NULL. The thread ends once the
 * mailbox is closed, after it has turned the validity bits off. */
struct modbus_poller *modbus_poller_start(struct mailbox *mailbox,
                                          const struct modbus_settings *device, struct error *err);
void modbus_poller_stop(struct modbus_poller *poller); /* Releases that one. Accepts NULL. */

/* Gives room for the value of each write. Fill it in, and then call modbus_poller_answer(), even if
 * the poller has been stopped by then. */
double *modbus_poller_values(struct modbus_poller *poller);
void modbus_poller_answer(void *poller);

/* Gives stopped pollers some seconds to turn their validity bits off, before the process ends. */
void modbus_pollers_await_writes(void);

#endif

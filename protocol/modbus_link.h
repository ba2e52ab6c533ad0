/* A blocking Modbus client, over TCP or a serial port, through libmodbus. It connects when a
 * request needs that, and again after a failure. Use a link from one thread at a time. */
#ifndef PROTOCOL_MODBUS_LINK_H
#define PROTOCOL_MODBUS_LINK_H

#include <stdint.h>

#include "modbus/registers.h"
#include "modbus/url.h"

/* The most that one request may read. */
#define MODBUS_MOST_REGISTERS 125
#define MODBUS_MOST_BITS 2000

enum modbus_outcome {
    MODBUS_DONE,
    MODBUS_BAD_RANGE, /* The unit refuses these addresses, and may accept a part of them. */
    MODBUS_REFUSED,   /* It refuses for another reason. */
    MODBUS_SILENT,    /* It cannot be reached, does not answer, or answers with garbage. */
};

/* Whom a request is for. Durations are nanoseconds. */
struct modbus_peer {
    struct modbus_url url;
    uint32_t unit;
    int64_t timeout;
};

struct modbus_link;

/* Does no I/O. Returns a link that the caller releases with modbus_link_close(), or NULL. */
struct modbus_link *modbus_link_create(struct error *err);
void modbus_link_close(struct modbus_link *link); /* Accepts NULL. */

/* Unless they return MODBUS_DONE, these two say in *err what is wrong and what to check. */

enum modbus_outcome modbus_link_read(struct modbus_link *link, const struct modbus_peer *peer,
                                     enum register_table table, uint32_t address, uint32_t count,
                                     uint16_t *words, struct error *err);

/* Writes what register_encode() has made, in one request that touches nothing but the place. */
enum modbus_outcome modbus_link_write(struct modbus_link *link, const struct modbus_peer *peer,
                                      const struct register_place *place, const uint16_t *words,
                                      struct error *err);

/* A request takes a serial port's flock(). This gives it up until the next one, so that `tanhctl
 * probe` can use a port that the daemon polls. */
void modbus_link_yield(struct modbus_link *link);

#endif

/* A blocking Modbus client, over TCP or a serial port, through libmodbus. It connects when a
 * request needs that, and again after a failure. Use a link from one thread at a time.
 *
 * A reply on a serial line does not say which request it answers. One that comes after its timeout
 * could pass for the reply to the next read, and every reading after it would be off by one. So a
 * unit that has failed to answer is out of step, until it has answered a read and has then been
 * silent for long enough that no more replies are expected. That first answer is dropped.
 * On a new link every unit starts so, since the port's last user may have left a request open. */
#ifndef PROTOCOL_MODBUS_LINK_H
#define PROTOCOL_MODBUS_LINK_H

#include <stdint.h>

#include "modbus/registers.h"
#include "modbus/url.h"

/* The most that one request may read. */
#define MODBUS_MOST_REGISTERS 125
#define MODBUS_MOST_BITS 2000

/* Of a read that is too soon. After these, count the unit as silent. */
#define MODBUS_MOST_TRIES 5

enum modbus_outcome {
    MODBUS_DONE,
    MODBUS_BAD_RANGE, /* The unit refuses these addresses, and may accept a part of them. */
    MODBUS_REFUSED,   /* It refuses for another reason. */
    MODBUS_SILENT,    /* It cannot be reached, does not answer, or answers with garbage. */
    MODBUS_TOO_SOON,  /* It is getting back in step. Read again after modbus_link_delay(). */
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

/* Unless they return MODBUS_DONE, these two say in *err what is wrong and what to check. Only a
 * read can be too soon. */

enum modbus_outcome modbus_link_read(struct modbus_link *link, const struct modbus_peer *peer,
                                     enum register_table table, uint32_t address, uint32_t count,
                                     uint16_t *words, struct error *err);

/* Writes what register_encode() has made, in one request that touches nothing but the place. */
enum modbus_outcome modbus_link_write(struct modbus_link *link, const struct modbus_peer *peer,
                                      const struct register_place *place, const uint16_t *words,
                                      struct error *err);

/* For how much longer the unit may send late replies, if it is out of step; and else 0. */
int64_t modbus_link_delay(const struct modbus_link *link, uint32_t unit);

/* A request takes a serial port's flock(). This gives it up until the next one, so that `tanhctl
 * probe` can use a port that the daemon polls. */
void modbus_link_yield(struct modbus_link *link);

#endif

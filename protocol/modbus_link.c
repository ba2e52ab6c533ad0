#include "protocol/modbus_link.h"

#include "base/library.h"

#if TANHD_HAS_MODBUS

#include <errno.h>
#include <fcntl.h>
#include <modbus.h>
#include <netdb.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/select.h>
#include <termios.h>
#include <unistd.h>

#include "base/array.h"
#include "base/times.h"
#include "base/units.h"
#include "protocol/system_clock.h"

#define LOCK_RETRY (2 * MILLISECOND)
#define LOCK_PATIENCE (5 * SECOND)

/* Opening a serial port resets some devices, so one is kept open through failures. After so many in
 * a row, from all its units, the adapter itself is in doubt. */
#define FAILURES_TO_REOPEN 8

/* Frames on a serial line are told apart by a silence of 3.5 characters of 11 bits, or of this. */
#define FRAME_GAP_BITS 39
#define SHORTEST_FRAME_GAP (1750 * MICROSECOND)

/* The silence, in timeouts, that shows a unit to be back in step. It is as long after a garbled
 * reply, which may have been another unit's late one. */
#define RECOVERY_TIMEOUTS 3
#define SHORTEST_FRAME 5 /* Bytes. Fewer are noise. */

#define SPARE_DESCRIPTORS 32 /* That other threads may open while this one connects. */

/* clang-format off */
#define FUNCTIONS(X)                                                                              \
    X(modbus_new_tcp_pi) X(modbus_new_rtu) X(modbus_connect) X(modbus_close) X(modbus_free)       \
    X(modbus_flush) X(modbus_set_slave) X(modbus_set_response_timeout) X(modbus_set_byte_timeout) \
    X(modbus_read_bits) X(modbus_read_input_bits) X(modbus_read_registers)                        \
    X(modbus_read_input_registers) X(modbus_write_bit) X(modbus_write_register)                   \
    X(modbus_write_registers) X(modbus_mask_write_register) X(modbus_strerror)                   \
    X(modbus_get_socket)
/* clang-format on */

/* How far a unit on a serial line has come in getting in step. It starts from {0}. */
struct recovery {
    bool has_answered, is_in_step;
    int64_t silence;  /* That it has to keep. */
    int64_t heard_at; /* When that began, by the monotonic clock. */
};

struct modbus_link {
    struct {
        FUNCTIONS(LIBRARY_POINTER)
    } lib;
    bool is_loaded;
    modbus_t *context;     /* NULL while it is not connected. */
    struct modbus_url url; /* Of that connection. */
    int lock;              /* A second descriptor of the serial port, or -1. */
    unsigned failures;     /* In a row. */

    struct recovery recoveries[UINT8_MAX + 1]; /* By unit. They outlast a connection. */
};

/* By the code of an exception. */
static const char *const exceptions[] = {
    [1] = "illegal function: the unit does not have this table, or this kind of request",
    [2] = "illegal data address: the unit has nothing there, or not all that was asked for",
    [3] = "illegal data value: the unit does not accept this count or value",
    [4] = "device failure: the unit could not carry the request out",
    [5] = "acknowledge: the unit is still working on an earlier request",
    [6] = "device busy: the unit is occupied",
    [7] = "negative acknowledge: the unit cannot do this now",
    [8] = "memory parity error: the unit has found a fault in its memory",
    [9] = "the standard does not define it",
    [10] = "gateway path unavailable: the gateway has no route to this unit",
    [11] = "gateway target failed to respond: the gateway works, but this unit does not answer it",
};

struct modbus_link *modbus_link_create(struct error *err)
{
    struct modbus_link *link = calloc_or_error(1, sizeof *link, err);
    if (link)
        link->lock = -1;
    return link;
}

static void disconnect(struct modbus_link *link)
{
    if (link->context) {
        link->lib.modbus_close(link->context);
        link->lib.modbus_free(link->context);
    }
    if (link->lock >= 0)
        close(link->lock);
    link->context = NULL;
    link->lock = -1;
    link->failures = 0;
}

void modbus_link_close(struct modbus_link *link)
{
    if (link)
        disconnect(link);
    free(link);
}

void modbus_link_yield(struct modbus_link *link)
{
    if (link->lock >= 0)
        flock(link->lock, LOCK_UN);
}

static int lock_port(struct modbus_link *link, const char *path, struct error *err)
{
    if (link->lock < 0)
        link->lock = open(path, O_RDWR | O_NOCTTY | O_NONBLOCK | O_CLOEXEC);
    if (link->lock < 0)
        return error_set(err, ERROR_SYSTEM, "open %s: %s%s", path, strerror(errno),
                         errno == EACCES ? "; add the user to the port's group, usually dialout"
                                         : "");
    for (int64_t waited = 0; flock(link->lock, LOCK_EX | LOCK_NB) != 0; waited += LOCK_RETRY) {
        if (waited >= LOCK_PATIENCE)
            return error_set(err, ERROR_BUSY, "another program is using %s", path);
        system_clock_sleep(LOCK_RETRY);
    }
    return 0;
}

/* libmodbus waits with select(), which overruns its memory on a descriptor above FD_SETSIZE. */
static int check_descriptors(struct error *err)
{
    const int next = open("/", O_PATH | O_CLOEXEC);
    if (next >= 0)
        close(next);
    if (next < 0 || next >= FD_SETSIZE - SPARE_DESCRIPTORS)
        return error_set(err, ERROR_SYSTEM, "too many files and connections are open");
    return 0;
}

/* libmodbus reports an unknown name as a refusal, and a timeout as a connection in progress. */
static int explain_connect(const struct modbus_url *url, int cause, struct error *err)
{
    if (url->is_serial)
        return error_set(err, ERROR_SYSTEM, "set up %s: %s", url->line,
                         cause == ENOTTY ? "it is not a serial port" : strerror(cause));
    struct addrinfo *found;
    const int failure = getaddrinfo(url->host, NULL, NULL, &found);
    if (failure)
        return error_set(err, ERROR_SYSTEM, "look up %s: %s", url->host, gai_strerror(failure));
    freeaddrinfo(found);
    return error_set(err, ERROR_SYSTEM, "connect to %s: %s", url->line,
                     strerror(cause == EINPROGRESS ? ETIMEDOUT : cause));
}

/* Over TCP the whole reply must come within the timeout. A slow serial line may need longer for a
 * long one, so there the timeout starts anew with each byte. */
static void address_peer(struct modbus_link *link, const struct modbus_peer *peer)
{
    const uint32_t seconds = (uint32_t)(peer->timeout / SECOND);
    const uint32_t rest = (uint32_t)(peer->timeout % SECOND / MICROSECOND);
    const bool is_serial = peer->url.is_serial;
    link->lib.modbus_set_slave(link->context, (int)peer->unit);
    link->lib.modbus_set_response_timeout(link->context, seconds, rest);
    link->lib.modbus_set_byte_timeout(link->context, is_serial ? seconds : 0, is_serial ? rest : 0);
}

/* A virtual port has no parity. If that is the only setting to change, as when another user of the
 * port has set the rest, Debian's tcsetattr() fails. So this gives it one more to change. */
static void unsettle_port(int port)
{
    struct termios settings;
    if (tcgetattr(port, &settings) != 0)
        return;
    settings.c_iflag |= IGNBRK;
    tcsetattr(port, TCSANOW, &settings);
}

static int connect_to(struct modbus_link *link, const struct modbus_peer *peer, struct error *err)
{
    static const char *const names[] = {FUNCTIONS(LIBRARY_NAME) NULL};
    const struct modbus_url *url = &peer->url;
    if (!link->is_loaded && library_load("libmodbus.so.5", "libmodbus5", names, &link->lib, err))
        return -1;
    link->is_loaded = true;
    if (check_descriptors(err))
        return -1;
    char port[16];
    snprintf(port, sizeof port, "%d", url->port);
    modbus_t *context = url->is_serial ? link->lib.modbus_new_rtu(url->line, url->baud, url->parity,
                                                                  8, url->stop_bits)
                                       : link->lib.modbus_new_tcp_pi(url->host, port);
    if (!context)
        return error_no_memory(err);
    link->context = context;
    link->url = *url;
    address_peer(link, peer);
    if (url->is_serial)
        unsettle_port(link->lock);
    return link->lib.modbus_connect(context) ? explain_connect(url, errno, err) : 0;
}

/* Many devices close a connection that has been idle, which is no fault. Between requests, there is
 * nothing to read from one that is sound. */
static bool has_hung_up(const struct modbus_link *link)
{
    struct pollfd connection = {link->lib.modbus_get_socket(link->context), .events = POLLIN};
    return !link->url.is_serial && poll(&connection, 1, 0) > 0;
}

/* Drops what has come since the last request: noise, or a late reply. A reply begins with the
 * number of its unit, whose silence then starts anew. */
static void drop_input(struct modbus_link *link)
{
    uint8_t start[SHORTEST_FRAME];
    if (read(link->lock, start, sizeof start) == sizeof start)
        link->recoveries[*start].heard_at = system_clock_monotonic();
    link->lib.modbus_flush(link->context);
}

int64_t modbus_link_delay(const struct modbus_link *link, uint32_t unit)
{
    const struct recovery *recovery = &link->recoveries[unit];
    return time_later(recovery->heard_at + recovery->silence - system_clock_monotonic(), 0);
}

static int begin_request(struct modbus_link *link, const struct modbus_peer *peer,
                         struct error *err)
{
    const struct modbus_url *url = &peer->url;
    if (link->context && (!modbus_url_equal(&link->url, url) || has_hung_up(link)))
        disconnect(link);
    if ((url->is_serial && lock_port(link, url->line, err)) ||
        (!link->context && connect_to(link, peer, err))) {
        disconnect(link);
        return -1;
    }
    address_peer(link, peer);
    if (url->is_serial) {
        system_clock_sleep(time_later(FRAME_GAP_BITS * SECOND / url->baud, SHORTEST_FRAME_GAP));
        drop_input(link);
    }
    return 0;
}

static void explain_silence(const struct modbus_link *link, const struct modbus_peer *peer,
                            int cause, struct error *err)
{
    const struct modbus_url *url = &peer->url;
    char timeout[UNITS_TEXT_SIZE];
    if (cause == ETIMEDOUT)
        error_set(
            err, ERROR_SYSTEM,
            "timed out: unit %u on %s gave no reply within %s; check %s, or allow a longer timeout",
            peer->unit, url->line, duration_format(peer->timeout, timeout),
            url->is_serial ? "its power, the wiring, unit, baud and parity" : "unit");
    else if (cause > MODBUS_ENOBASE)
        error_set(err, ERROR_SYSTEM, "unit %u on %s gave a garbled reply (%s); check %s",
                  peer->unit, url->line, link->lib.modbus_strerror(cause),
                  url->is_serial ? "baud, parity, the wiring, and that no two units share a number"
                                 : "that this port speaks Modbus TCP");
    else
        error_set(err, ERROR_SYSTEM, "lost %s: %s", url->line, strerror(cause));
}

/* `result` is libmodbus's, and errno is as it left it. */
static enum modbus_outcome end_request(struct modbus_link *link, const struct modbus_peer *peer,
                                       int result, struct error *err)
{
    const int cause = errno, code = cause - MODBUS_ENOBASE;
    const bool is_exception = code > 0 && code < (int)ARRAY_LENGTH(exceptions);
    if (result >= 0 || is_exception)
        link->failures = 0;
    if (result >= 0)
        return MODBUS_DONE;
    if (is_exception) {
        error_set(err, ERROR_BAD_REQUEST, "exception %d from unit %u, %s", code, peer->unit,
                  exceptions[code]);
        if (cause == EMBXGPATH || cause == EMBXGTAR)
            return MODBUS_SILENT;
        /* Devices differ in which of these they give for an address that they lack. */
        return cause == EMBXILADD || cause == EMBXILVAL || cause == EMBXSFAIL ? MODBUS_BAD_RANGE
                                                                              : MODBUS_REFUSED;
    }
    explain_silence(link, peer, cause, err);
    if (peer->url.is_serial)
        link->recoveries[peer->unit] = (struct recovery){
            .silence = RECOVERY_TIMEOUTS * peer->timeout, .heard_at = system_clock_monotonic()};
    /* A TCP peer that has lost power never says so, and a late reply would be out of step. */
    const bool is_port_well = cause == ETIMEDOUT || cause > MODBUS_ENOBASE;
    if (!peer->url.is_serial || !is_port_well || ++link->failures == FAILURES_TO_REOPEN)
        disconnect(link);
    return MODBUS_SILENT;
}

static enum modbus_outcome explain_delay(const struct modbus_peer *peer, struct error *err)
{
    error_set(err, ERROR_SYSTEM,
              "unit %u on %s keeps sending late or unasked replies; check timeout, the addresses "
              "in each section that reads it, and that the line has no other master",
              peer->unit, peer->url.line);
    return MODBUS_TOO_SOON;
}

enum modbus_outcome modbus_link_read(struct modbus_link *link, const struct modbus_peer *peer,
                                     enum register_table table, uint32_t address, uint32_t count,
                                     uint16_t *words, struct error *err)
{
    if (begin_request(link, peer, err))
        return MODBUS_SILENT;
    struct recovery *recovery = &link->recoveries[peer->unit];
    if (recovery->has_answered) {
        if (modbus_link_delay(link, peer->unit) > 0)
            return explain_delay(peer, err);
        *recovery = (struct recovery){.is_in_step = true};
    }
    uint8_t bits[MODBUS_MOST_BITS + 8] = {0};
    const int first = (int)address, many = (int)count;
    int result;
    if (table == REGISTER_COIL)
        result = link->lib.modbus_read_bits(link->context, first, many, bits);
    else if (table == REGISTER_DISCRETE)
        result = link->lib.modbus_read_input_bits(link->context, first, many, bits);
    else if (table == REGISTER_INPUT)
        result = link->lib.modbus_read_input_registers(link->context, first, many, words);
    else
        result = link->lib.modbus_read_registers(link->context, first, many, words);
    for (uint32_t i = 0; register_table_has_bits(table) && i < count; i++)
        words[i] = bits[i];
    const enum modbus_outcome outcome = end_request(link, peer, result, err);
    if (outcome == MODBUS_SILENT || recovery->is_in_step || !peer->url.is_serial)
        return outcome;
    /* If that reply was an old one, this request's own is still to come. */
    recovery->silence = time_later(recovery->silence, peer->timeout);
    recovery->has_answered = true;
    recovery->heard_at = system_clock_monotonic();
    return explain_delay(peer, err);
}

/* A bit is set by the unit itself, with a mask. Reading its register and writing that back would
 * undo what the controller had done to the other bits in between. */
enum modbus_outcome modbus_link_write(struct modbus_link *link, const struct modbus_peer *peer,
                                      const struct register_place *place, const uint16_t *words,
                                      struct error *err)
{
    if (begin_request(link, peer, err))
        return MODBUS_SILENT;
    const int address = (int)place->address, width = (int)register_width(place);
    int result;
    if (place->table == REGISTER_COIL) {
        result = link->lib.modbus_write_bit(link->context, address, *words);
    } else if (place->type == REGISTER_BIT) {
        uint16_t mask[REGISTER_WIDEST];
        register_encode(place, 1, mask);
        result =
            link->lib.modbus_mask_write_register(link->context, address, (uint16_t) ~*mask, *words);
    } else if (width == 1) {
        result = link->lib.modbus_write_register(link->context, address, *words);
    } else {
        result = link->lib.modbus_write_registers(link->context, address, width, words);
    }
    return end_request(link, peer, result, err);
}

#else /* No link can be made, so nothing calls the rest. */

struct modbus_link *modbus_link_create(struct error *err)
{
    library_refuse("Modbus", "libmodbus-dev", err);
    return NULL;
}

#pragma GCC diagnostic ignored "-Wunused-parameter"

void modbus_link_close(struct modbus_link *link)
{
}
void modbus_link_yield(struct modbus_link *link)
{
}
int64_t modbus_link_delay(const struct modbus_link *link, uint32_t unit)
{
    return 0;
}

enum modbus_outcome modbus_link_read(struct modbus_link *link, const struct modbus_peer *peer,
                                     enum register_table table, uint32_t address, uint32_t count,
                                     uint16_t *words, struct error *err)
{
    return MODBUS_SILENT;
}

enum modbus_outcome modbus_link_write(struct modbus_link *link, const struct modbus_peer *peer,
                                      const struct register_place *place, const uint16_t *words,
                                      struct error *err)
{
    return MODBUS_SILENT;
}

#endif

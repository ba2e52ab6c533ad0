/* How a Modbus device is reached: tcp://HOST[:PORT], or rtu://DEVICE?baud=9600&parity=even. */
#ifndef MODBUS_URL_H
#define MODBUS_URL_H

#include <stdbool.h>
#include <stdint.h>

#include "base/error.h"

#define MODBUS_URL_SIZE 256

/* Holds no pointers. */
struct modbus_url {
    char line[MODBUS_URL_SIZE]; /* "HOST:PORT", or the serial port's path. Empty for no URL. */
    bool is_serial;
    bool is_shared; /* All who name this line take turns on one connection, as on a serial port. */

    char host[MODBUS_URL_SIZE];
    int port;

    int baud, stop_bits;
    char parity; /* 'N', 'E' or 'O'. */
};

/* Fails with what was expected, as ERROR_CONFIG. */
int modbus_url_parse(const char *text, struct modbus_url *url, struct error *err);

/* Whether a connection that was made for one will do for the other. */
bool modbus_url_equal(const struct modbus_url *a, const struct modbus_url *b);

/* Fails with ERROR_CONFIG unless a device on this line can have that number. */
int modbus_url_check_unit(const struct modbus_url *url, uint32_t unit, struct error *err);

#endif

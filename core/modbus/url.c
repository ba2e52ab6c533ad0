#include "modbus/url.h"

#include <ctype.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>

#include "base/array.h"
#include "base/names.h"
#include "base/units.h"

#define TCP_PORT 502
#define LAST_UNIT 247
#define TCP_ANY_UNIT 255

/* libmodbus would take any other speed for 9600, without a word. */
static const int speeds[] = {300,   600,   1200,   2400,   4800,   9600,   19200,
                             38400, 57600, 115200, 230400, 460800, 921600, 1000000};

static int take_baud(struct modbus_url *url, const char *value, struct error *err)
{
    double baud = 0;
    const bool is_number = number_parse(value, &baud);
    error_set(err, ERROR_CONFIG, "baud must be one of");
    for (size_t i = 0; i < ARRAY_LENGTH(speeds); i++) {
        url->baud = speeds[i];
        if (is_number && baud == speeds[i])
            return 0;
        text_append(err->message, sizeof err->message, "%s %d", i ? "," : "", speeds[i]);
    }
    return -1;
}

static int take_option(struct modbus_url *url, const char *key, const char *value,
                       struct error *err)
{
    if (!url->is_serial) {
        url->is_shared = name_equal(key, "connection") && name_equal(value, "shared");
        if (!url->is_shared)
            return error_set(err, ERROR_CONFIG, "the only option of tcp:// is connection=shared");
    } else if (name_equal(key, "baud")) {
        return take_baud(url, value, err);
    } else if (name_equal(key, "parity")) {
        url->parity = (char)toupper((unsigned char)*value);
        if (!name_equal(value, "none") && !name_equal(value, "even") && !name_equal(value, "odd") &&
            !(strlen(value) == 1 && strchr("NEO", url->parity)))
            return error_set(err, ERROR_CONFIG, "parity must be none, even or odd");
    } else if (name_equal(key, "stop")) {
        url->stop_bits = *value - '0';
        if (!name_equal(value, "1") && !name_equal(value, "2"))
            return error_set(err, ERROR_CONFIG, "stop must be 1 or 2");
    } else {
        return error_set(err, ERROR_CONFIG, "the options of rtu:// are baud, parity and stop");
    }
    return 0;
}

/* Reads "HOST", "HOST:PORT" or "[IPv6]:PORT". */
static bool take_host(struct modbus_url *url, char *text)
{
    if (*text && text[strlen(text) - 1] == '/')
        text[strlen(text) - 1] = '\0';
    const bool is_bracketed = *text == '[';
    char *end = text + strcspn(text, is_bracketed ? "]" : ":");
    const char *rest = end + (is_bracketed && *end);
    double port = TCP_PORT;
    if (*rest && (*rest != ':' || !number_parse(rest + 1, &port)))
        return false;
    if (port < 1 || port > 65535 || port != (int)port)
        return false;
    url->port = (int)port;
    snprintf(url->line, sizeof url->line, "%.*s:%d", (int)(rest - text), text, url->port);
    *end = '\0';
    snprintf(url->host, sizeof url->host, "%s", text + is_bracketed);
    return *url->host && !strpbrk(url->host, "/ @");
}

int modbus_url_parse(const char *text, struct modbus_url *url, struct error *err)
{
    /* The serial settings are the standard's defaults. */
    *url = (struct modbus_url){.baud = 19200, .parity = 'E', .stop_bits = 1};
    url->is_serial = url->is_shared = strncasecmp(text, "rtu:///", strlen("rtu:///")) == 0;
    char copy[MODBUS_URL_SIZE - sizeof ":502"], *options = copy;
    if ((!url->is_serial && strncasecmp(text, "tcp://", strlen("tcp://")) != 0) ||
        snprintf(copy, sizeof copy, "%s", text + strlen("tcp://")) >= (int)sizeof copy)
        goto malformed;
    char *place = strsep(&options, "?");
    if (url->is_serial)
        snprintf(url->line, sizeof url->line, "%s", place);
    else if (!take_host(url, place))
        goto malformed;
    while (options && *options) {
        char *value = strsep(&options, "&");
        const char *key = strsep(&value, "=");
        if (take_option(url, key, value ? value : "", err))
            return -1;
    }
    return 0;
malformed:
    return error_set(err, ERROR_CONFIG,
                     "expected tcp://HOST[:PORT] or rtu:///dev/ttyUSB0?baud=9600&parity=even");
}

bool modbus_url_equal(const struct modbus_url *a, const struct modbus_url *b)
{
    return strcmp(a->line, b->line) == 0 && a->baud == b->baud && a->parity == b->parity &&
           a->stop_bits == b->stop_bits;
}

int modbus_url_check_unit(const struct modbus_url *url, uint32_t unit, struct error *err)
{
    if (url->is_serial && (unit == 0 || unit > LAST_UNIT))
        return error_set(err, ERROR_CONFIG, "on a serial line, unit must be 1 to %d", LAST_UNIT);
    if (unit > LAST_UNIT && unit != TCP_ANY_UNIT)
        return error_set(err, ERROR_CONFIG, "unit must be 0 to %d, or %d", LAST_UNIT, TCP_ANY_UNIT);
    return 0;
}

/* The values that name a place on the network, or a Unix socket. */
#include <arpa/inet.h>
#include <math.h>
#include <string.h>
#include <strings.h>

#include "base/units.h"
#include "config/outline.h"
#include "config/settings.h"
#include "config/values.h"

#define MQTT_PORT 1883
#define MQTTS_PORT 8883

/* Reads "HOST", "HOST:PORT" or "[IPv6]:PORT", changing the text. No port leaves address->port. */
static bool split_port(char *text, struct address *address)
{
    const bool is_bracketed = *text == '[';
    char *end = text + strcspn(text, is_bracketed ? "]" : ":");
    const char *rest = end + (is_bracketed && *end);
    double port = address->port;
    if (*rest && (*rest != ':' || !number_parse(rest + 1, &port)))
        return false;
    *end = '\0';
    address->host = text + is_bracketed;
    const bool is_valid =
        port >= 1 && port <= 65535 && port == floor(port) && !strpbrk(address->host, "/ ");
    address->port = is_valid ? (int)port : 0;
    return is_valid;
}

int value_broker(const struct value *value, void *field, struct error *err)
{
    struct address *address = field;
    char *url = outline_unquote(value->text);
    address->text = pool_printf(value->pool, err, "%s", url);
    if (!address->text)
        return -1;
    if (strchr(url, '@'))
        return error_set(err, ERROR_CONFIG, "give the account as username and password_file");
    address->uses_tls = strncasecmp(url, "mqtts://", strlen("mqtts://")) == 0;
    address->port = address->uses_tls ? MQTTS_PORT : MQTT_PORT;
    if (*url && url[strlen(url) - 1] == '/')
        url[strlen(url) - 1] = '\0';
    if ((address->uses_tls || strncasecmp(url, "mqtt://", strlen("mqtt://")) == 0) &&
        strstr(url, "://") && split_port(strstr(url, "://") + strlen("://"), address) &&
        *address->host)
        return 0;
    return error_set(err, ERROR_CONFIG, "expected mqtt://HOST[:PORT] or mqtts://HOST[:PORT]");
}

static bool is_ip_address(const char *host)
{
    struct in6_addr ignored;
    return inet_pton(AF_INET, host, &ignored) == 1 || inet_pton(AF_INET6, host, &ignored) == 1;
}

static char *skip_prefix(char *text, const char *prefix)
{
    return strncasecmp(text, prefix, strlen(prefix)) == 0 ? text + strlen(prefix) : text;
}

int value_listen(const struct value *value, void *field, struct error *err)
{
    struct address *address = field;
    char *text = skip_prefix(outline_unquote(value->text), "http://");
    struct value path = *value;
    path.text = skip_prefix(skip_prefix(text, "unix://"), "unix:");
    if (path.text != text || (!strchr(text, ':') && text[strspn(text, "0123456789.")])) {
        const int result = value_path(&path, &address->path, err);
        address->text = address->path;
        return result;
    }
    address->text = pool_printf(value->pool, err, "%s", text);
    if (!address->text)
        return -1;
    const bool is_split = split_port(text, address);
    if (is_split && (!*address->host || name_equal(address->host, "localhost")))
        address->host = *address->host ? "127.0.0.1" : "0.0.0.0";
    if (is_split && is_ip_address(address->host))
        return 0;
    return error_set(err, ERROR_CONFIG,
                     "expected an address and port such as 127.0.0.1:8086, or a socket's path");
}

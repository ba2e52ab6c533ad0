/* The driver of [http], as whoever answers its GET routes sees it. The listener itself takes only
 * InfluxDB's writes. For the loop's thread. */
#ifndef SOURCES_HTTP_H
#define SOURCES_HTTP_H

#include <stdbool.h>
#include <stddef.h>

#include "base/error.h"

/* What InfluxDB's clients are told. 1.8 is the version that has the routes of both 1 and 2. */
#define HTTP_INFLUXDB_VERSION "1.8.0-tanhd"

#define HTTP_PLAIN_TEXT "text/plain; charset=utf-8"

struct http_request; /* The listener owns it. It may be used until it has been responded to. */

struct http_handler {
    bool (*has_route)(const char *path);

    /* Called for a GET or HEAD of such a path. It must respond exactly once, before it returns or
     * in a later turn of the loop. A listener that is closing waits for that. */
    void (*get)(void *context, struct http_request *request, const char *path);
    void *context;
};

/* The value of a parameter in the URL, which lasts as long as the request, or NULL. */
const char *http_query(const struct http_request *request, const char *name);

/* Call it before showing anything private, or starting work that takes time. Fails if the client
 * may not read, or the listener is closing. */
int http_admit(const struct http_request *request, struct error *err);

/* Responds with 200. The text is copied. For want of memory, the connection is closed instead. */
void http_respond(struct http_request *request, const char *type, const char *text, size_t size);

/* Responds with the message as plain text, and 401 for ERROR_FORBIDDEN, 404 for ERROR_UNKNOWN_MODEL
 * or else 503. It is not counted among the rejects, which are about samples. */
void http_respond_error(struct http_request *request, const struct error *why);

#endif

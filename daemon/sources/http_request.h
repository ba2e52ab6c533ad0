/* One HTTP request, from its headers to its answer. Answers are as InfluxDB's, since senders decide
 * by them whether to send the same samples again. */
#ifndef SOURCES_HTTP_REQUEST_H
#define SOURCES_HTTP_REQUEST_H

#include <stdbool.h>
#include <stddef.h>

#include <microhttpd.h>

#include "sources/http_write.h"

#if MHD_VERSION < 0x00097002
typedef int http_result;
#else
typedef enum MHD_Result http_result;
#endif

/* What all requests share. */
struct http_site {
    struct source source;
    bool needs_token, is_closed;
    char *token; /* NULL if there is none to be had. */

    struct http_writes writes;
    size_t suspended;                            /* Connections whose write has not ended. */
    size_t body_bytes;                           /* Of all requests together. */
    void (*on_answered)(struct http_site *site); /* One of those connections can go on. */
};

/* libmicrohttpd's callbacks. The context of the first is the site. */
http_result http_request_handle(void *site, struct MHD_Connection *connection, const char *url,
                                const char *method, const char *version, const char *bytes,
                                size_t *size, void **context);
void http_request_end(void *unused, struct MHD_Connection *connection, void **context,
                      enum MHD_RequestTerminationCode reason);

#endif

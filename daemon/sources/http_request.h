/* One HTTP request, from its headers to its answer. Answers are as InfluxDB's, since senders decide
 * by them whether to send the same samples again. */
#ifndef SOURCES_HTTP_REQUEST_H
#define SOURCES_HTTP_REQUEST_H

#include <stdbool.h>
#include <stddef.h>

#include <microhttpd.h>

#include "sources/http_access.h"
#include "sources/http_view.h"
#include "sources/http_write.h"

#if MHD_VERSION < 0x00097002
typedef int http_result;
#else
typedef enum MHD_Result http_result;
#endif

/* What all requests share. */
struct http_site {
    struct source source;
    struct http_access access;
    struct http_viewer viewer;
    bool is_closed;

    struct http_writes writes;
    size_t suspended;                            /* Connections whose answer is awaited. */
    size_t body_bytes;                           /* Of all requests together. */
    void (*on_answered)(struct http_site *site); /* One of those connections can go on. */
};

/* While a connection's answer is worked on, and afterwards. */
void http_site_suspend(struct http_site *site, struct MHD_Connection *connection);
void http_site_resume(struct http_site *site, struct MHD_Connection *connection);

/* libmicrohttpd's callbacks. The context of the first is the site. */
http_result http_request_handle(void *site, struct MHD_Connection *connection, const char *url,
                                const char *method, const char *version, const char *bytes,
                                size_t *size, void **context);
void http_request_end(void *unused, struct MHD_Connection *connection, void **context,
                      enum MHD_RequestTerminationCode reason);

#endif

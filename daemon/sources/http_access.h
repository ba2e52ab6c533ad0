/* Who may write, and who may look. */
#ifndef SOURCES_HTTP_ACCESS_H
#define SOURCES_HTTP_ACCESS_H

#include <stdbool.h>

#include <microhttpd.h>

#include "base/error.h"

struct http_access {
    bool is_tcp, is_loopback; /* Of the listener. */
    char *token;              /* NULL if there is none to be had. */
};

/* Whether this is an IP address of the machine itself, without brackets. */
bool http_is_loopback(const char *address);

/* Each fails with ERROR_FORBIDDEN. */
int http_access_write(const struct http_access *access, struct MHD_Connection *connection,
                      struct error *err);
int http_access_look(const struct http_access *access, struct MHD_Connection *connection,
                     struct error *err);

/* A request's header, or "". */
const char *http_header(struct MHD_Connection *connection, const char *name);

#endif

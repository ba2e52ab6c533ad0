/* Who may write samples over HTTP, and who may read the status. On a Unix socket, the file's
 * permissions decide. Over TCP it takes the token, except to read from this very computer. */
#ifndef SOURCES_HTTP_AUTH_H
#define SOURCES_HTTP_AUTH_H

#include <stdbool.h>

#include <microhttpd.h>

#include "base/error.h"

struct http_auth {
    bool is_tcp, is_loopback; /* Of the listener. */
    char *token;              /* The listener owns it. NULL if there is none to be had. */
};

/* Whether this is an IP address of the machine itself, without brackets. */
bool http_is_loopback(const char *address);

/* Each fails with ERROR_FORBIDDEN. */
int http_auth_check_write(const struct http_auth *auth, struct MHD_Connection *connection,
                          struct error *err);
int http_auth_check_read(const struct http_auth *auth, struct MHD_Connection *connection,
                         struct error *err);

/* A request's header, or "". */
const char *http_header(struct MHD_Connection *connection, const char *name);

#endif

/* Sockets to listen on. */
#ifndef LOOP_LISTEN_H
#define LOOP_LISTEN_H

#include <uv.h>

#include "base/error.h"

/* Each returns a listening socket that does not block, or -1. */

/* For its owner and group alone. One left behind by a dead process is replaced, and one that
 * systemd has passed is used as it is. */
int listen_on_path(const char *path, struct error *err);

/* Removes its file, unless that is systemd's, which holds clients over a restart. */
void listen_remove_path(const char *path);

/* `host` is an IP address, so nothing is looked up. */
int listen_on_port(const char *host, int port, struct error *err);

/* listen_on_path() for an initialised pipe. */
int listen_with_pipe(uv_pipe_t *pipe, const char *path, uv_connection_cb on_connection,
                     struct error *err);

#endif

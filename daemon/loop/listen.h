/* Sockets to listen on, and the folders that hold them. For the loop's thread. */
#ifndef LOOP_LISTEN_H
#define LOOP_LISTEN_H

#include <uv.h>

#include "base/error.h"

/* Each returns a non-blocking listening socket, which the caller closes, or -1.
 *
 * A Unix socket is for its owner and group alone. One left behind by a dead process is replaced,
 * and one that systemd has passed is used as it is. `host` is an IP address, not a name. */
int listen_on_path(const char *path, struct error *err);
int listen_on_port(const char *host, int port, struct error *err);

/* listen_on_path() for an initialised pipe, which the caller closes after a failure too. */
int listen_with_pipe(uv_pipe_t *pipe, const char *path, uv_connection_cb on_connection,
                     struct error *err);

/* Removes a Unix socket's file, unless that is systemd's, which holds clients over a restart. */
void listen_remove_path(const char *path);

/* Makes each folder on the way to the last slash of `path`. A failure leaves those already made. */
int make_parent_folders(const char *path, struct error *err);

#endif

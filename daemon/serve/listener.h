/* The listening socket. */
#ifndef SERVE_LISTENER_H
#define SERVE_LISTENER_H

#include "base/error.h"
#include "serve/daemon.h"

/* Listens on daemon->socket, for its owner and group only. It replaces a socket that a killed
 * daemon left behind, and nothing else. Closing daemon->listener removes the socket. */
int listener_start(struct daemon *daemon, struct error *err);

#endif

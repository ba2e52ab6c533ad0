/* Keeps systemd informed from the loop, so that a loop that hangs gets the daemon restarted. */
#ifndef SERVE_HEARTBEAT_H
#define SERVE_HEARTBEAT_H

#include "serve/daemon.h"

/* Says that the daemon is ready, and from then on feeds the watchdog and renews the status line. */
void heartbeat_start(struct daemon *daemon);

void heartbeat_begin_reload(struct daemon *daemon);
void heartbeat_end_reload(struct daemon *daemon, const struct error *failure);

#endif

/* tanhd as a systemd service: readiness, status, the watchdog and socket activation. Without
 * systemd, these do nothing. For the loop's thread. */
#ifndef LOOP_SERVICE_H
#define LOOP_SERVICE_H

#include <stdbool.h>
#include <stdint.h>

/* Takes what systemd has passed out of the environment, which the trainer would inherit. Call it
 * once, before there are threads. */
void service_start(void);

/* Whether anyone listens to the following. */
bool service_is_watched(void);

/* Sends assignments such as "READY=1". */
void service_notify(const char *state);

/* The line that `systemctl status` shows. */
void service_set_status(const char *text);

/* How soon systemd expects each "WATCHDOG=1", or 0. */
int64_t service_watchdog(void);

/* A new descriptor of the listening socket that systemd has passed for this path, or -1. */
int service_socket(const char *path);

/* Logs each passed socket that nobody has asked for, whose clients would wait for ever. */
void service_warn_of_unused_sockets(void);

#endif

/* A blocking connection to a running tanhd. */
#ifndef PROTOCOL_CLIENT_H
#define PROTOCOL_CLIENT_H

#include <jansson.h>

#include "base/error.h"

#define CLIENT_DEFAULT_SOCKET "/run/tanhd/tanhd.sock"

struct client; /* Use a client from one thread at a time. */

/* $TANHD_SOCKET, or else the default. */
const char *client_default_socket(void);

/* Returns a client that the caller releases with client_close(), or NULL with cause and remedy. */
struct client *client_connect(const char *path, struct error *err);
void client_close(struct client *client); /* Accepts NULL. */

/* As client_connect(), but it fails rather than wait for room in the daemon's backlog. */
struct client *client_try_connect(const char *path, struct error *err);

/* Makes every call fail from now on, also one that is waiting. This alone is for any thread. */
void client_interrupt(struct client *client);

/* Sends a request, whose reference it takes over. A NULL request counts as lack of memory. */
int client_send(struct client *client, json_t *request, struct error *err);

/* The same for a request that is already a line of text, with its newline. */
int client_send_line(struct client *client, const char *line, size_t size, struct error *err);

/* Each waits for a line and returns a new reference, or NULL. A reply that is not "ok" becomes
 * an error with the daemon's code and message. */
json_t *client_reply(struct client *client, struct error *err);
json_t *client_event(struct client *client, struct error *err);

/* client_send(), then client_reply(). */
json_t *client_call(struct client *client, json_t *request, struct error *err);

#endif

/* Messages over a blocking socket, for processes that may wait: tanhd's clients and its trainer. */
#ifndef PROTOCOL_CLIENT_H
#define PROTOCOL_CLIENT_H

#include <jansson.h>
#include <stddef.h>

#include "base/error.h"
#include "protocol/lines.h"

/* Messages over any connected socket, such as the trainer's. Use it from one thread at a time. */
struct stream {
    int socket;
    struct lines input;
};

/* Takes over `socket`, which stream_close() closes. */
struct stream stream_open(int socket);
void stream_close(struct stream *stream);

/* A peer that has gone is an error, never a SIGPIPE. The message is borrowed. */
int stream_send(struct stream *stream, json_t *message, struct error *err);
int stream_send_bytes(struct stream *stream, const void *bytes, size_t size, struct error *err);

/* Waits for the next message. Returns a new reference, or NULL, also at the end of the stream. */
json_t *stream_receive(struct stream *stream, struct error *err);

#define CLIENT_DEFAULT_SOCKET "/run/tanhd/tanhd.sock"

/* A connection to a running tanhd. Use it from one thread at a time. It stays usable after a reply
 * that is not "ok"; after a failure to send or to read, only close it. */
struct client;

/* $TANHD_SOCKET, or else the default. */
const char *client_default_socket(void);

/* Returns a client that the caller releases with client_close(), or NULL with cause and remedy. */
struct client *client_connect(const char *path, struct error *err);
void client_close(struct client *client); /* Accepts NULL. */

/* As client_connect(), but it fails rather than wait for room in the daemon's backlog. */
struct client *client_try_connect(const char *path, struct error *err);

/* Makes every call fail from now on, also one that is waiting. This alone is for any thread. */
void client_interrupt(struct client *client);

/* Sends a request that is already a line of text, with its newline, and reads no reply. */
int client_send_line(struct client *client, const char *line, size_t size, struct error *err);

/* Each waits for a line and returns a new reference, or NULL. A reply that is not "ok" becomes
 * an error with the daemon's code and message. */
json_t *client_reply(struct client *client, struct error *err);
json_t *client_event(struct client *client, struct error *err);

/* Sends a request, whose reference it takes over, and then does as client_reply(). A NULL request
 * counts as lack of memory. */
json_t *client_call(struct client *client, json_t *request, struct error *err);

#endif

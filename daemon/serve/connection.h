/* One client: its lines become calls, and their replies go back in the same order. A client that
 * floods, or does not read, is made to wait and costs the others nothing. */
#ifndef SERVE_CONNECTION_H
#define SERVE_CONNECTION_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/queue.h>

#include <uv.h>

#include "protocol/lines.h"
#include "serve/call.h"
#include "serve/daemon.h"
#include "serve/outbox.h"

struct connection {
    struct daemon *daemon;
    LIST_ENTRY(connection) link;

    /* Set by operations. */
    unsigned events;         /* The kinds that it has subscribed to, a bit for each. */
    char *only_model;        /* The model that it has subscribed to, or NULL for all. */
    int64_t importing_since; /* By the monotonic clock; 0 unless an import is under way. */

    /* For serve/call.c: its last short request for a prediction, as text and parsed. A client that
     * polls sends the same again and again. */
    struct repeated {
        char text[120];
        size_t size;
        json_t *request;
    } repeated;

    /* For serve/clients.c. */
    uv_pipe_t pipe;
    struct lines input;
    bool privileged;
    bool awaits_turn;
    int64_t spent; /* Of the loop's time, since its turn began. */
    size_t held_bytes;
    uint64_t held_since; /* By the loop's clock: since when that has been more than its share. */

    /* The rest is private. A client that has gone still has what it sent worked through. */
    bool reading, at_end; /* Of its requests. */
    bool filled_buffer, is_in_mid_line;
    bool closing, closed;
    bool advancing;

    struct call_queue calls;
    struct call *newest_call; /* NULL when there are none. */
    size_t call_count, call_bytes;

    struct outbox outbox;
    size_t model_room; /* What it may leave unread beyond the limit. */
};

/* Takes a client that waits on the listener, or returns NULL. Nothing is read before
 * connection_advance(). It frees itself in the end. */
struct connection *connection_accept(struct daemon *daemon, uv_stream_t *listener);

/* Sends the replies that are due and starts the calls that can start. Call it when a call has
 * changed its stage. It may free calls that have ended, and the connection. */
void connection_advance(struct connection *connection);

/* Sends a line that answers no request, or drops a client that has fallen too far behind. A NULL
 * line, for lack of memory, drops it too. */
void connection_send_event(struct connection *connection, const char *line, size_t size);

/* The same for a line that follows from the call just answered. The client has had no chance to
 * read it, so it does not count as being behind. */
void connection_send_sequel(struct connection *connection, const char *line, size_t size);

/* Tells a new client why it is not served, and hangs up. */
void connection_turn_away(struct connection *connection, const struct error *why);

/* Refuses its unfinished line or, if its memory is in replies that it does not read, hangs up. */
void connection_give_up_memory(struct connection *connection);

/* For stopping: sends what it can, and hangs up unless some is left and it may wait. Call it again
 * until it has hung up. */
void connection_part(struct connection *connection, bool may_wait);

#endif

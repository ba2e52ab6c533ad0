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

struct connection {
    struct daemon *daemon;
    LIST_ENTRY(connection) link;

    /* Set by operations. */
    unsigned events;         /* The kinds that it has subscribed to, a bit for each. */
    char *only_model;        /* The model that it has subscribed to, or NULL for all. */
    int64_t importing_since; /* By the monotonic clock; 0 unless an import is under way. */

    /* The rest is private. */
    uv_pipe_t pipe;
    bool privileged;
    bool reading, at_end; /* Of its requests. */
    bool deaf;            /* It has gone, but what it sent is still worked through. */
    bool closing, closed;
    bool advancing;

    struct lines input;
    struct call_queue calls;
    struct call *newest_call; /* NULL when there are none. */
    size_t call_count, call_bytes;

    char *output; /* Gathered for one write. */
    size_t output_size, output_capacity;
    size_t open_writes;
    size_t model_room; /* What it may leave unread beyond the limit. */
};

/* Takes a client that waits on daemon->listener. */
void connection_accept(struct daemon *daemon);

/* Sends the replies that are due and starts the calls that can start. Call it when a call has
 * changed its stage. It may free calls that have ended, and the connection. */
void connection_advance(struct connection *connection);

/* Sends a line that answers no request, or drops a client that has fallen too far behind. A NULL
 * line, for lack of memory, drops it too. */
void connection_send_event(struct connection *connection, const char *line, size_t size);

/* The same for a line that follows from the call just answered. The client has had no chance to
 * read it, so it does not count as being behind. */
void connection_send_sequel(struct connection *connection, const char *line, size_t size);

void connections_close(struct daemon *daemon);

#endif

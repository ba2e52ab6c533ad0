/* The lines that wait for one client to read them. */
#ifndef RPC_OUTBOX_H
#define RPC_OUTBOX_H

#include <stdbool.h>
#include <stddef.h>

#include <uv.h>

#include "protocol/json_writer.h"

/* Start with `stream` and `on_sent` set, and the rest zero. It must last until the stream has
 * closed. */
struct outbox {
    uv_stream_t *stream;
    void (*on_sent)(uv_stream_t *stream); /* A write that had to wait has ended. */
    bool is_disconnected;                 /* The client has gone, so lines are dropped. */

    char *bytes; /* Gathered for one write. */
    size_t size, capacity;
    size_t open_writes;
};

void outbox_free(struct outbox *outbox);

/* These fail if memory is short, or was for the line. The second may take the text over, since
 * copying a long one would hold the loop up. */
int outbox_add(struct outbox *outbox, const struct json_writer *line);
int outbox_take(struct outbox *outbox, struct json_writer *line);

/* Sends what has been added, unless a write is under way. Lines gather behind that, since each
 * write costs a system call and takes up far more of the socket's buffer than a short line does. */
void outbox_flush(struct outbox *outbox);
void outbox_flush_now(struct outbox *outbox); /* Before closing. */

size_t outbox_waiting(const struct outbox *outbox);

#endif

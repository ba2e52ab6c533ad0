/* Messages over a blocking socket, for processes that may wait: clients and the trainer. */
#ifndef PROTOCOL_STREAM_H
#define PROTOCOL_STREAM_H

#include <stddef.h>

#include <jansson.h>

#include "base/error.h"
#include "protocol/lines.h"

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

#endif

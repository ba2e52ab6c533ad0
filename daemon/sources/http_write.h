/* InfluxDB's HTTP API for writing: one request, from its headers to its response. The responses are
 * InfluxDB's too, since senders decide by them whether to send the same samples again. For the
 * loop's thread. */
#ifndef SOURCES_HTTP_WRITE_H
#define SOURCES_HTTP_WRITE_H

#include <stdbool.h>
#include <stddef.h>
#include <sys/queue.h>

#include <microhttpd.h>

#include "sources/http_auth.h"
#include "sources/source.h"

struct http_write;

/* What one listener's writes share. Set `source`, and initialise `waiting`. */
struct http_write_queue {
    struct source *source;
    STAILQ_HEAD(, http_write) waiting; /* Whole bodies. The first is being parsed. */
    size_t body_bytes; /* Of all requests together, including those still arriving. */
};

/* Checks a request's route and headers. Returns a write that the caller releases with
 * http_write_free(), or NULL for want of memory. A request that is refused, here or later, is
 * counted as a reject, and its write only holds the response. */
struct http_write *http_write_begin(struct http_write_queue *queue, const struct http_auth *auth,
                                    struct MHD_Connection *connection, const char *path,
                                    const char *method);
void http_write_free(struct http_write *write); /* Accepts NULL. Not between submit and `done`. */

/* Adds a part of the body. */
void http_write_add(struct http_write *write, const char *bytes, size_t size);

/* Refuses it with the status that suits the error's code. */
void http_write_refuse(struct http_write *write, const struct error *why);
void http_write_refuse_size(struct http_write *write);

/* The HTTP status to respond with, or 0 while that is not known. */
unsigned http_write_status(const struct http_write *write);

/* Queues the whole body to be stored, or else answers or refuses it. If it has no status on return,
 * `done` is called once it has. With 204, every line is on the disk. */
void http_write_submit(struct http_write *write, void (*done)(void *context), void *context);

/* Once it has a status: its response, which the caller releases, or NULL. */
struct MHD_Response *http_write_response(const struct http_write *write);

/* Works on the first of the queue for a moment. Returns true if there is more to do at once. */
bool http_write_queue_advance(struct http_write_queue *queue);

/* Refuses those that have not been parsed to their end. Their earlier lines may be stored. */
void http_write_queue_abandon(struct http_write_queue *queue, const struct error *why);

#endif

/* Stores the bodies of HTTP writes, in slices so that the loop stays free, one after the other. */
#ifndef SOURCES_HTTP_WRITE_H
#define SOURCES_HTTP_WRITE_H

#include <stddef.h>
#include <sys/queue.h>

#include "sources/http_body.h"
#include "sources/line_reader.h"
#include "sources/source.h"

/* Start from {0}, and set `body`, `reader.unit` and `done`. It must last until `done`. */
struct http_write {
    struct http_body body;
    struct line_reader reader;
    /* With no failure, every good line is on the disk, and `reader` has counted the others. */
    void (*done)(struct http_write *write, const struct error *failure);

    STAILQ_ENTRY(http_write) link;
    struct intake *intake;
    size_t position;
    uint64_t failures_before;
};

STAILQ_HEAD(http_writes, http_write);

/* Works on the first of the queue for a moment. Returns true if there is more to do at once. */
bool http_writes_advance(struct http_writes *queue, struct source *source);

/* Fails those that have not been read to their end. */
void http_writes_abandon(struct http_writes *queue, const struct error *why);

#endif

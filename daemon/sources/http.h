/* The HTTP listener, inside the loop: InfluxDB's routes for writing, and those that only look. */
#ifndef SOURCES_HTTP_H
#define SOURCES_HTTP_H

#include "sources/http_view.h"
#include "sources/source.h"

struct http;

/* Returns one that the caller releases with http_close(), or NULL for want of memory. If it cannot
 * listen, its state says why and it keeps trying. */
struct http *http_open(struct intake *intake, const struct http_viewer *viewer, struct error *err);

/* It stops listening at once, and goes when the writes that are on their way to the disk, and the
 * views that are being made, have been answered. Accepts NULL. */
void http_close(struct http *http);

void http_read_token(struct http *http); /* Again, as after a reload. */
void http_resume(struct http *http);     /* The intake has room again. */
const struct source *http_source(const struct http *http);

#endif

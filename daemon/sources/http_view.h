/* The HTTP routes that only look, as whoever answers them sees them. */
#ifndef SOURCES_HTTP_VIEW_H
#define SOURCES_HTTP_VIEW_H

#include <stdbool.h>
#include <stddef.h>
#include <sys/queue.h>

#include "base/error.h"

enum http_view_kind {
    HTTP_VIEW_PAGE,
    HTTP_VIEW_METRICS,
    HTTP_VIEW_KINDS
};

/* It lasts until `done`. */
struct http_view {
    enum http_view_kind kind;
    const char *model; /* The only one to show, or NULL. */
    size_t page;       /* Of channels, from 0. */

    /* Borrows the text. Only if there is none does it look at the failure. */
    void (*done)(struct http_view *view, const char *text, size_t size,
                 const struct error *failure);
    STAILQ_ENTRY(http_view) link; /* For the viewer's use. */
};

struct http_viewer {
    /* Either fails, or calls `done` in a later turn of the loop. */
    int (*show)(void *context, struct http_view *view, struct error *err);
    bool (*is_healthy)(void *context);
    void *context;
};

#endif

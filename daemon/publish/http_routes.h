/* The HTTP routes for reading: the status page, /metrics and /healthz. For the loop's thread. */
#ifndef PUBLISH_HTTP_ROUTES_H
#define PUBLISH_HTTP_ROUTES_H

#include <stdbool.h>
#include <stddef.h>
#include <sys/queue.h>

#include "base/error.h"
#include "sources/http.h"

enum http_view_kind {
    HTTP_VIEW_PAGE,
    HTTP_VIEW_METRICS,
    HTTP_VIEW_KINDS
};

/* A request for the page or the metrics. It lasts until `done`, which frees it. */
struct http_view {
    enum http_view_kind kind;
    const char *model; /* The only one to show, or NULL. */
    size_t page;       /* Of channels, from 0. */

    /* Borrows the text. Only if there is none does it look at the failure. */
    void (*done)(struct http_view *view, const char *text, size_t size,
                 const struct error *failure);
    STAILQ_ENTRY(http_view) link; /* For the viewer's use. */
};

/* Whoever renders them. */
struct http_viewer {
    /* Either fails, or calls `done` in a later turn of the loop. */
    int (*show)(void *context, struct http_view *view, struct error *err);
    bool (*is_healthy)(void *context);
    void *context;
};

/* The handler to give to the sources. `viewer` is borrowed for as long as they run. */
struct http_handler http_routes_handler(struct http_viewer *viewer);

#endif

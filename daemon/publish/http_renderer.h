/* Answers the HTTP routes for reading: the status page, /metrics and the health. The snapshot
 * builder makes a status, and a thread of low priority, which lasts for that one answer, writes the
 * text. For the loop's thread. */
#ifndef PUBLISH_HTTP_RENDERER_H
#define PUBLISH_HTTP_RENDERER_H

#include "publish/snapshot_builder.h"
#include "sources/http.h"

/* For each route, so that readers cannot take up the connections that writers need. */
#define RENDERER_MOST_WAITING 8

enum rendered_route {
    ROUTE_PAGE,
    ROUTE_METRICS,
    RENDERED_ROUTES
};

/* Start from {0}. It must not move, and must last until the loop has ended: a listener that is
 * closing may still ask for the health. */
struct http_renderer {
    struct snapshot_builder *builder;

    /* Each route has its own, so that metrics never wait for a page to be drawn. */
    struct render_queue {
        struct snapshot_builder *builder;
        enum rendered_route route;
        struct http_request *requests[RENDERER_MOST_WAITING]; /* The first is being worked on. */
        size_t count;
        struct status_job job;
        struct mailbox *mailbox;
    } queues[RENDERED_ROUTES];
};

/* Fills in the handler to give to the sources. Stop it after a failure too. */
int http_renderer_start(struct http_renderer *renderer, struct snapshot_builder *builder,
                        struct http_handler *handler, struct error *err);

/* After snapshot_builder_stop(). Refuses the requests that wait. Accepts one never started. */
void http_renderer_stop(struct http_renderer *renderer);

#endif

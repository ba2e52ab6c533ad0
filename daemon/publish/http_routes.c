#include "publish/http_routes.h"

#include <stdlib.h>
#include <string.h>

static const char *const content_types[HTTP_VIEW_KINDS] = {
    [HTTP_VIEW_PAGE] = "text/html; charset=utf-8",
    [HTTP_VIEW_METRICS] = "text/plain; version=0.0.4; charset=utf-8",
};

struct pending_view {
    struct http_view view;
    struct http_request *request;
};

static bool has_route(const char *path)
{
    return strcmp(path, "/") == 0 || strcmp(path, "/metrics") == 0 || strcmp(path, "/healthz") == 0;
}

static void end_view(struct http_view *view, const char *text, size_t size,
                     const struct error *failure)
{
    struct pending_view *pending = (struct pending_view *)view;
    if (text)
        http_respond(pending->request, content_types[view->kind], text, size);
    else
        http_respond_error(pending->request, failure);
    free(pending);
}

static int start_view(const struct http_viewer *viewer, struct http_request *request,
                      const char *path, struct error *err)
{
    if (http_admit(request, err))
        return -1;
    struct pending_view *pending = malloc(sizeof *pending);
    if (!pending)
        return error_no_memory(err);
    *pending = (struct pending_view){{.kind = HTTP_VIEW_METRICS, .done = end_view}, request};
    if (strcmp(path, "/") == 0) {
        const char *page = http_query(request, "page");
        pending->view.kind = HTTP_VIEW_PAGE;
        pending->view.model = http_query(request, "model");
        if (page)
            pending->view.page = strtoul(page, NULL, 10) - 1;
    }
    if (viewer->show(viewer->context, &pending->view, err)) {
        free(pending);
        return -1;
    }
    return 0;
}

/* Anybody may ask for the health, so its response names nothing. */
static void get(void *context, struct http_request *request, const char *path)
{
    const struct http_viewer *viewer = context;
    struct error err;
    if (strcmp(path, "/healthz") != 0) {
        if (start_view(viewer, request, path, &err))
            http_respond_error(request, &err);
    } else if (viewer->is_healthy(viewer->context)) {
        http_respond(request, HTTP_PLAIN_TEXT, "ok\n", strlen("ok\n"));
    } else {
        error_set(&err, ERROR_STORAGE, "samples are being refused");
        http_respond_error(request, &err);
    }
}

struct http_handler http_routes_handler(struct http_viewer *viewer)
{
    return (struct http_handler){has_route, get, viewer};
}

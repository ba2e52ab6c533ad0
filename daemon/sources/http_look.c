#include "sources/http_look.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define PLAIN_TEXT "text/plain; charset=utf-8"

bool http_look_has_route(const char *url)
{
    return strcmp(url, "/") == 0 || strcmp(url, "/metrics") == 0 || strcmp(url, "/healthz") == 0;
}

static void set_answer(struct http_look *look, unsigned status, const char *type, const char *text,
                       size_t size)
{
    look->status = status;
    look->response = MHD_create_response_from_buffer(size, (void *)text, MHD_RESPMEM_MUST_COPY);
    if (!look->response)
        return;
    MHD_add_response_header(look->response, "Content-Type", type);
    MHD_add_response_header(look->response, "Cache-Control", "no-store");
    MHD_add_response_header(look->response, "X-Content-Type-Options", "nosniff");
    if (status == MHD_HTTP_UNAUTHORIZED)
        MHD_add_response_header(look->response, "WWW-Authenticate",
                                "Basic realm=\"tanhd\", charset=\"UTF-8\"");
    if (status == MHD_HTTP_METHOD_NOT_ALLOWED)
        MHD_add_response_header(look->response, "Allow", "GET, HEAD");
    /* Or a page that was left open would stay at the refusal. */
    if (status == MHD_HTTP_SERVICE_UNAVAILABLE)
        MHD_add_response_header(look->response, "Refresh", "10");
}

static void set_line(struct http_look *look, unsigned status, const char *line)
{
    char text[sizeof(struct error)];
    snprintf(text, sizeof text, "%s\n", line);
    set_answer(look, status, PLAIN_TEXT, text, strlen(text));
}

static void refuse(struct http_look *look, const struct error *why)
{
    set_line(look,
             why->code == ERROR_FORBIDDEN       ? MHD_HTTP_UNAUTHORIZED
             : why->code == ERROR_UNKNOWN_MODEL ? MHD_HTTP_NOT_FOUND
                                                : MHD_HTTP_SERVICE_UNAVAILABLE,
             why->message);
}

static void end_view(struct http_view *view, const char *text, size_t size,
                     const struct error *failure)
{
    struct http_look *look = (struct http_look *)view;
    if (text)
        set_answer(look, MHD_HTTP_OK,
                   view->kind == HTTP_VIEW_PAGE ? "text/html; charset=utf-8"
                                                : "text/plain; version=0.0.4; charset=utf-8",
                   text, size);
    else
        refuse(look, failure);
    http_site_resume(look->site, look->connection);
}

static int start_view(struct http_look *look, const char *url, struct error *err)
{
    const struct http_site *site = look->site;
    if (http_access_look(&site->access, look->connection, err))
        return -1;
    if (site->is_closed)
        return error_set(err, ERROR_BUSY, "this listener is closing");
    look->view = (struct http_view){.kind = HTTP_VIEW_METRICS, .done = end_view};
    if (strcmp(url, "/") == 0) {
        const char *page =
            MHD_lookup_connection_value(look->connection, MHD_GET_ARGUMENT_KIND, "page");
        look->view.kind = HTTP_VIEW_PAGE;
        look->view.page = page ? strtoul(page, NULL, 10) - 1 : 0;
        look->view.model =
            MHD_lookup_connection_value(look->connection, MHD_GET_ARGUMENT_KIND, "model");
    }
    return site->viewer.show(site->viewer.context, &look->view, err);
}

/* Leaves the answer, unless a viewer has begun on it. Anybody may ask for the health, so that
 * names nothing. */
static void start(struct http_look *look, const char *url, const char *method)
{
    const struct http_viewer *viewer = &look->site->viewer;
    struct error err;
    if (strcmp(method, "GET") != 0 && strcmp(method, "HEAD") != 0) {
        set_line(look, MHD_HTTP_METHOD_NOT_ALLOWED, "this is read with GET; samples go to /write");
    } else if (strcmp(url, "/healthz") == 0) {
        const bool is_healthy = viewer->is_healthy(viewer->context);
        set_line(look, is_healthy ? MHD_HTTP_OK : MHD_HTTP_SERVICE_UNAVAILABLE,
                 is_healthy ? "ok" : "samples are being refused");
    } else if (start_view(look, url, &err)) {
        refuse(look, &err);
    }
}

http_result http_look_answer(struct http_look *look, struct http_site *site,
                             struct MHD_Connection *connection, const char *url, const char *method)
{
    look->site = site;
    look->connection = connection;
    if (!look->status)
        start(look, url, method);
    if (look->status)
        return look->response ? MHD_queue_response(connection, look->status, look->response)
                              : MHD_NO;
    http_site_suspend(site, connection);
    return MHD_YES;
}

void http_look_free(struct http_look *look)
{
    if (look->response)
        MHD_destroy_response(look->response);
}

/* The HTTP listener. libmicrohttpd runs inside the loop, with no thread of its own: the loop
 * watches its epoll descriptor and its timeout, and calls MHD_run(). A request whose response takes
 * time has its connection suspended meanwhile.
 *
 * An address may come up only after the daemon has, so a listener that cannot bind tries again
 * every RETRY_AFTER. One that is stopped takes no more connections, but stays until each suspended
 * request has had its response. */
#include "sources/http.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include <microhttpd.h>

#include "base/times.h"
#include "loop/clock.h"
#include "loop/limits_reached.h"
#include "loop/listen.h"
#include "sources/http_auth.h"
#include "sources/http_write.h"
#include "sources/secret.h"
#include "sources/source.h"

#define MOST_CONNECTIONS 64U
#define IDLE_SECONDS 60U
/* So many more are let in, for so long, to be told that there is no room. Any others are closed. */
#define MOST_TURNED_AWAY 32U
#define TURNED_AWAY_SECONDS 2U
#define RETRY_AFTER (5 * SECOND)

/* Up to this size, a refused body is still read, or its sender would see a broken pipe and not the
 * response. */
#define MOST_DISCARDED ((size_t)256 << 20)

#if MHD_VERSION < 0x00097002
typedef int http_result;
#else
typedef enum MHD_Result http_result;
#endif

struct http {
    struct source source;
    struct http_auth auth;
    const struct http_handler *handler;
    struct http_write_queue writes;

    struct MHD_Daemon *server; /* NULL while it cannot listen. */
    uv_poll_t poll;
    uv_timer_t timer;
    uv_idle_t busy; /* Runs while there is work that no socket will announce. */
    int open_handles;
    char *path;       /* Of its Unix socket, or NULL. */
    size_t suspended; /* Requests whose response is awaited. */
    bool is_closing;
    unsigned connections, turned_away;
};

struct http_request {
    struct http *http;
    struct MHD_Connection *connection;
    size_t received; /* Bytes of its body. */
    bool is_suspended;
    struct http_write *write; /* NULL on the handler's routes. */

    /* The handler's response. */
    unsigned status; /* 0 until it is known. */
    struct MHD_Response *response;
};

static void on_closed(uv_handle_t *handle)
{
    struct http *http = handle->data;
    if (--http->open_handles > 0)
        return;
    free(http->auth.token);
    free(http->path);
    free(http);
}

static void finish_closing(struct http *http)
{
    if (http->server) {
        MHD_run(http->server); /* One run takes up the last answers, and the next sends them. */
        MHD_run(http->server);
        uv_close((uv_handle_t *)&http->poll, on_closed);
        MHD_stop_daemon(http->server);
    }
    uv_close((uv_handle_t *)&http->timer, on_closed);
    uv_close((uv_handle_t *)&http->busy, on_closed);
}

static void on_timer(uv_timer_t *timer);
static void on_busy(uv_idle_t *idle);

static void run(struct http *http)
{
    uv_idle_stop(&http->busy);

    MHD_run(http->server);
    const bool has_more = http_write_queue_advance(&http->writes);
    MHD_UNSIGNED_LONG_LONG wait;
    const bool has_timeout = MHD_get_timeout(http->server, &wait) == MHD_YES;
    if (has_more || (has_timeout && wait == 0))
        uv_idle_start(&http->busy, on_busy);
    else if (has_timeout)
        uv_timer_start(&http->timer, on_timer, wait, 0);
}

static void on_busy(uv_idle_t *idle)
{
    run(idle->data);
}

static void on_readable(uv_poll_t *poll, int status, int events)
{
    (void)status;
    (void)events;
    run(poll->data);
}

/* The intake has room again, or a request has its response. */
static void resume(struct source *source)
{
    struct http *http = (struct http *)source;
    if (http->is_closing && http->suspended == 0)
        finish_closing(http);
    else if (http->server && !http->is_closing)
        uv_idle_start(&http->busy, on_busy);
}

static void suspend_request(struct http_request *request)
{
    request->is_suspended = true;
    request->http->suspended++;
    MHD_suspend_connection(request->connection);
}

static void resume_request(void *context)
{
    struct http_request *request = context;
    request->is_suspended = false;
    request->http->suspended--;
    MHD_resume_connection(request->connection);
    resume(&request->http->source);
}

static int closing_error(struct error *err)
{
    return error_set(err, ERROR_BUSY, "this listener is closing");
}

const char *http_query(const struct http_request *request, const char *name)
{
    return MHD_lookup_connection_value(request->connection, MHD_GET_ARGUMENT_KIND, name);
}

int http_admit(const struct http_request *request, struct error *err)
{
    if (http_auth_check_read(&request->http->auth, request->connection, err))
        return -1;
    if (request->http->is_closing)
        return closing_error(err);
    return 0;
}

static void respond(struct http_request *request, unsigned status, const char *type,
                    const char *text, size_t size)
{
    struct MHD_Response *response =
        MHD_create_response_from_buffer(size, (void *)text, MHD_RESPMEM_MUST_COPY);
    if (response) {
        MHD_add_response_header(response, "Content-Type", type);
        MHD_add_response_header(response, "Cache-Control", "no-store");
        MHD_add_response_header(response, "X-Content-Type-Options", "nosniff");
        if (status == MHD_HTTP_UNAUTHORIZED)
            MHD_add_response_header(response, "WWW-Authenticate",
                                    "Basic realm=\"tanhd\", charset=\"UTF-8\"");
        if (status == MHD_HTTP_METHOD_NOT_ALLOWED)
            MHD_add_response_header(response, "Allow", "GET, HEAD");
        /* Or a page that was left open would stay at the refusal. */
        if (status == MHD_HTTP_SERVICE_UNAVAILABLE)
            MHD_add_response_header(response, "Refresh", "10");
    }
    request->status = status;
    request->response = response;
    if (request->is_suspended)
        resume_request(request);
}

static void respond_line(struct http_request *request, unsigned status, const char *line)
{
    char text[sizeof(struct error)];
    snprintf(text, sizeof text, "%s\n", line);
    respond(request, status, HTTP_PLAIN_TEXT, text, strlen(text));
}

void http_respond(struct http_request *request, const char *type, const char *text, size_t size)
{
    respond(request, MHD_HTTP_OK, type, text, size);
}

void http_respond_error(struct http_request *request, const struct error *why)
{
    unsigned status = MHD_HTTP_SERVICE_UNAVAILABLE;
    if (why->code == ERROR_FORBIDDEN)
        status = MHD_HTTP_UNAUTHORIZED;
    else if (why->code == ERROR_UNKNOWN_MODEL)
        status = MHD_HTTP_NOT_FOUND;
    else if (why->code == ERROR_BAD_REQUEST)
        status = MHD_HTTP_BAD_REQUEST;
    respond_line(request, status, why->message);
}

/* Sends the response, or suspends the request if there is none yet. */
static http_result send_or_suspend(struct http_request *request)
{
    if (request->write) {
        request->status = http_write_status(request->write);
        if (request->status && !request->response)
            request->response = http_write_response(request->write);
    }
    if (!request->status) {
        suspend_request(request);
        return MHD_YES;
    }
    if (!request->response)
        return MHD_NO;
    MHD_add_response_header(request->response, "X-Influxdb-Version", HTTP_INFLUXDB_VERSION);
    return MHD_queue_response(request->connection, request->status, request->response);
}

static http_result turn_away(struct http_request *request)
{
    char text[64];
    snprintf(text, sizeof text, "there may be at most %u connections at once", MOST_CONNECTIONS);
    respond_line(request, MHD_HTTP_SERVICE_UNAVAILABLE, text);
    if (request->response) {
        MHD_add_response_header(request->response, "Retry-After", "10");
        MHD_add_response_header(request->response, "Connection", "close");
    }
    return MHD_YES;
}

static http_result begin_request(struct http_request *request, const char *path, const char *method)
{
    struct http *http = request->http;
    if (MHD_get_connection_info(request->connection, MHD_CONNECTION_INFO_SOCKET_CONTEXT)
            ->socket_context)
        return turn_away(request);
    if (http->handler->has_route(path))
        return MHD_YES;
    request->write =
        http_write_begin(&http->writes, &http->auth, request->connection, path, method);
    if (!request->write)
        return MHD_NO;
    if (strtoull(http_header(request->connection, "Content-Length"), NULL, 10) <= MOST_DISCARDED)
        return MHD_YES;
    http_write_refuse_size(request->write);
    return send_or_suspend(request);
}

/* Starts on a request that has been read to its end, unless its response is known already. */
static void dispatch(struct http_request *request, const char *path, const char *method)
{
    const struct http *http = request->http;
    if (request->status || (request->write && http_write_status(request->write)))
        return;
    if (request->write && http->is_closing) {
        struct error err;
        closing_error(&err);
        http_write_refuse(request->write, &err);
    } else if (request->write) {
        http_write_submit(request->write, resume_request, request);
    } else if (strcmp(method, "GET") == 0 || strcmp(method, "HEAD") == 0) {
        http->handler->get(http->handler->context, request, path);
    } else {
        respond_line(request, MHD_HTTP_METHOD_NOT_ALLOWED,
                     "this is read with GET; samples go to /write");
    }
}

/* It is called for the headers, for each part of the body, at its end, and after a suspension. */
static http_result on_request(void *http, struct MHD_Connection *connection, const char *path,
                              const char *method, const char *version, const char *bytes,
                              size_t *size, void **context)
{
    (void)version;
    struct http_request *request = *context;
    if (!request) {
        request = *context = calloc(1, sizeof *request);
        if (!request)
            return MHD_NO;
        request->http = http;
        request->connection = connection;
        return begin_request(request, path, method);
    }
    if (*size == 0) {
        dispatch(request, path, method);
        return send_or_suspend(request);
    }
    request->received += *size;
    if (request->write)
        http_write_add(request->write, bytes, *size);
    *size = 0;
    return request->received <= MOST_DISCARDED ? MHD_YES : MHD_NO;
}

static void on_request_end(void *unused, struct MHD_Connection *connection, void **context,
                           enum MHD_RequestTerminationCode reason)
{
    (void)unused;
    (void)connection;
    (void)reason;
    struct http_request *request = *context;
    if (!request)
        return;
    http_write_free(request->write);
    if (request->response)
        MHD_destroy_response(request->response);
    free(request);
    *context = NULL;
}

/* At a limit of its own the library would stop accepting, and leave clients to hang. */
static http_result may_connect(void *context, const struct sockaddr *address, socklen_t size)
{
    (void)address;
    (void)size;
    const struct http *http = context;
    return http->connections < MOST_CONNECTIONS || http->turned_away < MOST_TURNED_AWAY ? MHD_YES
                                                                                        : MHD_NO;
}

/* The context of a connection is NULL unless it is to be turned away. */
static void on_connection(void *server, struct MHD_Connection *connection, void **context,
                          enum MHD_ConnectionNotificationCode event)
{
    struct http *http = server;
    if (event == MHD_CONNECTION_NOTIFY_CLOSED) {
        --*(*context ? &http->turned_away : &http->connections);
    } else if (http->connections < MOST_CONNECTIONS) {
        http->connections++;
    } else {
        http->turned_away++;
        *context = http;
        MHD_set_connection_option(connection, MHD_CONNECTION_OPTION_TIMEOUT, TURNED_AWAY_SECONDS);
        limit_note_reached(LIMIT_OF_HTTP_CONNECTIONS);
    }
}

static int serve(struct http *http, int fd, struct error *err)
{
    http->server =
        MHD_start_daemon(MHD_USE_EPOLL | MHD_ALLOW_SUSPEND_RESUME, 0, may_connect, http, on_request,
                         http, MHD_OPTION_LISTEN_SOCKET, fd, MHD_OPTION_CONNECTION_LIMIT,
                         MOST_CONNECTIONS + MOST_TURNED_AWAY + 1, MHD_OPTION_CONNECTION_TIMEOUT,
                         IDLE_SECONDS, MHD_OPTION_NOTIFY_COMPLETED, on_request_end, NULL,
                         MHD_OPTION_NOTIFY_CONNECTION, on_connection, http, MHD_OPTION_END);
    if (!http->server)
        return error_set(err, ERROR_SYSTEM, "libmicrohttpd would not start");
    const int events = MHD_get_daemon_info(http->server, MHD_DAEMON_INFO_EPOLL_FD)->epoll_fd;
    const int cause = uv_poll_init(http->timer.loop, &http->poll, events);
    if (cause) {
        MHD_stop_daemon(http->server);
        http->server = NULL;
        return error_set(err, ERROR_SYSTEM, "watch the listener: %s", uv_strerror(cause));
    }
    http->poll.data = http;
    http->open_handles++;
    uv_poll_start(&http->poll, UV_READABLE, on_readable);
    return 0;
}

/* Reads token_file, at the start and after each reload, and sets the state accordingly. Without
 * one, a listener on loopback still serves the page and the metrics. */
static void read_token(struct source *source)
{
    struct http *http = (struct http *)source;
    const struct http_settings *settings = source->section.settings;
    struct http_auth *auth = &http->auth;
    struct error err;
    free(auth->token);
    auth->token = NULL;
    if (settings->token_file)
        auth->token = secret_read(settings->token_file, &err);
    else
        error_set(&err, ERROR_CONFIG, "%s, where %s needs a token; set token_file",
                  settings->listen.text, auth->is_loopback ? "writing" : "all but /healthz");
    if (!http->server)
        return;
    if (auth->token || !auth->is_tcp)
        source_set_state(source, SOURCE_LISTENING, settings->listen.text);
    else if (auth->is_loopback && !settings->token_file)
        source_set_state(source, SOURCE_LISTENING, err.message);
    else
        source_set_state(source, SOURCE_FAILED, err.message);
}

static void try_to_listen(struct http *http)
{
    const struct address *address = &source_settings(&http->source)->http.listen;
    struct error err;
    const int fd = address->path ? listen_on_path(address->path, &err)
                                 : listen_on_port(address->host, address->port, &err);
    if (fd < 0 || serve(http, fd, &err)) {
        source_set_state(&http->source, SOURCE_FAILED, err.message);
        clock_set_timer(&http->timer, on_timer, RETRY_AFTER);
        return;
    }
    http->path = address->path ? strdup(address->path) : NULL;
    http->auth.is_tcp = !address->path;
    http->auth.is_loopback = !address->path && http_is_loopback(address->host);
    read_token(&http->source);
}

static void on_timer(uv_timer_t *timer)
{
    struct http *http = timer->data;
    if (http->server)
        run(http);
    else
        try_to_listen(http);
}

/* Only a new address restarts it. A new token_file is taken up in place. */
static bool find_section(const struct settings *settings, size_t index,
                         struct source_section *section)
{
    *section = (struct source_section){NULL, settings->http.listen.text, &settings->http};
    return index == 0 && settings->http.listen.text;
}

static int start(struct source *source, const struct source_environment *environment,
                 struct error *err)
{
    (void)err;
    struct http *http = (struct http *)source;
    http->handler = environment->http;
    http->writes.source = source;
    STAILQ_INIT(&http->writes.waiting);
    uv_timer_init(source->intake->host.loop, &http->timer);
    uv_idle_init(source->intake->host.loop, &http->busy);
    http->timer.data = http->busy.data = http;
    http->open_handles = 2;
    try_to_listen(http);
    return 0;
}

static void stop(struct source *source)
{
    struct http *http = (struct http *)source;
    struct error why;
    closing_error(&why);
    http_write_queue_abandon(&http->writes, &why);
    if (http->server) {
        uv_poll_stop(&http->poll);
        close(MHD_quiesce_daemon(http->server));
    }
    if (http->path)
        listen_remove_path(http->path);
    uv_timer_stop(&http->timer);
    uv_idle_stop(&http->busy);
    http->is_closing = true; /* Only now, or the last abandoned write would finish the closing. */
    resume(source);
}

const struct source_driver http_driver = {
    .name = "http",
    .size = sizeof(struct http),
    .find_section = find_section,
    .start = start,
    .stop = stop,
    .resume = resume,
    .reload = read_token,
};

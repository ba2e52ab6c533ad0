#include "sources/http.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/times.h"
#include "loop/clock.h"
#include "loop/listen.h"
#include "sources/http_request.h"
#include "sources/secret.h"

#define MOST_CONNECTIONS 64U
#define IDLE_SECONDS 60U
#define RETRY_AFTER (5 * SECOND)

struct http {
    struct http_site site;
    struct MHD_Daemon *server; /* NULL while it cannot listen. */
    uv_poll_t poll;
    uv_timer_t timer;
    uv_idle_t busy; /* Runs while there is work that no socket will announce. */
    int open_handles;
    char *path; /* Of its Unix socket, or NULL. */
    bool is_closing;
    bool has_lost_connection; /* In this run. */
};

static const struct http_settings *settings_of(const struct http *http)
{
    return &(*http->site.source.intake->host.settings)->http;
}

static void on_closed(uv_handle_t *handle)
{
    struct http *http = handle->data;
    if (--http->open_handles > 0)
        return;
    free(http->site.access.token);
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
    http->has_lost_connection = false;
    MHD_run(http->server);
    const bool has_more = http_writes_advance(&http->site.writes, &http->site.source);
    MHD_UNSIGNED_LONG_LONG wait;
    const bool has_timeout = MHD_get_timeout(http->server, &wait) == MHD_YES;
    if (has_more || http->has_lost_connection || (has_timeout && wait == 0))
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

void http_resume(struct http *http)
{
    if (http->is_closing && http->site.suspended == 0)
        finish_closing(http);
    else if (http->server && !http->is_closing)
        uv_idle_start(&http->busy, on_busy);
}

static void on_answered(struct http_site *site)
{
    http_resume((struct http *)site);
}

/* At its limit the library stops watching the listener, until the run after one has closed. */
static void on_connection(void *http, struct MHD_Connection *connection, void **context,
                          enum MHD_ConnectionNotificationCode news)
{
    (void)connection;
    (void)context;
    ((struct http *)http)->has_lost_connection |= news == MHD_CONNECTION_NOTIFY_CLOSED;
}

static int serve(struct http *http, int fd, struct error *err)
{
    http->server = MHD_start_daemon(
        MHD_USE_EPOLL | MHD_ALLOW_SUSPEND_RESUME, 0, NULL, NULL, http_request_handle, &http->site,
        MHD_OPTION_LISTEN_SOCKET, fd, MHD_OPTION_CONNECTION_LIMIT, MOST_CONNECTIONS,
        MHD_OPTION_CONNECTION_TIMEOUT, IDLE_SECONDS, MHD_OPTION_NOTIFY_COMPLETED, http_request_end,
        NULL, MHD_OPTION_NOTIFY_CONNECTION, on_connection, http, MHD_OPTION_END);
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

/* Without a token_file, a listener on loopback still serves the page and the metrics. */
void http_read_token(struct http *http)
{
    const struct http_settings *settings = settings_of(http);
    struct http_access *access = &http->site.access;
    struct error err;
    free(access->token);
    access->token = settings->token_file ? secret_read(settings->token_file, &err) : NULL;
    if (!settings->token_file)
        error_set(&err, ERROR_CONFIG, "%s, where %s needs a token; set token_file",
                  settings->listen.text, access->is_loopback ? "writing" : "all but /healthz");
    if (!http->server)
        return;
    if (access->token || !access->is_tcp)
        source_set_state(&http->site.source, "listening", settings->listen.text);
    else
        source_set_state(&http->site.source,
                         access->is_loopback && !settings->token_file ? "listening" : "failed",
                         err.message);
}

/* An address may come up only after the daemon has. */
static void try_to_listen(struct http *http)
{
    const struct address *address = &settings_of(http)->listen;
    struct error err;
    const int fd = address->path ? listen_on_path(address->path, &err)
                                 : listen_on_port(address->host, address->port, &err);
    if (fd < 0 || serve(http, fd, &err)) {
        source_set_state(&http->site.source, "failed", err.message);
        clock_set_timer(&http->timer, on_timer, RETRY_AFTER);
        return;
    }
    http->path = address->path ? strdup(address->path) : NULL;
    http->site.access.is_tcp = !address->path;
    http->site.access.is_loopback = !address->path && http_is_loopback(address->host);
    http_read_token(http);
}

static void on_timer(uv_timer_t *timer)
{
    struct http *http = timer->data;
    if (http->server)
        run(http);
    else
        try_to_listen(http);
}

struct http *http_open(struct intake *intake, const struct http_viewer *viewer, struct error *err)
{
    struct http *http = calloc(1, sizeof *http);
    if (!http) {
        error_no_memory(err);
        return NULL;
    }
    source_init(&http->site.source, intake, "http", NULL);
    STAILQ_INIT(&http->site.writes);
    http->site.viewer = *viewer;
    http->site.on_answered = on_answered;
    uv_timer_init(intake->host.loop, &http->timer);
    uv_idle_init(intake->host.loop, &http->busy);
    http->timer.data = http->busy.data = http;
    http->open_handles = 2;
    try_to_listen(http);
    return http;
}

void http_close(struct http *http)
{
    if (!http)
        return;
    struct error why;
    error_set(&why, ERROR_BUSY, "this listener is closing");
    http->site.is_closed = true;
    http_writes_abandon(&http->site.writes, &why);
    if (http->server) {
        uv_poll_stop(&http->poll);
        close(MHD_quiesce_daemon(http->server));
    }
    if (http->path)
        listen_remove_path(http->path);
    uv_timer_stop(&http->timer);
    uv_idle_stop(&http->busy);
    http->is_closing = true;
    http_resume(http);
}

const struct source *http_source(const struct http *http)
{
    return &http->site.source;
}

#include "serve/daemon.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/array.h"
#include "loop/listen.h"
#include "loop/log.h"
#include "serve/commit.h"
#include "serve/configure.h"
#include "serve/connection.h"
#include "serve/rounds.h"

/* Makes each folder on the way to the last slash of `path`. */
static int make_parents(char *path, struct error *err)
{
    for (char *slash = strchr(path + 1, '/'); slash; slash = strchr(slash + 1, '/')) {
        *slash = '\0';
        const bool failed = mkdir(path, 0755) != 0 && errno != EEXIST;
        if (failed)
            error_set(err, ERROR_SYSTEM, "make the folder %s: %s", path, strerror(errno));
        *slash = '/';
        if (failed)
            return -1;
    }
    return 0;
}

/* The kernel drops the lock however the process ends, so none is ever stale. */
static int lock_state(struct daemon *daemon, struct error *err)
{
    if (make_parents(daemon->state, err))
        return -1;
    if (mkdir(daemon->state, 0750) == 0 || errno == EEXIST)
        daemon->state_lock = open(daemon->state, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (daemon->state_lock >= 0 && flock(daemon->state_lock, LOCK_EX | LOCK_NB) == 0)
        return 0;
    if (errno == EWOULDBLOCK)
        return error_set(err, ERROR_BUSY, "another tanhd is already using %s", daemon->state);
    return error_set(err, ERROR_SYSTEM, "use the state folder %s: %s", daemon->state,
                     strerror(errno));
}

static void close_handle(uv_handle_t *handle, void *context)
{
    (void)context;
    if (!uv_is_closing(handle))
        uv_close(handle, NULL);
}

/* In this order, so that every write that was taken is committed and then acknowledged. */
static void stop(struct daemon *daemon)
{
    daemon->stopping = true;
    sources_stop(&daemon->sources);
    writer_stop(daemon->writer);
    rounds_stop(daemon->rounds);
    connections_close(daemon);
    if (daemon->is_listening)
        unlink(daemon->socket);
    uv_walk(&daemon->loop, close_handle, NULL);
}

static void on_signal(uv_signal_t *handle, int number)
{
    struct daemon *daemon = handle->data;
    if (daemon->stopping)
        return;
    if (number == SIGHUP) {
        configure_reload(daemon, NULL);
        return;
    }
    log_info("stopping");
    stop(daemon);
}

static void watch_signals(struct daemon *daemon)
{
    static const int numbers[ARRAY_LENGTH(daemon->signals)] = {SIGTERM, SIGINT, SIGHUP};
    /* Both are better met as the error of the write that caused them. */
    signal(SIGPIPE, SIG_IGN);
    signal(SIGXFSZ, SIG_IGN);
    for (size_t i = 0; i < ARRAY_LENGTH(numbers); i++) {
        uv_signal_init(&daemon->loop, &daemon->signals[i]);
        daemon->signals[i].data = daemon;
        uv_signal_start(&daemon->signals[i], on_signal, numbers[i]);
    }
}

static int open_state(struct daemon *daemon, const struct settings *settings, struct error *err)
{
    daemon->state = strdup(settings->state);
    daemon->socket = strdup(settings->socket);
    if (!daemon->state || !daemon->socket)
        return error_no_memory(err);
    if (lock_state(daemon, err))
        return -1;
    daemon->store = store_open(daemon->state, err);
    if (!daemon->store)
        return -1;
    return store_read_catalog(store_reader(daemon->store), &daemon->catalog, err);
}

static void on_connection(uv_stream_t *listener, int status)
{
    if (status == 0)
        connection_accept(listener->data);
    else
        log_warning("accept a client: %s", uv_strerror(status));
}

/* The main socket comes last, so whoever can reach it finds the others open too. */
static int start_listening(struct daemon *daemon, struct error *err)
{
    const struct intake_host host = commit_host(daemon);
    uv_pipe_init(&daemon->loop, &daemon->listener, false);
    daemon->listener.data = daemon;
    daemon->is_listening =
        sources_start(&daemon->sources, &host, daemon->socket, err) == 0 &&
        listen_with_pipe(&daemon->listener, daemon->socket, on_connection, err) == 0;
    return daemon->is_listening ? 0 : -1;
}

static int start(struct daemon *daemon, struct settings *settings, struct error *err)
{
    watch_signals(daemon);
    uv_timer_init(&daemon->loop, &daemon->prediction_timer);
    uv_timer_init(&daemon->loop, &daemon->watch_timer);
    daemon->prediction_timer.data = daemon->watch_timer.data = daemon;
    daemon->rounds = rounds_start(daemon, err);
    if (!daemon->rounds || open_state(daemon, settings, err)) {
        settings_free(settings);
        return -1;
    }
    if (configure_first(daemon, settings, err))
        return -1;
    daemon->writer = writer_start(&daemon->loop, daemon->store, err);
    if (!daemon->writer || make_parents(daemon->socket, err) || start_listening(daemon, err))
        return -1;
    log_info("version " TANHD_VERSION " is listening on %s, with %" PRId64 " samples in %s",
             daemon->socket, daemon->catalog.samples, daemon->state);
    return 0;
}

static void release(struct daemon *daemon)
{
    sources_free(&daemon->sources);
    configure_release(daemon);
    following_clear(&daemon->following);
    catalog_free(&daemon->catalog);
    store_close(daemon->store);
    if (daemon->state_lock >= 0)
        close(daemon->state_lock);
    free(daemon->state);
    free(daemon->socket);
    uv_loop_close(&daemon->loop);
}

int daemon_run(const char *config_path, struct settings *settings, struct error *err)
{
    struct daemon daemon = {.config_path = config_path, .state_lock = -1};
    const int cause = uv_loop_init(&daemon.loop);
    if (cause) {
        settings_free(settings);
        return error_set(err, ERROR_SYSTEM, "start the event loop: %s", uv_strerror(cause));
    }
    const int result = start(&daemon, settings, err);
    if (result)
        stop(&daemon);
    uv_run(&daemon.loop, UV_RUN_DEFAULT);
    release(&daemon);
    return result;
}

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
#include "loop/clock.h"
#include "loop/listen.h"
#include "loop/log.h"
#include "loop/service.h"
#include "serve/commit.h"
#include "serve/configure.h"
#include "serve/events.h"
#include "serve/heartbeat.h"
#include "serve/rounds.h"
#include "serve/viewer.h"

/* The kernel drops the lock however the process ends, so none is ever stale. */
static int lock_state(struct daemon *daemon, struct error *err)
{
    if (make_parent_folders(daemon->state, err))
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

static void close_handle(uv_handle_t *handle, void *clients)
{
    if (!uv_is_closing(handle) && !clients_need(clients, handle))
        uv_close(handle, NULL);
}

/* In this order, so that every write that was taken is committed and then acknowledged. */
static void stop(struct daemon *daemon)
{
    daemon->stopping = true;
    service_notify("STOPPING=1");
    viewer_stop(daemon->viewer);
    sources_stop(&daemon->sources);
    writer_stop(daemon->writer);
    rounds_stop(daemon->rounds);
    clients_close(daemon);
    uv_walk(&daemon->loop, close_handle, &daemon->clients);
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
    daemon->store = store_open(daemon->state, settings->max_size, err);
    return daemon->store ? 0 : -1;
}

static int read_state(struct daemon *daemon, struct settings *settings, struct error *err)
{
    struct store_reader *reader = store_reader(daemon->store);
    struct catalog *catalog = &daemon->catalog;
    struct timeline_marks marks;
    catalog_free(catalog);
    if (store_read_catalog(reader, catalog, err) || store_read_arrival(reader, &marks, err))
        return -1;
    clock_start(&marks);
    /* By the last arrival, since the date of such a sample may have come by now. */
    const int64_t last = marks.newest < clock_wall() ? marks.newest + MINUTE : clock_wall();
    catalog_mark_ahead(catalog, time_add(last, RECENT_AHEAD));
    return configure_first(daemon, settings, err);
}

/* Takes over the settings, even on failure. */
static int load_state(struct daemon *daemon, struct settings *settings, struct error *err)
{
    if (open_state(daemon, settings, err) == 0 &&
        (read_state(daemon, settings, err) == 0 ||
         (store_replace_if_damaged(daemon->store, err) == 0 &&
          read_state(daemon, settings, err) == 0)))
        return 0;
    settings_free(settings);
    return -1;
}

/* The main socket comes last, so whoever can reach it finds the others open too. */
static int start_listening(struct daemon *daemon, struct error *err)
{
    const struct intake_host host = commit_host(daemon);
    daemon->viewer = viewer_start(daemon, err);
    if (!daemon->viewer)
        return -1;
    daemon->http_viewer = viewer_for_http(daemon->viewer);
    daemon->sources.http_handler = http_routes_handler(&daemon->http_viewer);
    daemon->sources.mqtt_handler = mqtt_publisher_handler(&daemon->mqtt, events_feed(daemon));
    if (sources_start(&daemon->sources, &host, daemon->socket, err))
        return -1;
    return clients_listen(daemon, err);
}

static int start(struct daemon *daemon, struct settings *settings, struct error *err)
{
    watch_signals(daemon);
    uv_timer_init(&daemon->loop, &daemon->prediction_timer);
    uv_timer_init(&daemon->loop, &daemon->watch_timer);
    daemon->prediction_timer.data = daemon->watch_timer.data = daemon;
    daemon->rounds = rounds_start(daemon, err);
    if (!daemon->rounds) {
        settings_free(settings);
        return -1;
    }
    if (load_state(daemon, settings, err) || upkeep_start(daemon, err) ||
        start_listening(daemon, err))
        return -1;
    log_info("version " TANHD_VERSION " is listening on %s, with %" PRId64 " samples in %s",
             daemon->socket, daemon->catalog.samples, daemon->state);
    heartbeat_start(daemon);
    return 0;
}

static void release(struct daemon *daemon)
{
    sources_free(&daemon->sources);
    upkeep_free(&daemon->upkeep);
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

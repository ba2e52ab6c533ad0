#include "app/daemon.h"

#include <inttypes.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>

#include "app/heartbeat.h"
#include "app/state_folder.h"
#include "base/array.h"
#include "base/times.h"
#include "config/load.h"
#include "loop/clock.h"
#include "loop/heap.h"
#include "loop/log.h"
#include "loop/service.h"
#include "models/eval_scheduler.h"
#include "models/known_inputs.h"
#include "models/trouble_log.h"
#include "ops/operations.h"
#include "protocol/message.h"
#include "publish/fleet_exchange.h"
#include "publish/http_renderer.h"
#include "publish/modbus_outputs.h"
#include "publish/waveform_alarms.h"
#include "samples/recorder.h"
#include "store/upkeep.h"

#define LOOK_AT_DISK_EVERY (5 * SECOND)

/* No part knows of this struct. Each is given the handles that it needs, and all last until the
 * loop has ended. */
struct daemon {
    uv_loop_t loop;
    uv_signal_t signals[3];
    const char *config_path;
    struct settings *settings; /* A reload replaces them. */
    struct state_folder state; /* A reload changes neither this nor the socket. */
    char *socket;
    uv_timer_t disk_timer; /* Runs while the disk is read-only. */
    bool starts_again;

    /* These three are used only by the writer's jobs, once that has started. */
    struct store *store;
    struct evaluators evaluators;
    struct monitors monitors;

    struct samples samples;
    struct housekeeping housekeeping;
    struct recorder recorder;

    struct registry registry;
    struct deployer deployer;
    struct eval_scheduler eval_scheduler;
    struct monitor_scheduler monitor_scheduler;
    struct fleet_scheduler fleet_scheduler;
    struct trouble_log trouble_log;
    struct rounds rounds;
    struct cache_planner cache_planner;

    struct sources sources;
    struct server server;
    struct services services;

    struct events events;
    struct modbus_outputs modbus_outputs;
    struct fleet_exchange fleet_exchange;
    struct registry_listener waveform_alarms;
    struct latency predict_latency;
    struct snapshot_builder snapshots;
    struct http_renderer renderer;
    struct heartbeat heartbeat;
};

/* Settings, with what the store has of their models. It is whole before any of it takes effect. */
struct configuration {
    struct settings *settings;
    struct model_state states[MODEL_SLOTS];
};

static void free_states(struct configuration *configuration)
{
    for (size_t i = 0; i < MODEL_SLOTS; i++)
        model_state_free(&configuration->states[i]);
}

static int load_states(struct daemon *daemon, struct configuration *next, int64_t now,
                       struct error *err)
{
    if (evaluators_load(&daemon->evaluators, daemon->store, next->settings, now, next->states, err))
        return -1;
    return monitors_load(&daemon->monitors, daemon->store, next->settings, next->states, err);
}

/* Puts `next` into effect, and leaves the old settings in its place. */
static int configure(struct daemon *daemon, struct configuration *next, struct error *err)
{
    struct settings *old = daemon->settings;
    daemon->samples.settings = daemon->settings = next->settings;
    next->settings = old;
    registry_configure(&daemon->registry, daemon->settings, next->states);
    for (size_t i = 0; i < daemon->registry.count; i++)
        if (daemon->registry.models[i]->outdated)
            log_info("model %s: the configuration has changed; the old version serves until a "
                     "round replaces it",
                     daemon->settings->models[i].name);
    return cache_planner_plan(&daemon->cache_planner, err);
}

/* It is a job of the writer because that puts it in order with the commits: the versions that it
 * reads are exactly those that the loop has seen when it ends. */
struct reload {
    struct store_job job;
    struct daemon *daemon;
    struct request *request; /* NULL for a signal. */
    int64_t now;
    struct configuration next;
    struct store_rules *rules;
    bool failed;
    struct error err;
};

/* Its own failure must not undo the writes that share its transaction. */
static int run_reload(struct store_job *job, struct store *store, struct error *err)
{
    (void)store;
    (void)err;
    struct reload *reload = (struct reload *)job;
    struct configuration *next = &reload->next;
    next->settings = settings_load(reload->daemon->config_path, NULL, &reload->err);
    if (next->settings)
        reload->rules = housekeeping_rules(next->settings, &reload->err);
    reload->failed = !reload->rules || load_states(reload->daemon, next, reload->now, &reload->err);
    return 0;
}

static void warn(json_t *warnings, const char *text)
{
    log_warning("%s", text);
    json_array_append_new(warnings, message_text(text));
}

/* `warnings` may be NULL. */
static void warn_of_known_inputs(const struct settings *settings, json_t *warnings)
{
    for (size_t i = 0; i < settings->model_count; i++) {
        char shortfall[KNOWN_SHORTFALL_SIZE], text[KNOWN_SHORTFALL_SIZE + NAME_SIZE + 8];
        if (!known_inputs_describe_shortfall(settings->models[i].spec, settings, shortfall))
            continue;
        snprintf(text, sizeof text, "model %s %s", settings->models[i].name, shortfall);
        warn(warnings, text);
    }
}

static void complete_reload(struct reload *reload)
{
    struct daemon *daemon = reload->daemon;
    json_t *warnings = json_array();
    if (configure(daemon, &reload->next, &reload->err))
        warn(warnings, "predictions from new inputs will have to read the store: out of memory");
    if (!daemon->samples.stopping) {
        sources_reconfigure(&daemon->sources);
        housekeeping_reconfigure(&daemon->housekeeping, reload->rules);
        reload->rules = NULL;
    }
    backoff_reset(&daemon->rounds.backoff, daemon->settings->device);
    log_info("reloaded %s", daemon->config_path);

    warn_of_known_inputs(daemon->settings, warnings);
    if (strcmp(daemon->settings->state, daemon->state.path) != 0)
        warn(warnings, "[daemon] state has changed; that takes effect at the next start");
    if (strcmp(daemon->settings->socket, daemon->socket) != 0)
        warn(warnings, "[daemon] socket has changed; that takes effect at the next start");
    if (reload->request)
        json_writer_value(&reload->request->reply, "warnings", warnings);
    else
        json_decref(warnings);
}

static void free_reload(void *data)
{
    struct reload *reload = data;
    free_states(&reload->next);
    settings_free(reload->next.settings);
    store_rules_free(reload->rules);
    free(reload);
}

static void reply_to_reload(void *request, const struct error *failure)
{
    (void)failure;
    request_succeed(request);
}

static void after_reload(struct store_job *job, const struct error *failure)
{
    struct reload *reload = (struct reload *)job;
    if (!failure && reload->failed)
        failure = &reload->err;
    if (failure)
        log_error("keeping the old configuration: %s", failure->message);
    else
        complete_reload(reload);
    heartbeat_end_reload(&reload->daemon->heartbeat, failure);
    if (reload->request && failure)
        request_fail(reload->request, failure);
    else if (reload->request) /* Behind the job that fills the cache for the new models. */
        intake_flush_then(&reload->daemon->samples.intake, reply_to_reload, reload->request);
    heap_release_later(free_reload, reload);
}

/* Reads the file again, off the loop. A failure changes nothing. */
static void start_reload(void *context, struct request *request)
{
    struct daemon *daemon = context;
    struct reload *reload = malloc(sizeof *reload);
    if (!reload) {
        log_error("keeping the old configuration: out of memory");
        if (request)
            request_reply(request, NULL);
        return;
    }
    *reload = (struct reload){
        {.run = run_reload, .done = after_reload}, daemon, request, .now = clock_rows_until()};
    heartbeat_begin_reload(&daemon->heartbeat);
    intake_flush(&daemon->samples.intake);
    writer_submit(daemon->samples.writer, &reload->job);
}

static void close_handle(uv_handle_t *handle, void *server)
{
    if (!uv_is_closing(handle) && !server_needs(server, handle))
        uv_close(handle, NULL);
}

/* In this order, so that every write that was taken is committed and then acknowledged. */
static void stop(struct daemon *daemon)
{
    if (!daemon->starts_again)
        service_notify("STOPPING=1");
    server_stop(&daemon->server);
    snapshot_builder_stop(&daemon->snapshots);
    http_renderer_stop(&daemon->renderer);
    sources_stop(&daemon->sources);
    samples_stop(&daemon->samples);
    fleet_scheduler_stop(&daemon->fleet_scheduler);
    recorder_stop(&daemon->recorder);
    writer_stop(daemon->samples.writer);
    rounds_stop(&daemon->rounds);
    server_close(&daemon->server);
    uv_walk(&daemon->loop, close_handle, &daemon->server);
}

static void on_signal(uv_signal_t *handle, int number)
{
    struct daemon *daemon = handle->data;
    if (daemon->samples.stopping)
        return;
    if (number == SIGHUP) {
        start_reload(daemon, NULL);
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

/* Gives each part the handles that it needs. Nothing here touches the disk. */
static int join_parts(struct daemon *daemon, struct error *err)
{
    struct registry *registry = &daemon->registry;
    struct samples *samples = &daemon->samples;
    samples->loop = &daemon->loop;
    daemon->deployer = (struct deployer){registry, &daemon->evaluators, samples};
    daemon->heartbeat = (struct heartbeat){registry, .samples = samples};
    /* One at a time, which leaves the pages of unused journals untouched. */
    daemon->snapshots.registry = registry;
    daemon->snapshots.samples = samples;
    daemon->snapshots.housekeeping = &daemon->housekeeping;
    daemon->snapshots.recorder = &daemon->recorder;
    daemon->snapshots.rounds = &daemon->rounds;
    daemon->snapshots.sources = &daemon->sources;
    daemon->snapshots.predict_latency = &daemon->predict_latency;
    daemon->snapshots.reload_failure = &daemon->heartbeat.reload_failure;
    daemon->services = (struct services){
        .registry = registry,
        .samples = samples,
        .housekeeping = &daemon->housekeeping,
        .deployer = &daemon->deployer,
        .rounds = &daemon->rounds,
        .monitors = &daemon->monitor_scheduler,
        .fleets = &daemon->fleet_scheduler,
        .sources = &daemon->sources,
        .events = &daemon->events,
        .snapshots = &daemon->snapshots,
        .predict_latency = &daemon->predict_latency,
        .reload = start_reload,
        .reload_context = daemon,
    };
    daemon->server.dispatcher = operations_dispatcher(&daemon->loop, &daemon->services);

    recorder_start(&daemon->recorder, samples);
    if (rounds_start(&daemon->rounds, &daemon->deployer, &daemon->monitor_scheduler, err))
        return -1;
    monitor_scheduler_start(&daemon->monitor_scheduler, registry, &daemon->monitors,
                            &daemon->recorder);
    eval_scheduler_start(&daemon->eval_scheduler, &daemon->deployer);
    fleet_scheduler_start(&daemon->fleet_scheduler, registry, samples);
    trouble_log_start(&daemon->trouble_log, registry);
    cache_planner_start(&daemon->cache_planner, registry, samples);
    daemon->sources.mqtt_handlers[MQTT_PUBLISHER] =
        events_start(&daemon->events, registry, &daemon->recorder, &daemon->server);
    daemon->modbus_outputs = (struct modbus_outputs){registry, samples};
    daemon->sources.modbus_handler = modbus_outputs_handler(&daemon->modbus_outputs);
    daemon->sources.mqtt_handlers[MQTT_FLEET] =
        fleet_exchange_start(&daemon->fleet_exchange, &daemon->fleet_scheduler);
    waveform_alarms_start(&daemon->waveform_alarms, registry, &daemon->sources);
    snapshot_builder_start(&daemon->snapshots);
    return http_renderer_start(&daemon->renderer, &daemon->snapshots, &daemon->sources.http_handler,
                               err);
}

static int read_store(struct daemon *daemon, struct configuration *first, struct error *err)
{
    free_states(first);
    evaluators_clear(&daemon->evaluators);
    if (samples_load(&daemon->samples, daemon->store, err))
        return -1;
    return load_states(daemon, first, clock_rows_until(), err);
}

static int open_state(struct daemon *daemon, struct configuration *first, struct error *err)
{
    daemon->socket = strdup(first->settings->socket);
    if (!daemon->socket)
        return error_no_memory(err);
    daemon->store = state_folder_open(&daemon->state, first->settings, err);
    if (!daemon->store)
        return -1;
    daemon->samples.settings = first->settings;
    daemon->samples.state = daemon->state.path;
    daemon->samples.folder = daemon->state.stand_in ? daemon->state.stand_in : daemon->state.path;
    if (read_store(daemon, first, err) &&
        (store_replace_if_damaged(daemon->store, err) || read_store(daemon, first, err)))
        return -1;
    if (configure(daemon, first, err))
        return -1;
    warn_of_known_inputs(daemon->settings, NULL);
    fleet_scheduler_load(&daemon->fleet_scheduler, daemon->store);
    if (samples_fill_cache(&daemon->samples, daemon->store, err) == 0)
        return 0;
    return store_replace_if_damaged(daemon->store, err)
               ? -1
               : samples_fill_cache(&daemon->samples, daemon->store, err);
}

static void look_at_disk(uv_timer_t *timer)
{
    struct daemon *daemon = timer->data;
    if (state_folder_is_read_only(&daemon->state)) {
        clock_set_timer(timer, look_at_disk, LOOK_AT_DISK_EVERY);
        return;
    }
    log_info("%s can be written again, so tanhd starts anew", daemon->state.path);
    daemon->starts_again = true;
    stop(daemon);
}

static void serve_without_disk(struct daemon *daemon)
{
    log_error("refusing samples: %s", daemon->state.refusal.message);
    daemon->samples.failure = daemon->state.refusal;
    daemon->samples.is_read_only = true;
    uv_timer_init(&daemon->loop, &daemon->disk_timer);
    daemon->disk_timer.data = daemon;
    clock_set_timer(&daemon->disk_timer, look_at_disk, LOOK_AT_DISK_EVERY);
}

/* The main socket comes last, so whoever can reach it finds the others open too. */
static int start(struct daemon *daemon, struct configuration *first, struct error *err)
{
    heap_start(&daemon->loop);
    watch_signals(daemon);
    if (join_parts(daemon, err) || open_state(daemon, first, err) ||
        housekeeping_start(&daemon->housekeeping, &daemon->samples, daemon->store, err) ||
        sources_start(&daemon->sources, &daemon->samples.intake, daemon->socket, daemon->state.path,
                      err) ||
        server_listen(&daemon->server, daemon->socket, err))
        return -1;
    log_info("version " TANHD_VERSION " is listening on %s, with %" PRId64 " samples in %s",
             daemon->socket, daemon->samples.catalog.samples, daemon->state.path);
    if (daemon->state.stand_in)
        serve_without_disk(daemon);
    heap_note_freed(HEAP_BURST_BYTES); /* By reading the models. */
    heartbeat_start(&daemon->heartbeat);
    return 0;
}

static void release(struct daemon *daemon)
{
    sources_await_threads();
    housekeeping_free(&daemon->housekeeping);
    recorder_free(&daemon->recorder);
    rounds_free(&daemon->rounds);
    monitor_scheduler_free(&daemon->monitor_scheduler);
    registry_free(&daemon->registry);
    monitors_clear(&daemon->monitors);
    evaluators_clear(&daemon->evaluators);
    samples_free(&daemon->samples);
    settings_free(daemon->settings);
    store_end_upkeep(daemon->store);
    store_close(daemon->store);
    state_folder_release(&daemon->state);
    free(daemon->socket);
    uv_loop_close(&daemon->loop);
    free(daemon);
}

/* If it is to start again, this leaves its settings in *again. */
static int run_once(const char *config_path, struct settings *settings, struct settings **again,
                    struct error *err)
{
    struct daemon *daemon = calloc(1, sizeof *daemon);
    const int cause = daemon ? uv_loop_init(&daemon->loop) : UV_ENOMEM;
    if (cause) {
        free(daemon);
        settings_free(settings);
        return error_set(err, ERROR_SYSTEM, "start the event loop: %s", uv_strerror(cause));
    }
    daemon->config_path = config_path;

    struct configuration first = {.settings = settings};
    const int result = start(daemon, &first, err);
    free_states(&first);
    settings_free(first.settings);
    if (result)
        stop(daemon);
    uv_run(&daemon->loop, UV_RUN_DEFAULT);
    if (daemon->starts_again) {
        *again = daemon->settings;
        daemon->settings = NULL;
    }
    release(daemon);
    return result;
}

int daemon_run(const char *config_path, struct settings *settings, struct error *err)
{
    int result = 0;
    for (struct settings *again; settings; settings = again) {
        again = NULL;
        result = run_once(config_path, settings, &again, err);
    }
    return result;
}

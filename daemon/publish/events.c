#include "publish/events.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/times.h"
#include "loop/clock.h"
#include "loop/log.h"
#include "protocol/message.h"
#include "protocol/reports.h"
#include "publish/messages.h"
#include "publish/monitor_summary.h"

/* Steps are counted on the wall clock, so the timer must not sleep through its being set. */
#define LONGEST_SLEEP MINUTE

#define ANOMALY_LOG_INTERVAL (10 * MINUTE) /* For each model. */

const char *const event_names[EVENT_KINDS] = {"model",   "prediction", "drift",
                                              "anomaly", "round",      "alarm"};

static struct json_writer begin_event(enum event_kind kind)
{
    struct json_writer line = {0};
    json_writer_open(&line, NULL, '{');
    json_writer_text(&line, "event", event_names[kind]);
    return line;
}

/* Frees the line. */
static void broadcast(const struct events *events, enum event_kind kind, const char *model,
                      struct json_writer *line)
{
    json_writer_close(line, "}\n");
    server_broadcast(events->server, kind, model, line);
    free(line->text);
}

/* A step with no prediction is an event too, which says why. One that is not due is for a broker
 * that has just come. */
static void publish_prediction(struct events *events, const struct prediction *prediction,
                               bool is_due, const struct error *failure)
{
    const struct model *model = registry_find(events->registry, prediction->name, NULL);
    if (model)
        mqtt_publisher_send_prediction(&events->mqtt, model->settings, prediction, failure);
    if (model && is_due)
        prediction_log_add(&events->log, model, prediction, failure != NULL);
    if (!is_due || !server_has_subscriber(events->server, EVENT_PREDICTION, prediction->name))
        return;
    struct json_writer line = begin_event(EVENT_PREDICTION);
    if (failure) {
        message_add_heading(&line, prediction->name, prediction->version);
        json_writer_value(&line, "time", message_time(prediction->time));
        json_writer_value(&line, "error", message_error(failure));
    } else {
        message_add_prediction(&line, prediction);
    }
    broadcast(events, EVENT_PREDICTION, prediction->name, &line);
}

struct deferred {
    uv_work_t job;
    struct events *events;
    struct prediction *prediction;
    bool is_due, failed;
    struct error err;
};

static void finish_off_loop(uv_work_t *job)
{
    struct deferred *deferred = job->data;
    deferred->failed =
        prediction_finish(deferred->prediction, deferred->events->samples->folder, &deferred->err);
}

static void after_finishing(uv_work_t *job, int status)
{
    (void)status;
    struct deferred *deferred = job->data;
    struct events *events = deferred->events;
    publish_prediction(events, deferred->prediction, deferred->is_due,
                       deferred->failed ? &deferred->err : NULL);
    const struct model *model = registry_find(events->registry, deferred->prediction->name, NULL);
    if (model)
        events->states[model->slot].predicting = false;
    prediction_free(deferred->prediction);
    free(deferred);
}

static void predict_step(struct events *events, const struct model *model, int64_t time,
                         bool is_due)
{
    struct error err;
    struct prediction *prediction = prediction_create(model, time, &err);
    if (!prediction)
        return;
    const struct timeline now = clock_timeline();
    const enum prediction_state state =
        prediction_try(prediction, events->samples, &now, true, &err);
    struct deferred *deferred = state == PREDICTION_DEFERRED ? malloc(sizeof *deferred) : NULL;
    if (deferred) {
        *deferred = (struct deferred){{.data = deferred}, events, prediction, .is_due = is_due};
        events->states[model->slot].predicting = true;
        uv_queue_work(events->samples->loop, &deferred->job, finish_off_loop, after_finishing);
        return;
    }
    if (state == PREDICTION_DEFERRED)
        error_no_memory(&err);
    publish_prediction(events, prediction, is_due, state == PREDICTION_DONE ? NULL : &err);
    prediction_free(prediction);
}

/* Predicts if a step has ended, and returns the time until the next one does, or INT64_MAX. */
static int64_t predict_if_due(struct events *events, const struct model *model, int64_t now)
{
    struct event_state *state = &events->states[model->slot];
    const bool publishes = mqtt_publisher_is_active(&events->mqtt);
    const bool brokers_lack_it = publishes && !state->is_published;
    state->is_published = true;
    const struct model_version *version = model_predictor(model);
    if (!version && brokers_lack_it) {
        struct error err; /* It takes the place of whatever a broker has retained. */
        error_set(&err, ERROR_NOT_TRAINED, "it has no version yet");
        mqtt_publisher_send_prediction(&events->mqtt, model->settings, NULL, &err);
    }
    const bool is_heard =
        publishes || server_has_subscriber(events->server, EVENT_PREDICTION, model->settings->name);
    if (!version || !(is_heard || prediction_log_wants(&events->log, model))) {
        state->next_prediction = 0;
        return INT64_MAX;
    }
    const int64_t step = version->spec->step, ended = now - time_phase(now, step);
    const bool is_due = state->next_prediction != 0 && now >= state->next_prediction;
    if ((is_due || brokers_lack_it) && !state->predicting)
        predict_step(events, model, is_due ? ended : now, is_due);
    state->next_prediction = time_step_end(now + 1, is_heard ? step : recorder_period(step));
    return state->next_prediction - now;
}

static void broadcast_score(const struct events *events, const struct model *model, bool is_silent)
{
    const char *name = model->settings->name;
    if (model->monitor.is_learning ||
        !server_has_subscriber(events->server, EVENT_PREDICTION, name))
        return;
    struct json_writer line = begin_event(EVENT_PREDICTION);
    message_add_heading(&line, name, model->serving);
    if (is_silent) {
        struct error err;
        error_set(&err, ERROR_MISSING_INPUT, "its sensors have fallen silent");
        json_writer_value(&line, "time", message_time(clock_wall_ms()));
        json_writer_value(&line, "error", message_error(&err));
    } else {
        json_writer_fields(&line, monitor_row_to_json(model->monitor.state, model->monitor.row));
    }
    if (model->monitor.alarm)
        json_writer_integer(&line, "alarm", model->monitor.alarm->number);
    if (model->outdated)
        json_writer_flag(&line, "outdated", true);
    broadcast(events, EVENT_PREDICTION, name, &line);
}

/* A monitor's scores are announced as they come, so the timer only tells of its falling silent.
 * Returns the time until it would, or INT64_MAX. */
static int64_t follow_silence(struct events *events, const struct model *model, int64_t now)
{
    struct event_state *state = &events->states[model->slot];
    const int64_t from = monitor_silent_from(model, events->samples->settings);
    const bool is_silent = now >= from;
    if (is_silent && !state->is_silent && state->scored_row != INT64_MIN)
        broadcast_score(events, model, true);
    if (is_silent != state->is_silent || !state->is_published)
        mqtt_publisher_send_monitor(&events->mqtt, model, is_silent);
    state->is_silent = is_silent;
    state->is_published = true;
    return is_silent || from == INT64_MAX ? INT64_MAX : from - now;
}

/* The timer runs only while somebody listens or a model is being recorded, so an idle daemon
 * sleeps. */
static void on_timer(uv_timer_t *timer)
{
    struct events *events = timer->data;
    const int64_t now = clock_wall();
    int64_t sleep = INT64_MAX;
    for (size_t i = 0; i < events->registry->count; i++) {
        const struct model *model = events->registry->models[i];
        const int64_t remaining = model_is_monitor(model) ? follow_silence(events, model, now)
                                                          : predict_if_due(events, model, now);
        sleep = remaining < sleep ? remaining : sleep;
    }
    if (sleep != INT64_MAX)
        clock_set_timer(timer, on_timer, sleep < LONGEST_SLEEP ? sleep : LONGEST_SLEEP);
}

static void publish_all(void *context)
{
    struct events *events = context;
    for (size_t slot = 0; slot < MODEL_SLOTS; slot++)
        events->states[slot].is_published = false;
    clock_set_timer(&events->timer, on_timer, 0);
}

static void log_finding(struct event_state *state, const char *name, const struct finding *finding)
{
    if (finding->kind == FINDING_DRIFT) {
        log_warning("model %s: drift: the error on %s has risen to %.4g, from %.4g", name,
                    finding->target, finding->error, finding->expected);
        return;
    }
    if (clock_monotonic() < state->quiet_until) {
        state->unlogged++;
        return;
    }
    char time[TIME_TEXT_SIZE], others[64] = "";
    if (state->unlogged > 0)
        snprintf(others, sizeof others, "; %" PRId64 " more since the last such line",
                 state->unlogged);
    log_warning("model %s: anomaly: %s was %.6g at %s, where %.6g to %.6g was expected%s", name,
                finding->target, finding->actual, time_format(finding->time, time),
                finding->estimate.low, finding->estimate.high, others);
    state->unlogged = 0;
    state->quiet_until = clock_monotonic() + ANOMALY_LOG_INTERVAL;
}

static void publish_finding(struct events *events, const char *name, const struct finding *finding)
{
    const enum event_kind kind = finding->kind == FINDING_DRIFT ? EVENT_DRIFT : EVENT_ANOMALY;
    mqtt_publisher_send_finding(&events->mqtt, name, finding);
    if (!server_has_subscriber(events->server, kind, name))
        return;
    struct json_writer line = {0};
    json_writer_open(&line, NULL, '{');
    json_writer_fields(&line, finding_to_json(finding, name));
    broadcast(events, kind, name, &line);
}

static void wake(void *context)
{
    struct events *events = context;
    clock_set_timer(&events->timer, on_timer, 0);
}

/* A job may have scored many rows, or none. Only the newest is announced, and only once. */
static void publish_score(struct events *events, const struct model *model)
{
    struct event_state *state = &events->states[model->slot];
    const struct monitor_status *monitor = &model->monitor;
    const int64_t row = monitor->row ? monitor->row->time : INT64_MIN;
    const bool is_silent = clock_wall() >= monitor_silent_from(model, events->samples->settings);
    if (row != state->scored_row || monitor->state != state->scored_state) {
        broadcast_score(events, model, false);
        state->is_published = false;
        state->is_silent = is_silent; /* An old row, as of an import, is no falling silent. */
    }
    state->scored_row = row;
    state->scored_state = monitor->state;
    if (!state->is_published || is_silent != state->is_silent)
        wake(events);
}

static void publish_alarm(struct events *events, const struct model_event *event)
{
    const char *name = event->model->settings->name;
    events->states[event->model->slot].is_published = false;
    wake(events);
    if (event->alarm_news == ALARM_NEWS_ACKNOWLEDGED)
        return;
    mqtt_publisher_send_alarm(&events->mqtt, name, event->alarm);
    if (!server_has_subscriber(events->server, EVENT_ALARM, name))
        return;
    struct json_writer line = begin_event(EVENT_ALARM);
    json_writer_fields(&line, stored_alarm_to_json(event->alarm));
    broadcast(events, EVENT_ALARM, name, &line);
}

static void on_model(void *context, const struct model_event *event)
{
    struct events *events = context;
    const char *name = event->model->settings->name;
    struct event_state *state = &events->states[event->model->slot];
    if (event->kind == MODEL_ADDED)
        *state = (struct event_state){.scored_row = INT64_MIN};
    if (event->kind == MODEL_RECONFIGURED || event->kind == MODEL_REBASELINED ||
        (event->has_new_version && (!state->has_version || model_is_monitor(event->model))))
        state->is_published = false;
    const bool has_version = model_predictor(event->model) != NULL;
    if (event->kind == MODEL_RANKED && has_version != state->has_version) {
        state->is_published = false;
        wake(events);
    }
    state->has_version = has_version;

    if (event->kind == MODEL_SCORED)
        publish_score(events, event->model);
    if (event->kind == MODEL_ALARM)
        publish_alarm(events, event);
    if (event->finding) {
        log_finding(state, name, event->finding);
        publish_finding(events, name, event->finding);
    }
    if (event->report && server_has_subscriber(events->server, EVENT_ROUND, name)) {
        struct json_writer line = begin_event(EVENT_ROUND);
        message_add_round(&line, name, event->report);
        broadcast(events, EVENT_ROUND, name, &line);
    }
    if (event->has_new_version && server_has_subscriber(events->server, EVENT_MODEL, name)) {
        struct json_writer line = begin_event(EVENT_MODEL);
        message_add_model_file(&line, name, event->model->serving);
        broadcast(events, EVENT_MODEL, name, &line);
    }
}

void events_note_subscriber(struct events *events)
{
    wake(events);
}

struct mqtt_handler events_start(struct events *events, struct registry *registry,
                                 struct recorder *recorder, struct server *server)
{
    struct samples *samples = recorder->samples;
    *events = (struct events){
        .registry = registry, samples, server, {on_model, .context = events}, .timer.data = events};
    registry_listen(registry, &events->listener);
    events->log = (struct prediction_log){recorder, wake, .context = events};
    prediction_log_start(&events->log, registry, samples);
    uv_timer_init(samples->loop, &events->timer);
    return mqtt_publisher_handler(&events->mqtt, (struct mqtt_feed){publish_all, events});
}

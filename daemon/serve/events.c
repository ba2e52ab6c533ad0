#include "serve/events.h"

#include <stdlib.h>
#include <string.h>

#include "base/times.h"
#include "loop/clock.h"
#include "protocol/message.h"
#include "serve/change.h"
#include "serve/connection.h"
#include "serve/prediction.h"

/* Steps are counted on the wall clock, so the timer must not sleep through its being set. */
#define LONGEST_SLEEP MINUTE

enum event_kind {
    EVENT_MODEL,
    EVENT_PREDICTION,
    EVENT_DRIFT,
    EVENT_ANOMALY,
    EVENT_ROUND, /* Only for those who name it. */
    EVENT_KINDS
};

static const char *const event_names[EVENT_KINDS] = {"model", "prediction", "drift", "anomaly",
                                                     "round"};

struct late_prediction {
    uv_work_t job;
    struct daemon *daemon;
    struct prediction *prediction;
    bool is_due;
    json_t *answer;
    struct error err;
};

static bool wants(const struct connection *connection, enum event_kind kind, const char *model)
{
    return (connection->events & 1U << kind) &&
           (!connection->only_model || name_equal(connection->only_model, model));
}

static bool anyone_wants(const struct daemon *daemon, enum event_kind kind, const char *model)
{
    const struct connection *each = LIST_FIRST(&daemon->clients.all);
    while (each && !wants(each, kind, model))
        each = LIST_NEXT(each, link);
    return each;
}

/* Takes over `fields`. Returns a line that the caller frees, or NULL if memory is short. */
static char *format_event(enum event_kind kind, json_t *fields, size_t *size)
{
    json_t *event = json_pack("{s:s}", "event", event_names[kind]);
    *size = 0;
    char *line = json_object_update(event, fields) == 0 ? message_format(event, size) : NULL;
    json_decref(event);
    json_decref(fields);
    return line;
}

static void broadcast(struct daemon *daemon, enum event_kind kind, const char *model,
                      json_t *fields)
{
    size_t size;
    char *line = format_event(kind, fields, &size);
    for (struct connection *each = LIST_FIRST(&daemon->clients.all); each;
         each = LIST_NEXT(each, link)) {
        if (wants(each, kind, model))
            connection_send_event(each, line, size);
    }
    free(line);
}

static void tell_brokers(struct daemon *daemon, const char *name, const json_t *fields)
{
    struct error removed;
    const struct model *model = model_find(daemon, name, &removed);
    if (model)
        mqtt_publisher_send_prediction(&daemon->mqtt, model->settings, fields);
}

/* A step with no prediction is an event too, which says why. One that is not due is for a broker
 * that has just come. */
static void publish_prediction(struct daemon *daemon, const struct prediction *prediction,
                               bool is_due, json_t *answer, const struct error *err)
{
    if (!answer)
        answer = json_pack("{s:s, s:I, s:o, s:o}", "model", prediction->name, "version",
                           (json_int_t)prediction->served->stored.version, "time",
                           message_time(prediction->time), "error", message_error(err));
    tell_brokers(daemon, prediction->name, answer);
    if (is_due)
        broadcast(daemon, EVENT_PREDICTION, prediction->name, answer);
    else
        json_decref(answer);
}

static void predict_off_loop(uv_work_t *job)
{
    struct late_prediction *late = job->data;
    late->answer = prediction_from_store(late->prediction, late->daemon->state, &late->err);
}

static void after_prediction(uv_work_t *job, int status)
{
    (void)status;
    struct late_prediction *late = job->data;
    publish_prediction(late->daemon, late->prediction, late->is_due, late->answer, &late->err);
    struct model *model = model_find(late->daemon, late->prediction->name, &late->err);
    if (model)
        model->predicting = false;
    prediction_free(late->prediction);
    free(late);
}

static void predict_step(struct daemon *daemon, struct model *model, int64_t time, bool is_due)
{
    struct error err;
    struct prediction *prediction = prediction_create(model, time, &err);
    if (!prediction)
        return;
    json_t *answer = prediction_from_memory(prediction, daemon, true, &err);
    struct late_prediction *late =
        !answer && err.code == ERROR_STORAGE ? calloc(1, sizeof *late) : NULL;
    if (!late) {
        publish_prediction(daemon, prediction, is_due, answer, &err);
        prediction_free(prediction);
        return;
    }
    model->predicting = true;
    late->job.data = late;
    late->daemon = daemon;
    late->prediction = prediction;
    late->is_due = is_due;
    uv_queue_work(&daemon->loop, &late->job, predict_off_loop, after_prediction);
}

/* Predicts if a step has ended, and returns the time until the next one does. */
static int64_t keep_step(struct daemon *daemon, struct model *model, int64_t now)
{
    const int64_t step = model->served->rows->step;
    const int64_t ended = now - time_phase(now, step);
    const bool is_due = model->next_prediction != 0 && now >= model->next_prediction;
    const bool is_owed = !model->is_published && mqtt_publisher_is_active(&daemon->mqtt);
    if ((is_due || is_owed) && !model->predicting)
        predict_step(daemon, model, is_due ? ended : now, is_due);
    model->next_prediction = time_add(ended, step);
    return model->next_prediction - now;
}

/* It takes the place of whatever a broker has retained. */
static void publish_absence(struct daemon *daemon, const struct model *model)
{
    struct error err;
    error_set(&err, ERROR_NOT_TRAINED, "it has no version yet");
    json_t *fields = json_pack("{s:i, s:o}", "version", 0, "error", message_error(&err));
    mqtt_publisher_send_prediction(&daemon->mqtt, model->settings, fields);
    json_decref(fields);
}

/* Returns the time until it has more to do, or INT64_MAX. */
static int64_t attend(struct daemon *daemon, struct model *model, int64_t now)
{
    const bool publishes = mqtt_publisher_is_active(&daemon->mqtt);
    int64_t remaining = INT64_MAX;
    if (model->served &&
        (publishes || anyone_wants(daemon, EVENT_PREDICTION, model->settings->name)))
        remaining = keep_step(daemon, model, now);
    else
        model->next_prediction = 0;
    if (!model->served && publishes && !model->is_published)
        publish_absence(daemon, model);
    model->is_published = true;
    return remaining;
}

/* The timer runs only while somebody listens, so an idle daemon sleeps. */
static void on_timer(uv_timer_t *timer)
{
    struct daemon *daemon = timer->data;
    const int64_t now = clock_wall();
    int64_t sleep = INT64_MAX;
    for (size_t i = 0; i < daemon->settings->model_count; i++) {
        const int64_t remaining = attend(daemon, daemon->models[i], now);
        if (remaining < sleep)
            sleep = remaining;
    }
    if (sleep != INT64_MAX)
        clock_set_timer(timer, on_timer, sleep < LONGEST_SLEEP ? sleep : LONGEST_SLEEP);
}

static void wake_timer(struct daemon *daemon)
{
    if (!daemon->stopping)
        clock_set_timer(&daemon->prediction_timer, on_timer, 0);
}

static void publish_all(void *context)
{
    struct daemon *daemon = context;
    for (size_t i = 0; i < daemon->settings->model_count; i++)
        daemon->models[i]->is_published = false;
    wake_timer(daemon);
}

struct mqtt_feed events_feed(struct daemon *daemon)
{
    return (struct mqtt_feed){publish_all, daemon};
}

void events_publish_round(struct daemon *daemon, const char *model, json_t *entry)
{
    if (anyone_wants(daemon, EVENT_ROUND, model))
        broadcast(daemon, EVENT_ROUND, model, change_reply(model, entry));
}

void events_publish_model(struct daemon *daemon, const struct model *model)
{
    const char *name = model->settings->name;
    if (anyone_wants(daemon, EVENT_MODEL, name))
        broadcast(daemon, EVENT_MODEL, name, served_describe(model->served, name));
    wake_timer(daemon);
}

void events_publish_finding(struct daemon *daemon, const char *model, json_t *event)
{
    const enum event_kind kind = error_tracker_event_is_drift(event) ? EVENT_DRIFT : EVENT_ANOMALY;
    mqtt_publisher_send_finding(&daemon->mqtt, event);
    if (anyone_wants(daemon, kind, model))
        broadcast(daemon, kind, model, json_incref(event));
}

static void send_current_models(struct connection *connection)
{
    const struct daemon *daemon = connection->daemon;
    for (size_t i = 0; i < daemon->settings->model_count; i++) {
        const struct model *model = daemon->models[i];
        const char *name = model->settings->name;
        if (!model->served || !wants(connection, EVENT_MODEL, name))
            continue;
        size_t size;
        char *line = format_event(EVENT_MODEL, served_describe(model->served, name), &size);
        connection_send_sequel(connection, line, size);
        free(line);
    }
}

static int read_kinds(const json_t *names, unsigned *kinds, struct error *err)
{
    *kinds = names ? 0 : (1U << EVENT_ROUND) - 1;
    for (size_t i = 0; i < json_array_size(names); i++) {
        const char *name = json_string_value(json_array_get(names, i));
        unsigned kind = 0;
        while (kind < EVENT_KINDS && !(name && strcmp(name, event_names[kind]) == 0))
            kind++;
        if (kind == EVENT_KINDS)
            return error_set(err, ERROR_BAD_REQUEST,
                             "events[%zu] must be \"model\", \"prediction\", \"drift\", "
                             "\"anomaly\" or \"round\"",
                             i);
        *kinds |= 1U << kind;
    }
    return 0;
}

static int start_subscribe(struct call *call, struct error *err)
{
    struct connection *connection = call->connection;
    const char *name = call_text(call, "model");
    unsigned kinds;
    if (read_kinds(json_object_get(call->request, "events"), &kinds, err) ||
        (name && !model_find(call->daemon, name, err)))
        return -1;
    char *only_model = name ? strdup(name) : NULL;
    if (name && !only_model)
        return error_no_memory(err);
    free(connection->only_model);
    connection->only_model = only_model;
    connection->events = kinds;

    call_reply(call, json_object());
    send_current_models(connection);
    wake_timer(connection->daemon);
    return 0;
}

const struct operation subscribe_operation = {
    .name = "subscribe",
    .fields =
        (const struct field[]){{"events", FIELD_LIST, false}, {"model", FIELD_TEXT, false}, {0}},
    .start = start_subscribe,
};

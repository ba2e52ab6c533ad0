/* The topics, where PREFIX is a section's `publish`:
 *
 *     PREFIX/status                              "online", or "offline" as the last will; retained
 *     PREFIX/MODEL/TARGET                        the latest prediction; retained
 *     PREFIX/MODEL/TARGET/EVENT                  a drift or an anomaly
 *     PREFIX/MONITOR/state                       how it stands; retained
 *     PREFIX/MONITOR/alarm                       an alarm's start or end
 *     homeassistant/KIND/DEVICE/SENSOR/config    Home Assistant's MQTT discovery; retained
 *
 * tanhd subscribes to the first and the last, to put right what an earlier connection has left. */
#include "publish/mqtt_publisher.h"

#include <ctype.h>
#include <mosquitto.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <zlib.h>

#include "base/name_map.h"
#include "base/names.h"
#include "base/times.h"
#include "protocol/message.h"
#include "protocol/reports.h"
#include "publish/messages.h"
#include "publish/monitor_summary.h"

#define DISCOVERY "homeassistant/%s/%s/%s/config" /* Of a kind, a device and a sensor. */
#define MONITOR_STATE_LEVEL "state"
#define VALUE_TEMPLATE "{{ value_json.value }}"
#define READABLE_BYTES 24 /* Of each name in an id. */

#define ID_SIZE 64
#define TOPIC_SIZE (7 * NAME_SIZE + 32) /* A prefix, two escaped names and a word. */
#define ONLINE "online"
#define OFFLINE "offline"
#define FIRST_KEY "model" /* Of every state and event, so that they can be recognised. */

/* The publisher's state for one section. */
struct mqtt_session {
    struct mqtt_publisher *publisher;
    struct mqtt *mqtt;
    LIST_ENTRY(mqtt_session) link;
    char prefix[NAME_SIZE]; /* Empty if it publishes nothing. */
    char status_topic[NAME_SIZE + 8];
    char discovery_filter[ID_SIZE + 32]; /* Matches all its sensors' configurations. */
    bool has_announced;
    struct name_map sensors; /* Of struct sensor_topics, by discovery topic. */
};

/* Of a sensor that has been announced. */
struct sensor_topics {
    char discovery[2 * ID_SIZE + 48];
    char state[];
};

/* PREFIX/MODEL/TARGET, and /EVENT unless that is NULL. */
static const char *target_topic(const char *prefix, const char *model, const char *target,
                                const char *event, char topic[TOPIC_SIZE])
{
    char *end = mqtt_add_level(mqtt_add_level(stpcpy(topic, prefix), model), target);
    if (event)
        mqtt_add_level(end, event);
    return topic;
}

static unsigned long add_to_hash(unsigned long hash, const char *text)
{
    return crc32(hash, (const Bytef *)text, (uInt)strlen(text) + 1);
}

/* Home Assistant takes only letters, digits, _ and -. A hash of the names keeps apart those that
 * differ in anything else. */
static const char *make_id(const char *first, const char *second, unsigned long hash,
                           char id[ID_SIZE])
{
    snprintf(id, ID_SIZE, "%.*s_%.*s_%08x", READABLE_BYTES, first, READABLE_BYTES, second,
             (unsigned)hash);
    for (char *at = id; *at; at++)
        *at = (char)(isalnum((unsigned char)*at) ? tolower(*at) : '_');
    return id;
}

static const char *device_id(const char *prefix, char id[ID_SIZE])
{
    return make_id("tanhd", prefix, add_to_hash(0, prefix), id);
}

/* A sensor stays the same one if its names are spelt in another case. */
static const char *sensor_id(const char *prefix, const char *model, const char *target,
                             char id[ID_SIZE])
{
    char model_key[NAME_SIZE], target_key[NAME_SIZE];
    name_key(model, model_key);
    name_key(target, target_key);
    return make_id(model_key, target_key,
                   add_to_hash(add_to_hash(add_to_hash(0, prefix), model_key), target_key), id);
}

/* Whether tanhd has published this message. It goes by the payload's first key too, so a sensor may
 * share the prefix. `prefix` may be NULL. */
static bool is_output(const char *prefix, const char *topic, const char *payload)
{
    static const char start[] = "{\"" FIRST_KEY "\":";
    return mqtt_is_below(prefix, topic) &&
           (strcmp(topic + strlen(prefix), "/status") == 0 ||
            (strncmp(payload, start, strlen(start)) == 0 &&
             (strstr(payload, "\"target\":") || strstr(payload, "\"channels\":["))));
}

/* Takes over the message. */
static void send_json(struct mqtt_session *session, const char *topic, json_t *message, bool retain)
{
    size_t size;
    char *line = message ? message_format(message, &size) : NULL;
    if (line)
        line[size - 1] = '\0';
    mqtt_send(session->mqtt, topic, line, retain);
    free(line);
    json_decref(message);
}

/* Takes over the fields. */
static void send_event(struct mqtt_session *session, const char *topic, const char *model,
                       json_t *fields)
{
    json_t *message = json_pack("{s:s}", FIRST_KEY, model);
    json_object_update(message, fields);
    json_decref(fields);
    send_json(session, topic, message, false);
}

/* What Home Assistant shows of one state topic. */
struct sensor {
    const char *kind; /* "sensor" or "binary_sensor". */
    const char *model;
    const char *name;     /* After the model's. */
    const char *level;    /* The last of its state topic. */
    const char *template; /* A constant, so that no name is ever read as part of one. */
};

static json_t *describe_sensor(const struct mqtt_session *session, const struct sensor *sensor,
                               const char *state_topic)
{
    char device[ID_SIZE], id[ID_SIZE];
    return json_pack(
        "{s:o, s:s, s:s, s:s, s:s, s:s, s:{s:[s], s:s, s:s, s:s}, s:{s:s, s:s}}", "name",
        name_equal(sensor->model, sensor->name)
            ? json_string(sensor->model)
            : json_sprintf("%s %s", sensor->model, sensor->name),
        "unique_id", sensor_id(session->prefix, sensor->model, sensor->name, id), "state_topic",
        state_topic, "value_template", sensor->template, "json_attributes_topic", state_topic,
        "availability_topic", session->status_topic, "device", "identifiers",
        device_id(session->prefix, device), "name", session->prefix, "model", "tanhd", "sw_version",
        TANHD_VERSION, "origin", "name", "tanhd", "sw_version", TANHD_VERSION);
}

/* Takes over `traits`, which are added to its configuration. */
static void announce_sensor(struct mqtt_session *session, const struct sensor *sensor,
                            json_t *traits)
{
    char state[TOPIC_SIZE], device[ID_SIZE], id[ID_SIZE];
    target_topic(session->prefix, sensor->model, sensor->level, NULL, state);
    json_t *configuration = describe_sensor(session, sensor, state);
    json_object_update(configuration, traits);
    json_decref(traits);
    struct sensor_topics *topics = malloc(sizeof *topics + strlen(state) + 1);
    if (!topics) {
        json_decref(configuration);
        return;
    }
    memcpy(topics->state, state, strlen(state) + 1);
    snprintf(topics->discovery, sizeof topics->discovery, DISCOVERY, sensor->kind,
             device_id(session->prefix, device),
             sensor_id(session->prefix, sensor->model, sensor->name, id));
    send_json(session, topics->discovery, configuration, true);
    struct error unused;
    if (name_map_get(&session->sensors, topics->discovery) ||
        name_map_put(&session->sensors, topics->discovery, topics, &unused))
        free(topics);
}

static void announce_target(struct mqtt_session *session, const char *model,
                            const struct channel_spec *target)
{
    const struct sensor sensor = {"sensor", model, target->name, target->name, VALUE_TEMPLATE};
    if (target->categories.count == 0) {
        announce_sensor(session, &sensor, json_pack("{ss}", "state_class", "measurement"));
        return;
    }
    json_t *options = json_array();
    for (size_t i = 0; i < target->categories.count; i++)
        json_array_append_new(options, json_string(target->categories.items[i]));
    announce_sensor(session, &sensor,
                    json_pack("{ss so}", "device_class", "enum", "options", options));
}

static void announce_monitor(struct mqtt_session *session, const char *model)
{
    const struct sensor score = {"sensor", model, "score", MONITOR_STATE_LEVEL, VALUE_TEMPLATE};
    const struct sensor alarm = {"binary_sensor", model, "alarm", MONITOR_STATE_LEVEL,
                                 "{{ value_json.problem }}"};
    announce_sensor(session, &score, json_pack("{ss}", "state_class", "measurement"));
    announce_sensor(session, &alarm, json_pack("{ss}", "device_class", "problem"));
}

/* A monitor may have taken over the topic of a model's target, or the other way round. */
static bool is_in_use(const struct mqtt_session *session, const char *state_topic)
{
    size_t cursor = 0;
    for (const struct sensor_topics *each; (each = name_map_next(&session->sensors, &cursor));)
        if (strcmp(each->state, state_topic) == 0)
            return true;
    return false;
}

/* An empty message removes what the broker has retained. `state_topic` may be NULL. */
static void withdraw_unless_current(struct mqtt_session *session, const char *topic,
                                    const char *state_topic)
{
    if (name_map_get(&session->sensors, topic))
        return;
    mqtt_send(session->mqtt, topic, "", true);
    if (state_topic && mqtt_is_below(session->prefix, state_topic) &&
        !is_in_use(session, state_topic))
        mqtt_send(session->mqtt, state_topic, "", true);
}

/* Announces these models, and withdraws any others. */
static void announce(void *context, const struct settings *settings)
{
    struct mqtt_session *session = context;
    if (!*session->prefix)
        return;
    struct name_map before = session->sensors;
    session->sensors = (struct name_map){0};
    session->has_announced = true;
    for (size_t i = 0; i < settings->model_count; i++) {
        const struct model_settings *model = &settings->models[i];
        if (model->spec->is_monitor)
            announce_monitor(session, model->name);
        for (size_t t = 0; t < model->spec->target_count; t++)
            announce_target(session, model->name, &model->spec->targets[t]);
    }
    size_t cursor = 0;
    for (const struct sensor_topics *old; (old = name_map_next(&before, &cursor));)
        withdraw_unless_current(session, old->discovery, old->state);
    name_map_clear(&before, free);
    mqtt_send(session->mqtt, session->status_topic, ONLINE, true);
    session->publisher->feed.ask_for_all(session->publisher->feed.context);
}

/* Returns whether it wrote a value. The serving version may be outdated, and so have other targets
 * than the configuration. */
static bool write_estimate(struct json_writer *state, const struct prediction *prediction,
                           const char *target)
{
    const struct feature_spec *spec = prediction->version->spec;
    message_add_origin(state, prediction);
    for (size_t t = 0; t < spec->target_count; t++) {
        if (strcmp(spec->targets[t].name, target) == 0) {
            message_add_target(state, prediction, t);
            return true;
        }
    }
    json_writer_value(state, "target_time", message_time(prediction_target_time(prediction, 0)));
    json_writer_text(state, "error", "the serving version lacks this target");
    return false;
}

/* Closes the object. Returns its text, which the caller frees, or NULL. */
static char *end_state(struct json_writer *state)
{
    json_writer_close(state, "}\n");
    if (state->failed) {
        free(state->text);
        return NULL;
    }
    state->text[state->size - 1] = '\0';
    return state->text;
}

/* A value of null makes the sensor unknown, so an old one never stands. */
static char *describe_state(const char *model, const char *target,
                            const struct prediction *prediction, const struct error *failure)
{
    struct json_writer state = {0};
    json_writer_open(&state, NULL, '{');
    json_writer_text(&state, FIRST_KEY, model);
    json_writer_text(&state, "target", target);
    json_writer_integer(&state, "version",
                        prediction ? model_version_number(prediction->version) : 0);
    if (prediction)
        json_writer_value(&state, "time", message_time(prediction->time));
    if (failure && failure->code == ERROR_IDLE)
        json_writer_flag(&state, "idle", true);
    else if (failure)
        json_writer_value(&state, "error", message_text(failure->message));
    if (failure || !prediction || !write_estimate(&state, prediction, target))
        json_writer_value(&state, "value", json_null());
    return end_state(&state);
}

/* "value" and "problem" are for Home Assistant, where null makes a sensor unknown. */
static char *describe_monitor(const struct model *model, bool is_silent)
{
    const struct monitor_status *monitor = &model->monitor;
    const bool has_score = monitor->row && !is_silent && monitor->state != MONITOR_IDLE;
    struct json_writer state = {0};
    json_writer_open(&state, NULL, '{');
    message_add_heading(&state, model->settings->name, model->serving);
    json_writer_value(&state, "value",
                      has_score ? message_number(monitor->row->score) : json_null());
    if (!monitor->alarm && (monitor->is_learning || is_silent))
        json_writer_value(&state, "problem", json_null());
    else
        json_writer_text(&state, "problem", monitor->alarm ? "ON" : "OFF");
    monitor_summary_write(&state, monitor, is_silent);
    return end_state(&state);
}

/* Returns whether the message was on one of the two topics that the session subscribes to. */
static bool take_own_topic(struct mqtt_session *session, const struct mqtt_event *message)
{
    bool is_discovery = false;
    mosquitto_topic_matches_sub(session->discovery_filter, message->topic, &is_discovery);
    const bool is_status = strcmp(message->topic, session->status_topic) == 0;

    /* The will of an earlier connection may come after this one's announcement. */
    if (is_status && !message->retained && strcmp(message->text, OFFLINE) == 0)
        mqtt_send(session->mqtt, message->topic, ONLINE, true);
    /* A sensor from an earlier run, whose model may have gone since. */
    if (is_discovery && message->retained && session->has_announced) {
        json_t *sensor = json_loads(message->text, 0, NULL);
        withdraw_unless_current(session, message->topic,
                                json_string_value(json_object_get(sensor, "state_topic")));
        json_decref(sensor);
    }
    return is_status || is_discovery;
}

/* Keeps tanhd's own output from coming back as samples. */
static bool intercept(void *context, const struct settings *settings,
                      const struct mqtt_event *message)
{
    struct mqtt_session *session = context;
    if (message->kind != MQTT_MESSAGE)
        return false;
    /* After a reload, this section may be on its way out, and no longer among the settings. */
    if (*session->prefix && (take_own_topic(session, message) ||
                             is_output(session->prefix, message->topic, message->text)))
        return true;
    /* Two sections may be the same broker, so what any of them publishes counts. */
    for (size_t i = 0; i < settings->broker_count; i++) {
        if (is_output(settings->brokers[i].publish, message->topic, message->text))
            return true;
    }
    return false;
}

static void *open_session(void *publisher, struct mqtt *mqtt, const struct mqtt_settings *settings,
                          struct mqtt_options *options, struct error *err)
{
    struct mqtt_session *session = calloc_or_error(1, sizeof *session, err);
    if (!session)
        return NULL;
    session->publisher = publisher;
    session->mqtt = mqtt;
    if (!settings->publish)
        return session;
    char device[ID_SIZE];
    snprintf(session->prefix, sizeof session->prefix, "%s", settings->publish);
    snprintf(session->status_topic, sizeof session->status_topic, "%s/status", session->prefix);
    snprintf(session->discovery_filter, sizeof session->discovery_filter, DISCOVERY, "+",
             device_id(session->prefix, device), "+");
    *options = (struct mqtt_options){
        session->status_topic, OFFLINE, {session->status_topic, session->discovery_filter}};
    LIST_INSERT_HEAD(&session->publisher->sessions, session, link);
    return session;
}

static void close_session(void *context)
{
    struct mqtt_session *session = context;
    if (*session->prefix)
        LIST_REMOVE(session, link);
    name_map_clear(&session->sensors, free);
    free(session);
}

struct mqtt_handler mqtt_publisher_handler(struct mqtt_publisher *publisher, struct mqtt_feed feed)
{
    publisher->feed = feed;
    return (struct mqtt_handler){open_session, close_session, announce, intercept,
                                 .context = publisher};
}

bool mqtt_publisher_is_active(const struct mqtt_publisher *publisher)
{
    return !LIST_EMPTY(&publisher->sessions);
}

void mqtt_publisher_send_prediction(struct mqtt_publisher *publisher,
                                    const struct model_settings *model,
                                    const struct prediction *prediction,
                                    const struct error *failure)
{
    for (struct mqtt_session *each = LIST_FIRST(&publisher->sessions); each;
         each = LIST_NEXT(each, link)) {
        for (size_t t = 0; t < model->spec->target_count; t++) {
            const char *target = model->spec->targets[t].name;
            char topic[TOPIC_SIZE];
            char *state = describe_state(model->name, target, prediction, failure);
            mqtt_send(each->mqtt, target_topic(each->prefix, model->name, target, NULL, topic),
                      state, true);
            free(state);
        }
    }
}

void mqtt_publisher_send_finding(struct mqtt_publisher *publisher, const char *model,
                                 const struct finding *finding)
{
    for (struct mqtt_session *each = LIST_FIRST(&publisher->sessions); each;
         each = LIST_NEXT(each, link)) {
        char topic[TOPIC_SIZE];
        target_topic(each->prefix, model, finding->target, finding_names[finding->kind], topic);
        send_event(each, topic, model, finding_to_json(finding, NULL));
    }
}

void mqtt_publisher_send_monitor(struct mqtt_publisher *publisher, const struct model *model,
                                 bool is_silent)
{
    for (struct mqtt_session *each = LIST_FIRST(&publisher->sessions); each;
         each = LIST_NEXT(each, link)) {
        char topic[TOPIC_SIZE];
        char *state = describe_monitor(model, is_silent);
        target_topic(each->prefix, model->settings->name, MONITOR_STATE_LEVEL, NULL, topic);
        mqtt_send(each->mqtt, topic, state, true);
        free(state);
    }
}

void mqtt_publisher_send_alarm(struct mqtt_publisher *publisher, const char *model,
                               const struct stored_alarm *alarm)
{
    for (struct mqtt_session *each = LIST_FIRST(&publisher->sessions); each;
         each = LIST_NEXT(each, link)) {
        char topic[TOPIC_SIZE];
        target_topic(each->prefix, model, "alarm", NULL, topic);
        send_event(each, topic, model, stored_alarm_to_json(alarm));
    }
}

#include "sources/mqtt_publisher.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <mosquitto.h>

#include "protocol/message.h"

void mqtt_publisher_init(struct mqtt_publisher *publisher, const char *prefix,
                         const struct mqtt_feed *feed)
{
    *publisher = (struct mqtt_publisher){.feed = *feed};
    snprintf(publisher->prefix, sizeof publisher->prefix, "%s", prefix ? prefix : "");
    mqtt_own_topics_init(&publisher->own, publisher->prefix);
}

void mqtt_publisher_stop(struct mqtt_publisher *publisher)
{
    mqtt_outlet_release(publisher->outlet);
    json_decref(publisher->sensors);
    publisher->outlet = NULL;
    publisher->sensors = NULL;
}

static bool is_active(const struct mqtt_publisher *publisher)
{
    return *publisher->prefix && publisher->outlet;
}

static void send_text(struct mqtt_publisher *publisher, const char *topic, const char *text,
                      bool retains)
{
    if (text && mqtt_outlet_send(publisher->outlet, topic, text, retains))
        publisher->sent++;
    else
        publisher->dropped++;
}

/* Takes over the message. */
static void send_json(struct mqtt_publisher *publisher, const char *topic, json_t *message,
                      bool retains)
{
    size_t size;
    char *line = message ? message_format(message, &size) : NULL;
    if (line)
        line[size - 1] = '\0';
    send_text(publisher, topic, line, retains);
    free(line);
    json_decref(message);
}

/* The template is the same for all, so no name is ever read as part of one. */
static json_t *describe_sensor(const struct mqtt_publisher *publisher, const char *model,
                               const struct channel_spec *target, const char *state_topic)
{
    char device[MQTT_ID_SIZE], id[MQTT_ID_SIZE];
    json_t *sensor = json_pack(
        "{s:o, s:s, s:s, s:s, s:s, s:s, s:{s:[s], s:s, s:s, s:s}, s:{s:s, s:s}}", "name",
        name_equal(model, target->name) ? json_string(model)
                                        : json_sprintf("%s %s", model, target->name),
        "unique_id", mqtt_sensor_id(publisher->prefix, model, target->name, id), "state_topic",
        state_topic, "value_template", "{{ value_json.value }}", "json_attributes_topic",
        state_topic, "availability_topic", publisher->own.status, "device", "identifiers",
        mqtt_device_id(publisher->prefix, device), "name", publisher->prefix, "model", "tanhd",
        "sw_version", TANHD_VERSION, "origin", "name", "tanhd", "sw_version", TANHD_VERSION);
    if (target->categories.count == 0) {
        json_object_set_new(sensor, "state_class", json_string("measurement"));
        return sensor;
    }
    json_t *options = json_array();
    for (size_t i = 0; i < target->categories.count; i++)
        json_array_append_new(options, json_string(target->categories.items[i]));
    json_object_set_new(sensor, "device_class", json_string("enum"));
    json_object_set_new(sensor, "options", options);
    return sensor;
}

static void announce(struct mqtt_publisher *publisher, const char *model,
                     const struct channel_spec *target)
{
    char topic[MQTT_TOPIC_SIZE], state_topic[MQTT_TOPIC_SIZE];
    mqtt_discovery_topic(publisher->prefix, model, target->name, topic);
    mqtt_topic(publisher->prefix, model, target->name, NULL, state_topic);
    send_json(publisher, topic, describe_sensor(publisher, model, target, state_topic), true);
    json_object_set_new(publisher->sensors, topic, json_string(state_topic));
}

/* An empty message removes what the broker has retained. `state_topic` may be NULL. */
static void withdraw_unless_current(struct mqtt_publisher *publisher, const char *topic,
                                    const char *state_topic)
{
    if (json_object_get(publisher->sensors, topic))
        return;
    send_text(publisher, topic, "", true);
    if (state_topic && mqtt_is_below(publisher->prefix, state_topic))
        send_text(publisher, state_topic, "", true);
}

void mqtt_publisher_greet(struct mqtt_publisher *publisher, const struct settings *settings)
{
    if (!is_active(publisher))
        return;
    json_t *before = publisher->sensors, *state_topic;
    const char *topic;
    publisher->sensors = json_object();
    for (size_t i = 0; i < settings->model_count; i++) {
        const struct model_settings *model = &settings->models[i];
        for (size_t t = 0; t < model->rows->target_count; t++)
            announce(publisher, model->name, &model->rows->targets[t]);
    }
    json_object_foreach (before, topic, state_topic)
        withdraw_unless_current(publisher, topic, json_string_value(state_topic));
    json_decref(before);
    send_text(publisher, publisher->own.status, MQTT_ONLINE, true);
    publisher->feed.ask_for_all(publisher->feed.context);
}

bool mqtt_publisher_hear(struct mqtt_publisher *publisher, const char *topic, const char *text,
                         bool is_retained)
{
    bool is_discovery = false;
    if (!*publisher->prefix)
        return false;
    mosquitto_topic_matches_sub(publisher->own.discovery, topic, &is_discovery);
    const bool is_status = strcmp(topic, publisher->own.status) == 0;

    /* The will of an earlier connection may come after this one's greeting. */
    if (is_status && !is_retained && strcmp(text, MQTT_OFFLINE) == 0 && is_active(publisher))
        send_text(publisher, topic, MQTT_ONLINE, true);
    /* A sensor from an earlier run, whose model may have gone since. */
    if (is_discovery && is_retained && publisher->sensors) {
        json_t *sensor = json_loads(text, 0, NULL);
        withdraw_unless_current(publisher, topic,
                                json_string_value(json_object_get(sensor, "state_topic")));
        json_decref(sensor);
    }
    return is_status || is_discovery;
}

/* A value of null makes the sensor unknown, so an old one never stands. */
static json_t *describe_state(const char *model, const char *target, const json_t *prediction)
{
    json_t *output = json_object_get(json_object_get(prediction, "outputs"), target);
    json_t *why = json_object_get(json_object_get(prediction, "error"), "message");
    json_t *state =
        json_pack("{s:s, s:s, s:n, s:O*, s:O*, s:O*, s:O*, s:O*}", MQTT_FIRST_KEY, model, "target",
                  target, "value", "version", json_object_get(prediction, "version"), "time",
                  json_object_get(prediction, "time"), "target_time",
                  json_object_get(prediction, "target_time"), "outdated",
                  json_object_get(prediction, "outdated"), "error", why);
    if (output)
        json_object_update(state, output);
    else if (!why)
        json_object_set_new(state, "error", json_string("the serving version lacks this target"));
    return state;
}

void mqtt_publisher_send_prediction(struct mqtt_publisher *publisher,
                                    const struct model_settings *model, const json_t *prediction)
{
    for (size_t t = 0; is_active(publisher) && t < model->rows->target_count; t++) {
        const char *target = model->rows->targets[t].name;
        char topic[MQTT_TOPIC_SIZE];
        send_json(publisher, mqtt_topic(publisher->prefix, model->name, target, NULL, topic),
                  describe_state(model->name, target, prediction), true);
    }
}

void mqtt_publisher_send_finding(struct mqtt_publisher *publisher, json_t *event)
{
    const char *model, *target, *kind;
    if (!is_active(publisher) ||
        json_unpack(event, "{s:s, s:s, s:s}", "model", &model, "target", &target, "event", &kind))
        return;
    json_t *message = json_pack("{s:s}", MQTT_FIRST_KEY, model);
    json_object_update(message, event);
    char topic[MQTT_TOPIC_SIZE];
    send_json(publisher, mqtt_topic(publisher->prefix, model, target, kind, topic), message, false);
}

void mqtt_publisher_report(const struct mqtt_publisher *publisher, json_t *source)
{
    if (!*publisher->prefix)
        return;
    json_object_set_new(source, "published", json_integer((json_int_t)publisher->sent));
    json_object_set_new(source, "unpublished", json_integer((json_int_t)publisher->dropped));
}

/* The topics that tanhd publishes to. `prefix` is a section's `publish`. */
#ifndef SOURCES_MQTT_TOPICS_H
#define SOURCES_MQTT_TOPICS_H

#include <stdbool.h>

#include "base/names.h"

#define MQTT_ONLINE "online"
#define MQTT_OFFLINE "offline"

#define MQTT_ID_SIZE 64
#define MQTT_TOPIC_SIZE (7 * NAME_SIZE + 32) /* A prefix, two escaped names and a word. */

/* Those that it listens to as well. */
struct mqtt_own_topics {
    char status[NAME_SIZE + 8];
    char discovery[MQTT_ID_SIZE + 32]; /* A filter for all its sensors' configurations. */
};

void mqtt_own_topics_init(struct mqtt_own_topics *own, const char *prefix);

/* Each of these returns its last argument. */

/* PREFIX/MODEL/TARGET, and /EVENT unless that is NULL. A name stays one level: what has a meaning
 * in a topic, or is not allowed in one, becomes %XX. */
const char *mqtt_topic(const char *prefix, const char *model, const char *target, const char *event,
                       char topic[MQTT_TOPIC_SIZE]);

/* For Home Assistant, which takes only letters, digits, _ and -. A hash of the names keeps apart
 * those that differ in anything else. */
const char *mqtt_device_id(const char *prefix, char id[MQTT_ID_SIZE]);
const char *mqtt_discovery_topic(const char *prefix, const char *model, const char *target,
                                 char topic[MQTT_TOPIC_SIZE]);
const char *mqtt_sensor_id(const char *prefix, const char *model, const char *target,
                           char id[MQTT_ID_SIZE]);

bool mqtt_is_below(const char *prefix, const char *topic);

/* Whether tanhd has published this message. It goes by the payload's first key too, so a sensor may
 * share the prefix. `prefix` may be NULL. */
#define MQTT_FIRST_KEY "model"
bool mqtt_is_output(const char *prefix, const char *topic, const char *payload);

#endif

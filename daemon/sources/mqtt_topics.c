#include "sources/mqtt_topics.h"

#include <ctype.h>
#include <stdio.h>
#include <string.h>

#include <mosquitto.h>
#include <zlib.h>

#define DISCOVERY "homeassistant/sensor"
#define READABLE_BYTES 24 /* Of each name in an id. */

/* Returns the new end. */
static char *add_level(char *end, const char *name)
{
    const bool is_allowed = mosquitto_validate_utf8(name, (int)strlen(name)) == MOSQ_ERR_SUCCESS;
    *end++ = '/';
    for (const unsigned char *at = (const unsigned char *)name; *at; at++) {
        const bool escapes = strchr("/+#%", *at) || (*at >= 0x80 && !is_allowed);
        end += snprintf(end, sizeof "%XX", escapes ? "%%%02X" : "%c", *at);
    }
    return end;
}

const char *mqtt_topic(const char *prefix, const char *model, const char *target, const char *event,
                       char topic[MQTT_TOPIC_SIZE])
{
    char *end = add_level(add_level(stpcpy(topic, prefix), model), target);
    if (event)
        add_level(end, event);
    return topic;
}

static unsigned long add_to_hash(unsigned long hash, const char *text)
{
    return crc32(hash, (const Bytef *)text, (uInt)strlen(text) + 1);
}

static const char *make_id(const char *first, const char *second, unsigned long hash,
                           char id[MQTT_ID_SIZE])
{
    snprintf(id, MQTT_ID_SIZE, "%.*s_%.*s_%08x", READABLE_BYTES, first, READABLE_BYTES, second,
             (unsigned)hash);
    for (char *at = id; *at; at++)
        *at = (char)(isalnum((unsigned char)*at) ? tolower(*at) : '_');
    return id;
}

const char *mqtt_device_id(const char *prefix, char id[MQTT_ID_SIZE])
{
    return make_id("tanhd", prefix, add_to_hash(0, prefix), id);
}

/* A sensor stays the same one if its names are spelt in another case. */
const char *mqtt_sensor_id(const char *prefix, const char *model, const char *target,
                           char id[MQTT_ID_SIZE])
{
    char model_key[NAME_SIZE], target_key[NAME_SIZE];
    name_key(model, model_key);
    name_key(target, target_key);
    return make_id(model_key, target_key,
                   add_to_hash(add_to_hash(add_to_hash(0, prefix), model_key), target_key), id);
}

const char *mqtt_discovery_topic(const char *prefix, const char *model, const char *target,
                                 char topic[MQTT_TOPIC_SIZE])
{
    char device[MQTT_ID_SIZE], sensor[MQTT_ID_SIZE];
    snprintf(topic, MQTT_TOPIC_SIZE, DISCOVERY "/%s/%s/config", mqtt_device_id(prefix, device),
             mqtt_sensor_id(prefix, model, target, sensor));
    return topic;
}

void mqtt_own_topics_init(struct mqtt_own_topics *own, const char *prefix)
{
    char device[MQTT_ID_SIZE];
    snprintf(own->status, sizeof own->status, "%s/status", prefix);
    snprintf(own->discovery, sizeof own->discovery, DISCOVERY "/%s/+/config",
             mqtt_device_id(prefix, device));
}

bool mqtt_is_below(const char *prefix, const char *topic)
{
    return strncmp(topic, prefix, strlen(prefix)) == 0 && topic[strlen(prefix)] == '/';
}

bool mqtt_is_output(const char *prefix, const char *topic, const char *payload)
{
    static const char start[] = "{\"" MQTT_FIRST_KEY "\":";
    return prefix && mqtt_is_below(prefix, topic) &&
           (strcmp(topic + strlen(prefix), "/status") == 0 ||
            (strncmp(payload, start, strlen(start)) == 0 && strstr(payload, "\"target\":")));
}

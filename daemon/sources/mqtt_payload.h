/* Turns MQTT messages into samples. A bare value goes to the channel named as its topic, and each
 * value in JSON to TOPIC.PATH. It keeps no state, and borrows its arguments for the call. */
#ifndef SOURCES_MQTT_PAYLOAD_H
#define SOURCES_MQTT_PAYLOAD_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "ingest/sink.h"

struct mqtt_payload_rules {
    char *const *fields; /* Paths or patterns to keep of JSON. With none, all is kept. */
    size_t field_count;
    const char *time_field; /* Or NULL. */
    int64_t time_unit;      /* In nanoseconds, or 0 to go by the number's size. */
};

struct mqtt_payload {
    const char *topic;
    const char *text; /* Followed by a NUL. */
    size_t size;
    bool retained;      /* Replayed by the broker on subscribing, and so of unknown age. */
    bool was_asked_for; /* Its topic was subscribed to by name, and not through a wildcard. */
};

/* If the message says that a device has gone offline, returns the length of the part of its topic
 * that names the device. Otherwise 0. */
size_t mqtt_payload_read(const struct mqtt_payload *payload, const struct mqtt_payload_rules *rules,
                         struct sink *sink);

#endif

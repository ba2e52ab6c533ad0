/* Turns MQTT messages into samples. */
#ifndef SOURCES_PAYLOAD_H
#define SOURCES_PAYLOAD_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "sources/sink.h"

struct payload_rules {
    char *const *fields; /* Paths or patterns to keep of JSON. With none, all is kept. */
    size_t field_count;
    const char *time_field; /* Or NULL. */
    int64_t time_unit;      /* In nanoseconds, or 0 to go by the number's size. */
};

struct payload {
    const char *topic;
    const char *text; /* Followed by a NUL. */
    size_t size;
    bool retained;      /* Replayed by the broker on subscribing, and so of unknown age. */
    bool was_asked_for; /* Its topic was subscribed to by name, and not through a wildcard. */
};

/* If the message says that a device has gone offline, returns the length of the part of its topic
 * that names the device. Otherwise 0. */
size_t payload_read(const struct payload *payload, const struct payload_rules *rules,
                    struct sink *sink);

#endif

/* What one [mqtt] section publishes: its availability, a Home Assistant sensor for each target, and
 * their states and events. Without `publish`, every call does nothing. For the loop. */
#ifndef SOURCES_MQTT_PUBLISHER_H
#define SOURCES_MQTT_PUBLISHER_H

#include <stdbool.h>
#include <stdint.h>

#include <jansson.h>

#include "config/settings.h"
#include "sources/mqtt_outlet.h"
#include "sources/mqtt_topics.h"

/* Where predictions come from. */
struct mqtt_feed {
    void (*ask_for_all)(void *context); /* Soon, and not only when their steps end. */
    void *context;
};

struct mqtt_publisher {
    char prefix[NAME_SIZE]; /* Empty if it publishes nothing. */
    struct mqtt_own_topics own;
    struct mqtt_feed feed;
    struct mqtt_outlet *outlet; /* The owner sets it. */
    json_t *sensors;            /* The state topics of those announced, by their discovery topic. */
    uint64_t sent, dropped;
};

/* `prefix` may be NULL. */
void mqtt_publisher_init(struct mqtt_publisher *publisher, const char *prefix,
                         const struct mqtt_feed *feed);
void mqtt_publisher_stop(struct mqtt_publisher *publisher); /* Releases the outlet. */

/* After connecting and after a reload: announces these models, and withdraws any others. */
void mqtt_publisher_greet(struct mqtt_publisher *publisher, const struct settings *settings);

/* Returns whether the message was on one of its own topics, and so has been dealt with. */
bool mqtt_publisher_hear(struct mqtt_publisher *publisher, const char *topic, const char *text,
                         bool is_retained);

void mqtt_publisher_send_prediction(struct mqtt_publisher *publisher,
                                    const struct model_settings *model, const json_t *prediction);
void mqtt_publisher_send_finding(struct mqtt_publisher *publisher, json_t *event);

/* Adds "published" and "unpublished" to a source's part of `status`. */
void mqtt_publisher_report(const struct mqtt_publisher *publisher, json_t *source);

#endif

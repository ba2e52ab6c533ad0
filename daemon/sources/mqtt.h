/* The driver of [mqtt NAME], as the publisher and the fleet see it: a connection to send through,
 * and what is called as that comes and goes. For the loop's thread. */
#ifndef SOURCES_MQTT_H
#define SOURCES_MQTT_H

#include <stdbool.h>

#include "config/settings.h"
#include "sources/mqtt_client.h"

struct mqtt; /* One section's connection. It may be used from `open` until `close`. */

enum {
    MQTT_PUBLISHER,
    MQTT_FLEET,
    MQTT_HANDLERS
};

struct mqtt_handler {
    /* Called for each section, before it connects. `settings` are borrowed for the call. May add to
     * `options`. Returns the `session` that the others get, or NULL, which fails the source. */
    void *(*open)(void *context, struct mqtt *mqtt, const struct mqtt_settings *settings,
                  struct mqtt_options *options, struct error *err);
    void (*close)(void *session);

    /* Called on each new connection, and after each reload that keeps the section. */
    void (*announce)(void *session, const struct settings *settings);

    /* Sees each message first, and the answers to its subscriptions. Returns true for one that must
     * not be read as samples. */
    bool (*intercept)(void *session, const struct settings *settings,
                      const struct mqtt_event *message);

    void *context;
    void (*connect)(
        void *session); /* Optional: called on each new connection, before `announce`. */
};

/* Sends a message if that can be done without waiting, and counts it as published or not. A `text`
 * of NULL is a message that could not be made. */
void mqtt_send(struct mqtt *mqtt, const char *topic, const char *text, bool retain);
void mqtt_send_bytes(struct mqtt *mqtt, const char *topic, const void *bytes, size_t size,
                     bool retain);

/* As mqtt_client.h has them. */
int mqtt_subscribe(struct mqtt *mqtt, const char *filter);
void mqtt_unsubscribe(struct mqtt *mqtt, const char *filter);
bool mqtt_is_connected(const struct mqtt *mqtt);

/* For the section's part of `status`: as source_warn(), and a count of what was of no use. */
void mqtt_warn_of_fleet(struct mqtt *mqtt, const char *text);
void mqtt_ignore(struct mqtt *mqtt, const char *why);

/* Adds a name to a topic as one level, after a slash: what has a meaning in a topic, or is not
 * allowed in one, becomes %XX. Returns the new end. */
char *mqtt_add_level(char *end, const char *name);
bool mqtt_is_below(const char *prefix, const char *topic); /* False if `prefix` is NULL or empty. */

#endif

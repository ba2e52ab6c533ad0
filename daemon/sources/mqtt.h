/* The driver of [mqtt NAME], as a publisher sees it: a connection to send through, and what is
 * called as that comes and goes. For the loop's thread. */
#ifndef SOURCES_MQTT_H
#define SOURCES_MQTT_H

#include <stdbool.h>

#include "config/settings.h"
#include "sources/mqtt_client.h"

struct mqtt; /* One section's connection. It may be used from `open` until `close`. */

struct mqtt_handler {
    /* Called for each section, before it connects. `prefix` is its `publish`, or NULL, and is
     * borrowed for the call. May fill in `options`, which starts empty. Returns the `session` that
     * the others get, or NULL, which fails the source. */
    void *(*open)(void *context, struct mqtt *mqtt, const char *prefix,
                  struct mqtt_options *options, struct error *err);
    void (*close)(void *session);

    /* Called on each new connection, and after each reload that keeps the section. */
    void (*announce)(void *session, const struct settings *settings);

    /* Sees each message first. Returns true for one that must not be read as samples. */
    bool (*intercept)(void *session, const struct settings *settings,
                      const struct mqtt_event *message);

    void *context;
};

/* Sends a message if that can be done without waiting, and counts it as published or not. A `text`
 * of NULL is a message that could not be made. */
void mqtt_send(struct mqtt *mqtt, const char *topic, const char *text, bool retain);

#endif

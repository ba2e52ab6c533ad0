/* The connection to one MQTT broker. It has a thread of its own, because looking a name up and
 * connecting both block. It connects and subscribes again until its mailbox is closed. */
#ifndef SOURCES_MQTT_CLIENT_H
#define SOURCES_MQTT_CLIENT_H

#include <stdbool.h>
#include <stdint.h>

#include "config/settings.h"
#include "loop/mailbox.h"

#define MQTT_EXTRA_TOPICS 2

enum mqtt_event_kind {
    MQTT_MESSAGE,
    MQTT_SUBSCRIBED,
    MQTT_FAILED,        /* `text` says why. */
    MQTT_TOPIC_REFUSED, /* Likewise, and the connection goes on. */
    MQTT_ACKNOWLEDGED,  /* The broker's answer to mqtt_client_subscribe(). */
};

/* What the client posts to its mailbox. */
struct mqtt_event {
    struct mailbox_message header;
    enum mqtt_event_kind kind;
    int64_t arrival;
    bool retained;
    const char *topic; /* Within this block. */
    size_t size;       /* Of the payload. If that is past the limit, `text` is empty. */
    int id;            /* Of the subscription that is acknowledged... */
    bool is_refused;   /* ...and whether the broker has turned it down. */
    char text[];
};

/* What a publisher adds to a section's settings. Any of it may be NULL. */
struct mqtt_options {
    /* The last will, which the broker publishes and retains when the connection ends. */
    const char *will_topic, *will_text;
    const char *topics[MQTT_EXTRA_TOPICS]; /* More to subscribe to. */
};

struct mqtt_client;

/* For the loop's thread. Returns a client, or NULL with no thread started. The client belongs to
 * its thread, and may be used until the mailbox is closed. `settings` and `options` are copied. */
struct mqtt_client *mqtt_client_start(struct mailbox *mailbox, const struct mqtt_settings *settings,
                                      const struct mqtt_options *options, struct error *err);

/* Queues a message at QoS 0, and never waits. Returns false if it is dropped: there is no
 * connection, or it is far behind. */
bool mqtt_client_send(struct mqtt_client *client, const char *topic, const void *bytes, size_t size,
                      bool retain);

/* These never wait either, and last only as long as the connection. The first is at QoS 0, and
 * returns the id that the broker's answer will have, or 0 without a connection. */
int mqtt_client_subscribe(struct mqtt_client *client, const char *filter);
void mqtt_client_unsubscribe(struct mqtt_client *client, const char *filter);

#endif

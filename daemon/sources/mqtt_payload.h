/* What the readers of MQTT's payloads share: the interface of a `format`, and what a reader may ask
 * of its source. Every argument is borrowed for the call. */
#ifndef SOURCES_MQTT_PAYLOAD_H
#define SOURCES_MQTT_PAYLOAD_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "config/settings.h"
#include "ingest/sink.h"

#define MQTT_RETAINED_REASON "it was retained, and has no time of its own"
#define MQTT_UNWANTED_REASON "it has none of the wanted fields"

struct mqtt_payload {
    const char *topic;
    const char *text; /* Followed by a NUL. It is empty if `size` is beyond SINK_MAX_BYTES. */
    size_t size;
    bool retained; /* Replayed by the broker on subscribing, and so of unknown age. */
};

/* Signs that readings are being mixed or lost for want of a setting. */
enum mqtt_warning {
    MQTT_UNNAMED_LIST,
    MQTT_UNTIMED_BATCH,
    MQTT_SHARED_TOPIC,
    MQTT_UNKNOWN_QUALITY,
    MQTT_CHANGED_UNIT,
    MQTT_WARNINGS
};

/* The source, as a reader sees it. Each function gets `sink`. */
struct mqtt_host {
    struct sink *sink;
    const struct mqtt_settings *settings; /* Valid during a call. A reload may move them. */
    unsigned warned;                      /* A bit for each kind of warning that has been given. */

    void (*warn)(struct sink *sink, enum mqtt_warning kind, const char *text);
    /* These give a gap to one channel, or to all under the first `size` bytes of a topic, if their
     * last sample was a reading. The gap comes after that, whatever `time` is. */
    void (*end_channel)(struct sink *sink, const char *channel, int64_t time);
    void (*end_device)(struct sink *sink, const char *topic, size_t size);
    /* Counts a text as ignored. Where a reading was, as with a relay's "overpower", it also gives a
     * gap at that time: the reading is gone. */
    void (*ignore_text)(struct sink *sink, const char *channel, int64_t time);
    /* Whether the channel's newest sample is a gap. If so, sets *time to that one's. */
    bool (*ends_in_gap)(struct sink *sink, const char *channel, int64_t *time);
    void (*publish)(struct sink *sink, const char *topic, const void *bytes, size_t size);
};

/* One value of [mqtt] format. A reader's state lasts as long as its source. */
struct mqtt_format {
    /* Gives the state. NULL for a format that has none, as `close` then is. */
    void *(*open)(const struct mqtt_settings *settings, struct error *err);
    void (*close)(void *state);

    /* The topic has passed name_check(). */
    void (*read)(void *state, struct mqtt_host *host, const struct mqtt_payload *payload);

    /* There is a new connection, so messages may have been missed. May be NULL. */
    void (*reconnect)(void *state, struct mqtt_host *host);
};

extern const struct mqtt_format mqtt_json_format, mqtt_influx_format, mqtt_sparkplug_format;

/* Gives only the first warning of each kind. */
void mqtt_warn(struct mqtt_host *host, enum mqtt_warning kind, const char *format, ...)
    __attribute__((format(printf, 3, 4)));

/* Fails if the payload was too large to keep. */
int mqtt_check_size(const struct mqtt_payload *payload, struct error *err);

/* Rejects, with the name of the channel or topic in front of the message. */
void mqtt_reject(struct sink *sink, const char *name, struct error *err);

/* Whether `fields` keeps what has this path. */
bool mqtt_is_wanted(const struct mqtt_settings *settings, const char *path);

/* Reads a number, a category of the channel, a word for on or off, or one for a gap, into all of
 * the sample but its time. False for other text. */
bool mqtt_read_text(struct sink *sink, const char *channel, const char *text, bool is_quoted,
                    struct sample *sample);

#endif

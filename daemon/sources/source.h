/* What every source of samples has, and the interface of a driver. For the loop's thread.
 *
 * Back-pressure. A source gives its samples to its sink, which counts them and passes them to the
 * intake. When the disk falls behind, intake_is_full() turns true. A source that can make its
 * sender wait then stops reading, so that the socket's buffers fill and the sender blocks; its
 * driver's `resume` is called when there is room again. The intake itself refuses nothing for being
 * full, so a source that polls at a modest rate may ignore all this. */
#ifndef SOURCES_SOURCE_H
#define SOURCES_SOURCE_H

#include <stdbool.h>
#include <stdint.h>

#include <jansson.h>

#include "base/names.h"
#include "ingest/sink.h"
#include "samples/intake.h"

#define SOURCE_TEXT_SIZE 768
#define SOURCE_WARNINGS 6

enum source_state {
    SOURCE_STARTING,
    SOURCE_LISTENING,
    SOURCE_CONNECTING,
    SOURCE_CONNECTED,
    SOURCE_READING,
    SOURCE_FAILED,
};

extern const char *const source_state_names[]; /* As `status` spells them. */

/* How often something was rejected or ignored, and the last case. */
struct reject_count {
    uint64_t count;
    int64_t time;
    char message[SOURCE_TEXT_SIZE];
};

/* An item of the intake's `rejects`. */
struct channel_rejects {
    struct reject_count rejects;
    char name[];
};

/* All that `status` shows of a source. It holds no pointer, so a copy may go to any thread. */
struct source_status {
    char name[NAME_SIZE + 8]; /* The driver's, and the section's if it has one: "mqtt plant". */
    enum source_state state;
    char detail[SOURCE_TEXT_SIZE];

    uint64_t samples;
    int64_t last_sample; /* When it came. */
    struct reject_count rejected, ignored;
    char warnings[SOURCE_WARNINGS][SOURCE_TEXT_SIZE]; /* See source_warn(). Most are empty. */

    bool publishes; /* It sends messages too, and counts those sent and those dropped. */
    uint64_t published, unpublished;
};

/* The part of the settings that asks for one source. Its pointers lead into those settings. */
struct source_section {
    const char *name;      /* NULL for a kind of which there is only one. */
    const char *signature; /* A reload restarts the source if this text has changed. */
    const void *settings;  /* Of the driver's own type, or NULL. */
};

/* The first field of a driver's own struct. */
struct source {
    struct sink sink;
    struct intake *intake;
    struct source_status status;
    int64_t quiet_until; /* No reject is logged before this monotonic time. */

    /* Set by sources.c. `section` follows each reload, and is not valid after `stop` returns. */
    const struct source_driver *driver;
    struct source_section section;
    struct source *next;
};

/* What the rest of the daemon offers to drivers. It outlasts them. */
struct source_environment {
    const char *socket; /* The path of the main socket. */
    const char *state;  /* The state folder. */
    const struct http_handler *http;
    const struct mqtt_handler *mqtt; /* [MQTT_HANDLERS] */
    const struct modbus_handler *modbus;
};

/* One kind of source. sources.c has the table of them. */
struct source_driver {
    const char *name;
    size_t size;      /* Of its struct, which starts with a struct source. */
    bool is_required; /* tanhd does not start without it. Its signature must never change. */

    /* Fills in its section of that index, from 0. Returns false if there are not so many. */
    bool (*find_section)(const struct settings *settings, size_t index,
                         struct source_section *section);

    /* Gets its struct from calloc(), with the struct source filled in. It must not block. Trouble
     * that may pass, such as a peer that is down, is no failure: set SOURCE_FAILED and keep trying.
     * After a failure, `stop` is called. */
    int (*start)(struct source *source, const struct source_environment *environment,
                 struct error *err);

    /* Takes in what has already arrived, and releases the struct with free(), now or once its
     * handles have closed. */
    void (*stop)(struct source *source);

    /* These may be NULL. */
    void (*resume)(struct source *source); /* The intake has room again. */
    void (*reload)(struct source *source); /* A reload has left its signature as it was. */
};

/* `name` may be NULL. */
void source_init(struct source *source, struct intake *intake, const char *kind, const char *name);

/* The daemon's present settings, which are valid until the next reload. */
const struct settings *source_settings(const struct source *source);

/* Makes its sink ready for what arrived at this time. */
struct sink *source_sink(struct source *source, int64_t arrival);

/* Counts a reject that happens now. `channel` may be NULL. */
void source_reject(struct source *source, const char *channel, const struct error *why);

/* Logs a change to or from SOURCE_FAILED. `detail` is copied. */
void source_set_state(struct source *source, enum source_state state, const char *detail);

/* For what the user should mend, though the source works. It is logged, and stays among the
 * problems until `text` is "". The driver numbers its own kinds of warning from 0, and the last of
 * each is kept. */
void source_warn(struct source *source, unsigned kind, const char *text);

/* A new reference to one item of `sources` in the `status` reply. */
json_t *source_status_to_json(const struct source_status *status);

/* A new reference to {"time", "message"}, or to null. */
json_t *reject_count_last(const struct reject_count *rejects);

#endif

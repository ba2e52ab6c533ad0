/* All the live sources of samples: ingest.sock, and those that the configuration names. For the
 * loop's thread. */
#ifndef SOURCES_SOURCES_H
#define SOURCES_SOURCES_H

#include <jansson.h>

#include "sources/http.h"
#include "sources/modbus.h"
#include "sources/mqtt.h"
#include "sources/source.h"
#include "sources/waveform.h"

/* Start from {0}, and set the handlers. It must not move once it has started. */
struct sources {
    struct intake *intake;
    struct source socket; /* Only the counts of the `write` operation. It has no driver. */

    struct http_handler http_handler;
    struct mqtt_handler mqtt_handlers[MQTT_HANDLERS];
    struct modbus_handler modbus_handler;

    struct source_environment environment;
    struct source *running; /* In the order of the drivers, and then of their sections. */
};

/* Fails only if ingest.sock cannot be opened, in the folder of `socket`. Any other source's trouble
 * is its state, or is logged. Call sources_stop() after a failure too. `socket` and `state` must
 * outlast them.
 */
int sources_start(struct sources *sources, struct intake *intake, const char *socket,
                  const char *state, struct error *err);

/* Restarts the sources whose settings have changed. Call it after each reload, while the old
 * settings still exist. */
void sources_reconfigure(struct sources *sources);

/* Closes them, and leaves what they have brought in the intake. Accepts sources that were never
 * started. */
void sources_stop(struct sources *sources);

/* After the loop has ended. */
void sources_await_threads(void);

/* The status of the source of that index, from 0, or NULL. Valid until a reload or the stop. */
const struct source_status *sources_status(const struct sources *sources, size_t index);

/* Each waveform in turn, and then NULL. Start with NULL. */
struct waveform *sources_next_waveform(const struct sources *sources, const struct waveform *last);

/* NULL, with ERROR_BAD_REQUEST, if none has that name. */
struct waveform *sources_find_waveform(const struct sources *sources, const char *name,
                                       struct error *err);

/* A new reference to `sources`, as `status` and `channels` give it. */
json_t *sources_report(const struct sources *sources);

#endif

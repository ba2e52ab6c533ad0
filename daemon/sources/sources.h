/* All the live sources of samples: ingest.sock, and those that the configuration names. */
#ifndef SOURCES_SOURCES_H
#define SOURCES_SOURCES_H

#include <jansson.h>

#include "sources/http_view.h"
#include "sources/mqtt_publisher.h"
#include "sources/source.h"

/* Start from {0}, and set `viewer` and `feed`. All of it belongs to the loop. */
struct sources {
    struct intake intake;
    struct source socket; /* Only the counts of the `write` operation. */

    struct http_viewer viewer;
    struct mqtt_feed feed;

    struct line_socket *lines;
    struct http *http;
    struct sysfs *sysfs;
    struct mqtt *brokers[SETTINGS_MAX_BROKERS];
    size_t broker_count;
};

/* Fails only if ingest.sock cannot be opened, in the folder of `socket`. Any other source's trouble
 * is its state. Call sources_stop() after a failure too. */
int sources_start(struct sources *sources, const struct intake_host *host, const char *socket,
                  struct error *err);

/* After a reload, while the old settings still exist: restarts the sources that have changed. */
void sources_reconfigure(struct sources *sources, const struct settings *old);

/* Closes them and flushes what they have brought. Accepts sources that were never started. */
void sources_stop(struct sources *sources);

/* After the loop has ended. */
void sources_free(struct sources *sources);

/* Whether any broker has `publish`. */
bool sources_publish(const struct sources *sources);

/* These borrow a `prediction` event's fields, and a `drift` or an `anomaly`. */
void sources_publish_prediction(struct sources *sources, const struct model_settings *model,
                                const json_t *prediction);
void sources_publish_finding(struct sources *sources, json_t *event);

/* A new reference to `sources`, as `status` and `channels` give it. */
json_t *sources_report(const struct sources *sources);

#endif

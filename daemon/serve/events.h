/* What subscribers and brokers are told: each new version, a prediction once a step, drift and
 * anomalies. */
#ifndef SERVE_EVENTS_H
#define SERVE_EVENTS_H

#include "serve/daemon.h"
#include "serve/model.h"

/* Announces the version that the model has begun to serve. */
void events_publish_model(struct daemon *daemon, const struct model *model);

/* Sends a `drift` or an `anomaly`, which is borrowed, as a follower has made it. */
void events_publish_finding(struct daemon *daemon, const char *model, json_t *event);

/* Sends an entry of the model's history, which is borrowed. */
void events_publish_round(struct daemon *daemon, const char *model, json_t *entry);

struct mqtt_feed events_feed(struct daemon *daemon);

#endif

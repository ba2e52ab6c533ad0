/* What subscribers and brokers are told: each new version and round, a prediction once a step,
 * drift, anomalies and alarms. A step's prediction goes to the prediction log too. For the loop's
 * thread.
 */
#ifndef PUBLISH_EVENTS_H
#define PUBLISH_EVENTS_H

#include "models/prediction_log.h"
#include "publish/mqtt_publisher.h"
#include "rpc/server.h"

enum event_kind {
    EVENT_MODEL,
    EVENT_PREDICTION,
    EVENT_DRIFT,
    EVENT_ANOMALY,
    EVENT_ROUND, /* From here on, only for those who name them. */
    EVENT_ALARM,
    EVENT_KINDS
};

#define EVENTS_BY_DEFAULT ((1U << EVENT_ROUND) - 1)

extern const char *const event_names[EVENT_KINDS];

/* Start from {0}. It must not move. */
struct events {
    struct mqtt_publisher mqtt;

    const struct registry *registry;
    struct samples *samples;
    struct server *server;
    struct registry_listener listener;
    struct prediction_log log;
    uv_timer_t timer;
    struct event_state {
        int64_t next_prediction;         /* The wall time of its next `prediction` event, or 0. */
        int64_t quiet_until;             /* No anomaly is logged before this monotonic time... */
        int64_t unlogged;                /* ...and so many have not been. */
        int64_t scored_row;              /* The time of the row in a monitor's last event... */
        enum monitor_state scored_state; /* ...and its state. */
        bool is_silent;
        bool has_version;
        bool is_published; /* The brokers have its newest prediction. */
        bool predicting;   /* One is being finished off the loop. */
    } states[MODEL_SLOTS];
};

/* Before the registry has any model. Returns the handler to give to the sources. */
struct mqtt_handler events_start(struct events *events, struct registry *registry,
                                 struct recorder *recorder, struct server *server);

void events_note_subscriber(struct events *events); /* After client_subscribe(). */

#endif

/* Exchanges model files with like machines, through each [mqtt] section that has `fleet`. For the
 * loop's thread. docs/fleets.md describes the topics. */
#ifndef PUBLISH_FLEET_EXCHANGE_H
#define PUBLISH_FLEET_EXCHANGE_H

#include "models/fleet_scheduler.h"
#include "sources/mqtt.h"

/* Start from {0}. It must not move, and owns nothing once the sources have stopped. */
struct fleet_exchange {
    struct fleet_scheduler *fleets;
    struct registry_listener listener;
    uv_timer_t timer;
    LIST_HEAD(, exchange_session) sessions;
};

/* Before the registry has any model. Returns the handler to give to the sources. */
struct mqtt_handler fleet_exchange_start(struct fleet_exchange *exchange,
                                         struct fleet_scheduler *fleets);

#endif

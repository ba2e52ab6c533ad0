/* What tanhd publishes through each [mqtt] section that has `publish`: its availability, a Home
 * Assistant sensor for each target and two for each monitor, and their states and events. For the
 * loop's thread. Nothing here waits or fails: a message that cannot be sent is dropped and counted.
 */
#ifndef PUBLISH_MQTT_PUBLISHER_H
#define PUBLISH_MQTT_PUBLISHER_H

#include <stdbool.h>
#include <sys/queue.h>

#include "config/settings.h"
#include "models/prediction.h"
#include "sources/mqtt.h"

/* Where predictions come from. */
struct mqtt_feed {
    void (*ask_for_all)(void *context); /* Soon, and not only when their steps end. */
    void *context;
};

/* Start from {0}. It owns nothing once the sources have stopped. */
struct mqtt_publisher {
    struct mqtt_feed feed;
    LIST_HEAD(, mqtt_session) sessions; /* Those that publish. */
};

/* The handler to give to the sources. The publisher must outlast them, and not move. */
struct mqtt_handler mqtt_publisher_handler(struct mqtt_publisher *publisher, struct mqtt_feed feed);

/* Whether any section has `publish`. */
bool mqtt_publisher_is_active(const struct mqtt_publisher *publisher);

/* Without a failure, the prediction has been answered. It is NULL for a model that has no version.
 */
void mqtt_publisher_send_prediction(struct mqtt_publisher *publisher,
                                    const struct model_settings *model,
                                    const struct prediction *prediction,
                                    const struct error *failure);
void mqtt_publisher_send_finding(struct mqtt_publisher *publisher, const char *model,
                                 const struct finding *finding);

/* How a monitor stands now. monitor_summary.h says what silent is. */
void mqtt_publisher_send_monitor(struct mqtt_publisher *publisher, const struct model *model,
                                 bool is_silent);
void mqtt_publisher_send_alarm(struct mqtt_publisher *publisher, const char *model,
                               const struct stored_alarm *alarm);

#endif

/* One [mqtt NAME] section: its broker's messages, as samples, and predictions going back. */
#ifndef SOURCES_MQTT_H
#define SOURCES_MQTT_H

#include "loop/mailbox.h"
#include "sources/mqtt_publisher.h"
#include "sources/source.h"

struct mqtt {
    struct source source;
    const struct mqtt_settings *settings; /* A reload points it at its equal. */
    struct mailbox *mailbox;
    struct sink plain;   /* The source's own functions, which this one adds to. */
    struct name_map fed; /* The channels that it has given samples. */
    struct mqtt_publisher publisher;
};

/* Returns one that the caller releases with mqtt_close(), or NULL. The broker need not be up. */
struct mqtt *mqtt_open(struct intake *intake, const struct mqtt_settings *settings,
                       const struct mqtt_feed *feed, struct error *err);

/* First takes in the messages that have come. Accepts NULL. */
void mqtt_close(struct mqtt *mqtt);

void mqtt_resume(struct mqtt *mqtt); /* The intake has room again. */

#endif

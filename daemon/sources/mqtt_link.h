/* The connection to one MQTT broker. It has a thread of its own, because looking a name up and
 * connecting both block. It connects and subscribes again by itself, until its mailbox is closed.
 */
#ifndef SOURCES_MQTT_LINK_H
#define SOURCES_MQTT_LINK_H

#include <stdbool.h>
#include <stdint.h>

#include "config/settings.h"
#include "loop/mailbox.h"
#include "sources/mqtt_outlet.h"
#include "sources/mqtt_topics.h"

enum mqtt_news {
    MQTT_MESSAGE,
    MQTT_SUBSCRIBED,
    MQTT_FAILED, /* `text` says why. */
};

struct mqtt_letter {
    struct mailbox_message letter;
    enum mqtt_news news;
    int64_t arrival;
    bool retained;
    const char *topic; /* Within this block. */
    size_t size;       /* Of the payload. If that is past the limit, `text` is empty. */
    char text[];
};

/* Sends such letters to the mailbox. With `own`, which may be NULL, it subscribes to those too, and
 * leaves a will on the first. The arguments are copied. Returns the way to publish, which the
 * caller releases with mqtt_outlet_release(), or NULL. */
struct mqtt_outlet *mqtt_link_start(struct mailbox *mailbox, const struct mqtt_settings *settings,
                                    const struct mqtt_own_topics *own, struct error *err);

#endif

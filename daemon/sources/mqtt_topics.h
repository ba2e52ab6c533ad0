/* The topics that, by the customs of home automation, carry something other than readings. */
#ifndef SOURCES_MQTT_TOPICS_H
#define SOURCES_MQTT_TOPICS_H

#include <stdbool.h>

#include "sources/mqtt_payload.h"

/* Returns true, and counts it as ignored, for a command or a bridge's own talk that a wildcard has
 * caught. */
bool mqtt_pass_over_command(struct mqtt_host *host, const char *topic);

/* Returns true if the word, which may be NULL, says on this topic that a device is there or has
 * gone. One that has gone gets its gaps. */
bool mqtt_take_presence(struct mqtt_host *host, const char *topic, const char *word);

#endif

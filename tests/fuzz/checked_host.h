/* What a reader of MQTT's payloads needs of its source, with checks on what it is given. */
#ifndef FUZZ_CHECKED_HOST_H
#define FUZZ_CHECKED_HOST_H

#include "sources/mqtt_payload.h"

struct mqtt_host checked_host_make(struct sink *sink, const struct mqtt_settings *settings);

#endif

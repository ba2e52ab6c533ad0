/* Turns a JSON message into samples, by the section's `fields` and the keys that end in `_field`.
 */
#ifndef SOURCES_JSON_RECORDS_H
#define SOURCES_JSON_RECORDS_H

#include <jansson.h>

#include "base/name_map.h"
#include "base/zone.h"
#include "sources/mqtt_payload.h"

/* What lasts from message to message. */
struct json_reader {
    struct zone *zone;          /* NULL unless the section has one. */
    struct name_map units;      /* For json_value_read(). */
    struct name_map identities; /* For clue_of_sharing(). */
};

void json_records_read(struct json_reader *reader, struct mqtt_host *host,
                       const struct mqtt_payload *payload, json_t *json);

#endif

/* Finds and reads the fields that say whose a JSON object's readings are, when they were taken and
 * whether they are good. */
#ifndef SOURCES_JSON_FIELDS_H
#define SOURCES_JSON_FIELDS_H

#include <stdbool.h>
#include <stdint.h>

#include <jansson.h>

#include "base/zone.h"
#include "sources/mqtt_payload.h"

/* What lies at a path such as "meter.phases.0", which matches as names do. NULL if nothing does, or
 * `path` is NULL. */
json_t *json_field_find(json_t *json, const char *path);

/* What the reading of a time depends on. */
struct json_clock {
    const struct sink *sink;
    int64_t unit;            /* Of a count, or 0 to go by its size. */
    const struct zone *zone; /* Of a text that has none. If NULL, such a text is refused. */
    /* Of the two times that a text may mean when the clocks go back, the one nearer to this is
     * taken. Each time that is read takes its place. */
    int64_t previous;
};

/* `ahead` is as for sink_check_time(). */
int json_field_time(struct json_clock *clock, const json_t *value, int64_t ahead, int64_t *time,
                    struct error *err);

/* One that is not known counts as bad, with a warning. */
bool json_field_is_good(struct mqtt_host *host, const char *topic, const json_t *quality);

#endif

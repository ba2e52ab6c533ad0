/* Turns one value of a message into a sample: a number, a word, or a number with its unit. */
#ifndef SOURCES_JSON_VALUES_H
#define SOURCES_JSON_VALUES_H

#include <stdbool.h>

#include "base/name_map.h"
#include "sources/mqtt_payload.h"

/* As mqtt_read_text(), and also reads "16.25 °C". The unit is not converted, so `units` remembers
 * each channel's, and a change gets a warning. Release it with name_map_clear(units, free). */
bool json_value_read(struct mqtt_host *host, struct name_map *units, const char *channel,
                     const char *text, bool is_quoted, struct sample *sample);

#endif

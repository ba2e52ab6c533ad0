/* The numbers in a Sparkplug B metric. `type` is the specification's code for its data type, which
 * as a rule only the birth gives, or 0 if that is not known. */
#ifndef SOURCES_SPARKPLUG_VALUE_H
#define SOURCES_SPARKPLUG_VALUE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "sparkplug.pb-c.h"

enum {
    SPARKPLUG_BOOLEAN = 11,
    SPARKPLUG_DATE_TIME = 13,
};

/* For an integer, a float or a boolean. False for an integer of unknown type that could be
 * negative. */
bool sparkplug_number(const Sparkplug__Metric *metric, uint32_t type, double *number);

/* Whether it is an array or a template. */
bool sparkplug_has_parts(uint32_t type);

/* For a bytes_value. False unless it is a whole array of numbers or booleans. */
bool sparkplug_array_length(const Sparkplug__Metric *metric, uint32_t type, size_t *length);
double sparkplug_array_item(const Sparkplug__Metric *metric, uint32_t type, size_t index);

/* Whether it has the property Quality, and that is not good. */
bool sparkplug_is_bad(const Sparkplug__Metric *metric);

#endif

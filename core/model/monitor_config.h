/* The keys that only a [monitor] has. */
#ifndef MODEL_MONITOR_CONFIG_H
#define MODEL_MONITOR_CONFIG_H

#include <stdbool.h>
#include <stdint.h>

#include "features/channel_spec.h"

#define MONITOR_MOST_CHANNELS 512
#define MONITOR_MOST_INPUTS 64 /* Each category counts as one. */

struct time_range {
    int64_t from, to; /* Both are included. */
};

struct monitor_config {
    struct word_list channels;         /* Names and patterns. */
    uint32_t raise_after, clear_after; /* Rows in a row, and at least 1. */
    double sensitivity;
    struct time_range baseline; /* All of time, unless the key is given. */
};

static inline bool monitor_has_baseline(const struct monitor_config *config)
{
    return config->baseline.from != INT64_MIN || config->baseline.to != INT64_MAX;
}

#endif

/* Every section and key of the configuration file, and the fields that they fill. */
#ifndef CONFIG_KEYS_H
#define CONFIG_KEYS_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "config/settings.h"
#include "config/values.h"

enum section_id {
    SECTION_DAEMON, /* These five fill a struct settings. */
    SECTION_STORE,
    SECTION_TRAINING,
    SECTION_SYSFS,
    SECTION_HTTP,
    SECTION_CHANNEL,  /* struct channel_fields */
    SECTION_MODEL,    /* struct model_fields */
    SECTION_MONITOR,  /* The same. */
    SECTION_MQTT,     /* struct mqtt_settings */
    SECTION_MODBUS,   /* struct modbus_fields */
    SECTION_WAVEFORM, /* struct waveform_settings */
    SECTION_KINDS,
};

struct section_kind {
    const char *name;
    const struct key *keys;
    size_t key_count;
    bool is_named;
};

extern const struct section_kind section_kinds[SECTION_KINDS];

enum channel_stamp {
    STAMP_END,
    STAMP_START
};

struct channel_fields {
    struct channel_spec rules;
    enum channel_stamp stamp;
    int64_t keep, ahead;
    const char *file;
    const char *formula;
};

struct model_fields {
    struct model_settings model;
    struct feature_spec spec; /* Without its channels and zone, which are named below. */
    struct word_list inputs, known, targets;
    struct horizon_range horizon;
    int features; /* 1 for auto. */
    const char *zone, *when;
    uint32_t history;
    int64_t raise_after, clear_after;
};

struct modbus_fields {
    struct modbus_settings device;
    enum register_order order;
    struct word_list reads, writes;
};

#endif

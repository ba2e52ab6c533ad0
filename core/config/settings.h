/* The configuration file, read and checked. Durations are nanoseconds. */
#ifndef CONFIG_SETTINGS_H
#define CONFIG_SETTINGS_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "base/error.h"
#include "evaluate/schedule.h"
#include "features/dataset.h"
#include "features/feature_spec.h"
#include "modbus/device.h"
#include "model/monitor_config.h"
#include "model/train_config.h"
#include "train/runner.h"
#include "waveform/spec.h"

#define SETTINGS_DEFAULT_PATH "/etc/tanhd/tanhd.ini"
#define SETTINGS_DEFAULT_SOCKET "/run/tanhd/tanhd.sock"
#define SETTINGS_MAX_MODELS 256
#define SETTINGS_MAX_NAME_FIELDS 4
#define SETTINGS_MAX_BROKERS 32
#define SETTINGS_MAX_DEVICES 128
#define SETTINGS_MAX_FILES 256

enum settings_precision {
    SETTINGS_PRECISION_AUTO,
    SETTINGS_PRECISION_FP32
};
enum settings_on_drift {
    SETTINGS_DRIFT_RETRAIN,
    SETTINGS_DRIFT_REPORT
};

enum settings_correction {
    SETTINGS_CORRECTION_ON,
    SETTINGS_CORRECTION_OFF
};

enum settings_fleet {
    SETTINGS_FLEET_ON,
    SETTINGS_FLEET_OFF
};

struct model_settings {
    const char *name;
    struct feature_spec *spec;
    struct train_config train;
    /* The values of the keys that outdate a version, as they are stored with it. It is JSON with
     * sorted keys, so the same values give the same text. */
    const char *training_keys;
    struct window_size window; /* With `bytes` at DATASET_MAX_BYTES. */
    uint32_t min_rows;
    int64_t retrain_every; /* Or SCHEDULE_NEVER. */
    enum settings_on_drift on_drift;
    enum settings_correction correction;
    enum settings_fleet fleet; /* Always off for a monitor. */
    struct monitor_config
        monitor; /* If the spec is a monitor's. Of `train`, it has only the seed. */
};

/* A host and port, or else the path of a Unix socket. */
struct address {
    const char *text; /* For people. NULL if there is none. */
    const char *host, *path;
    int port;
    bool uses_tls;
};

enum payload_format {
    PAYLOAD_JSON,
    PAYLOAD_INFLUX,
    PAYLOAD_SPARKPLUG,
};

enum {
    REBIRTH_ON,
    REBIRTH_OFF,
};

/* Texts that are not given are NULL. */
struct mqtt_settings {
    const char *name;
    const char *signature; /* The same only for the same settings. */
    struct address url;
    const char *username, *password_file, *ca_file, *publish, *fleet;
    struct word_list topics, fields;
    int format; /* An enum payload_format. */
    int rebirth;
    const char *time_field, *value_field, *quality_field, *zone;
    struct word_list name_fields, good_quality;
    int time_unit; /* See settings_time_unit(). */
};

struct waveform_settings {
    const char *signature;      /* The same only for the same settings. */
    struct waveform_spec *spec; /* One of the settings' `waveform_specs`. */
    double rate, scale;
    int64_t block;
    const char *features;
    uint32_t alarm_blocks; /* To keep before an alarm, and as many after it. */
    int64_t alarm_size;    /* The bytes that those of all alarms may take. */
};

struct channel_file {
    const char *channel, *path;
};

struct sysfs_settings {
    const char *signature;
    int64_t every;
    unsigned read; /* A bit for each enum sensor_group. None without [sysfs]. */
    const char *root;
    struct channel_file *files;
    size_t file_count;
};

struct http_settings {
    struct address listen;
    const char *token_file;
};

struct config_file {
    const char *origin; /* Its name in messages. */
    const char *text;
};

/* Owns all that it points to. Immutable, so threads may share it. */
struct settings {
    /* Given these, settings_parse_files() makes the same settings again, in any process. */
    const struct config_file *files; /* The main one, and then those of conf.d. */
    size_t file_count;
    const char *folder; /* Absolute. Where relative paths start. */

    const char *state, *socket; /* Absolute. */
    const char *name;           /* In a fleet. NULL for the host's. */

    int64_t max_size; /* Bytes. */
    int64_t commit_every;
    int64_t pack_after; /* Or INT64_MAX for never. */

    enum runner_device device;
    enum settings_precision precision;
    uint32_t threads;
    double gpu_share; /* Above 0 and up to 1. */
    int64_t keep_warm;

    struct model_settings *models; /* In the file's order. There may be none. */
    size_t model_count;

    struct mqtt_settings *brokers;
    size_t broker_count;
    struct modbus_settings *devices;
    size_t device_count;
    struct waveform_settings *waveforms; /* One for each of the specs. */
    struct waveform_list waveform_specs;
    struct sysfs_settings sysfs;
    struct http_settings http;

    struct settings_private *private;
};

/* The model of that name, or NULL with ERROR_UNKNOWN_MODEL: `no model "co"; configured: nox`. */
const struct model_settings *settings_model(const struct settings *settings, const char *name,
                                            struct error *err);

struct schedule_rules settings_schedule_rules(const struct model_settings *model);

/* Whether one of a monitor's patterns adds this channel to those that it names. Patterns go by a
 * channel's own name, and pass over inputs and channels with categories. */
bool settings_monitor_matches(const struct settings *settings, const struct model_settings *model,
                              const char *channel);

/* The spec for a monitor's round: with those of the `stored` channels, and of the formulas, that
 * its patterns match. The caller releases it with feature_spec_free(). NULL past the limit. */
struct feature_spec *settings_monitor_spec(const struct settings *settings,
                                           const struct model_settings *model,
                                           const char *const *stored, size_t count,
                                           struct error *err);

/* Whether a version with this spec reads its channels as the monitor's keys say. */
bool settings_monitor_suits(const struct settings *settings, const struct model_settings *model,
                            const struct feature_spec *spec);

/* The channel that has this name in its `from`, or else the name itself. */
const char *settings_own_name(const struct settings *settings, const char *channel);

/* A runner that trains as [training] says. `kernel_cache` is borrowed, and may be NULL. */
struct runner settings_runner(const struct settings *settings, const char *kernel_cache);

/* In nanoseconds, or 0 if it is left to the size of each number. */
int64_t settings_time_unit(const struct mqtt_settings *broker);

/* The `from` of the channel that has this as its own name. Valid as long as the settings. */
struct word_list settings_other_names(const struct settings *settings, const char *channel);

/* The text of the channel's formula, or NULL if it is stored. Valid as long as the settings. */
const char *settings_formula(const struct settings *settings, const char *channel);

/* The name of each channel with a formula in turn, and then NULL. Start with *cursor at 0. */
const char *settings_next_formula(const struct settings *settings, size_t *cursor);

/* Fails with ERROR_BAD_REQUEST if the channel has a formula, and so can have no samples. */
int settings_check_stored(const struct settings *settings, const char *channel, struct error *err);

/* The `keep` of the channel that has this name, as its own or in `from`, or 0. */
int64_t settings_keep(const struct settings *settings, const char *channel);

/* Its `ahead` likewise: how far ahead of the clock it may be written. */
int64_t settings_ahead(const struct settings *settings, const char *channel);

/* The shortest `keep` of any section, or 0. */
int64_t settings_shortest_keep(const struct settings *settings);

/* The categories of the channel that has this name, as its own or in `from`, or NULL if it holds
 * numbers. It need not belong to any model. Valid as long as the settings. */
const struct word_list *settings_categories(const struct settings *settings, const char *channel);

#endif

/* The configuration file, read and checked. Durations are nanoseconds. */
#ifndef SETTINGS_SETTINGS_H
#define SETTINGS_SETTINGS_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "base/error.h"
#include "learn/recipe.h"
#include "learn/schedule.h"
#include "rows/row_recipe.h"
#include "rows/window.h"

#define SETTINGS_DEFAULT_PATH "/etc/tanhd/tanhd.ini"
#define SETTINGS_DEFAULT_SOCKET "/run/tanhd/tanhd.sock"
#define SETTINGS_MAX_MODELS 256

enum settings_device {
    SETTINGS_DEVICE_AUTO,
    SETTINGS_DEVICE_GPU,
    SETTINGS_DEVICE_CPU
};
enum settings_precision {
    SETTINGS_PRECISION_AUTO,
    SETTINGS_PRECISION_FP32
};
enum settings_on_drift {
    SETTINGS_DRIFT_RETRAIN,
    SETTINGS_DRIFT_REPORT
};

struct model_settings {
    const char *name;
    struct row_recipe *rows;
    struct recipe recipe;
    struct window_size window; /* With `bytes` at WINDOW_MAX_BYTES. */
    uint32_t min_rows;
    int64_t retrain_every;
    enum settings_on_drift on_drift;
};

/* Owns all that it points to. Immutable, so threads may share it. */
struct settings {
    /* Given these, settings_parse() makes the same settings again, in any process. */
    const char *text;   /* The whole file. */
    const char *origin; /* Its name in messages. */
    const char *folder; /* Absolute. Where relative paths start. */

    const char *state, *socket; /* Absolute. */

    int64_t max_size; /* Bytes. */
    int64_t commit_every;

    enum settings_device device;
    enum settings_precision precision;
    uint32_t threads;
    double gpu_share; /* Above 0 and up to 1. */

    struct model_settings *models; /* In the file's order. There may be none. */
    size_t model_count;

    /* For the caller to print, such as "tanhd.ini:7: keep has no effect in this version". */
    const char **warnings;
    size_t warning_count;

    struct settings_private *private;
};

/* Keys of one model that replace the file's, each as "KEY=VALUE". */
struct settings_overrides {
    const char *model;
    const char *const *items;
    size_t count;
};

/* Each returns settings that the caller releases with settings_free(), or NULL with ERROR_CONFIG
 * and a message that starts with the file and line. Arguments are copied; `overrides` may be NULL.
 * Call them from one thread at a time, since inih's options are global. */
struct settings *settings_load(const char *path, const struct settings_overrides *overrides,
                               struct error *err);
struct settings *settings_parse(const char *text, const char *origin, const char *folder,
                                const struct settings_overrides *overrides, struct error *err);
void settings_free(struct settings *settings); /* Accepts NULL. */

/* The model of that name, or NULL with ERROR_UNKNOWN_MODEL: `no model "co"; configured: nox`. */
const struct model_settings *settings_model(const struct settings *settings, const char *name,
                                            struct error *err);

struct schedule_rules settings_schedule_rules(const struct model_settings *model);

/* The categories of the channel that has this name, as its own or in `from`, or NULL if it holds
 * numbers. It need not belong to any model. Valid as long as the settings. */
const struct row_words *settings_categories(const struct settings *settings, const char *channel);

#endif

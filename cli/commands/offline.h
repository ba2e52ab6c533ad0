/* What the commands share that make a model's rows from files, with no daemon. */
#ifndef COMMANDS_OFFLINE_H
#define COMMANDS_OFFLINE_H

#include <stdbool.h>

#include "commands/command.h"
#include "commands/table_args.h"
#include "config/settings.h"
#include "features/sample_set.h"

#define OFFLINE_HELP                                                                               \
    "  -c, --config FILE          the configuration (default " SETTINGS_DEFAULT_PATH ")\n"         \
    "  --set KEY=VALUE            replaces a key of the model; may be repeated\n"                  \
    "  --marks FILE               stretches to leave out: a table of from, to and "                \
    "kind\n" TABLE_ARGS_HELP

/* Each takes the options of those before it too. */
enum offline_kind {
    OFFLINE_ROWS,
    OFFLINE_FIT,      /* -o */
    OFFLINE_BACKTEST, /* --warm-up, which it needs, --label-delay, --report, --truth and --baseline
                       */
};

struct offline {
    const char *output;           /* From -o, or NULL. */
    const char *report;           /* From --report, or NULL. */
    const char *marks;            /* From --marks, or NULL. */
    const char *truth, *baseline; /* For a monitor, from the options of those names, or NULL. */
    int64_t warm_up, label_delay; /* -1 if not given. */
    struct settings *settings;
    const struct model_settings *model;
    struct feature_spec
        *spec; /* The model's. A monitor's has the columns that its patterns match. */
    struct table_args tables;
    struct sample_set *samples;          /* Of the model's channels only, and the marks. */
    struct sample_source source;         /* Of those. */
    struct sample_set *baseline_samples; /* Or NULL. */
};

/* Reads the arguments, the configuration and the files, and says how it read them. Returns
 * EXIT_DONE or, having said why, another status. Either way, call offline_close(). */
int offline_open(struct offline *offline, const struct ctl *ctl, int argc, char **argv,
                 enum offline_kind kind);
void offline_close(struct offline *offline);

/* As dataset_build() with the model's spec, but finding no row is an error, which says why there is
 * none. */
int offline_window(const struct offline *offline, const struct window_size *size,
                   struct dataset *dataset, struct error *err);

/* The name of each of its tables, in an array that the caller frees; or NULL. */
const char **offline_file_names(const struct offline *offline, struct error *err);

/* A new object with what every result has: ok, model and files. */
json_t *offline_result(const struct offline *offline);

/* Adds `features`, their names, and `delays`. The second prints those for people. */
void offline_add_features(json_t *result, const struct feature_spec *spec);
void offline_show_features(const json_t *result);

#endif

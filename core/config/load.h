/* Reads the configuration file into settings. outline.h splits it into sections and keys, keys.c
 * says what each key means, and a file for each kind of section checks its keys against each other.
 */
#ifndef CONFIG_LOAD_H
#define CONFIG_LOAD_H

#include "config/settings.h"

/* Keys of one model that replace the file's, each as "KEY=VALUE". */
struct settings_overrides {
    const char *model;
    const char *const *items;
    size_t count;
};

/* Each returns settings that the caller releases with settings_free(), or NULL with ERROR_CONFIG
 * and a message that starts with the file and line. Arguments are copied; `overrides` may be NULL.
 * Call them from one thread at a time, since inih's options are global. Loading a file also reads
 * the .ini files in the folder conf.d beside it. */
struct settings *settings_load(const char *path, const struct settings_overrides *overrides,
                               struct error *err);
struct settings *settings_parse(const char *text, const char *origin, const char *folder,
                                const struct settings_overrides *overrides, struct error *err);
struct settings *settings_parse_files(const struct config_file *files, size_t count,
                                      const char *folder,
                                      const struct settings_overrides *overrides,
                                      struct error *err);
void settings_free(struct settings *settings); /* Accepts NULL. */

#endif

#include "config/load.h"

#include <errno.h>
#include <libgen.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "config/sections.h"

#define ALL_SENSORS (~0U)

static int apply_overrides(struct settings *settings, struct outline_section *section,
                           const struct settings_overrides *overrides, struct error *err)
{
    if (!overrides || !overrides->model || !name_equal(overrides->model, section->name))
        return 0;
    for (size_t i = 0; i < overrides->count; i++)
        if (outline_override(section, overrides->items[i], &settings->private->pool, err) < 0)
            return -1;
    return 0;
}

/* Everything but the models, which need all the channels. */
static int read_section(struct settings *settings, const struct outline_section *section,
                        struct error *err)
{
    const int id = section_identify(settings, section, err);
    switch (id) {
    case SECTION_DAEMON:
    case SECTION_STORE:
    case SECTION_TRAINING:
    case SECTION_HTTP:
        return section_apply(settings, section, id, settings, err);
    case SECTION_CHANNEL:
        return channels_add(settings, section, err);
    case SECTION_MODEL:
        return 0;
    case SECTION_MQTT:
        return brokers_add(settings, section, err);
    case SECTION_SYSFS:
        settings->sysfs.read = ALL_SENSORS;
        return section_apply(settings, section, id, settings, err);
    default:
        return -1;
    }
}

static int read_text(struct settings *settings, const struct settings_overrides *overrides,
                     struct error *err)
{
    struct settings_private *private = settings->private;
    struct outline outline;
    if (outline_read(&outline, settings->text, settings->origin, &private->pool, err) < 0)
        return -1;
    private->channels = pool_array(&private->pool, outline.count, sizeof *private->channels, err);
    settings->models = pool_array(&private->pool, outline.count, sizeof *settings->models, err);
    settings->brokers = pool_array(&private->pool, outline.count, sizeof *settings->brokers, err);
    if (!private->channels || !settings->models || !settings->brokers)
        return -1;

    for (enum section_id id = SECTION_DAEMON; id <= SECTION_HTTP; id++)
        if (section_set_defaults(settings, id, settings, err) < 0)
            return -1;
    for (size_t i = 0; i < outline.count; i++)
        if (read_section(settings, &outline.sections[i], err) < 0)
            return -1;
    for (size_t i = 0; i < outline.count; i++) {
        struct outline_section *section = &outline.sections[i];
        if (section_identify(settings, section, err) == SECTION_MODEL &&
            (apply_overrides(settings, section, overrides, err) < 0 ||
             models_add(settings, section, err) < 0))
            return -1;
    }
    return sysfs_add_files(settings, err);
}

struct settings *settings_parse(const char *text, const char *origin, const char *folder,
                                const struct settings_overrides *overrides, struct error *err)
{
    struct settings *settings = calloc(1, sizeof *settings);
    struct settings_private *private = calloc(1, sizeof *private);
    if (!settings || !private) {
        free(settings);
        free(private);
        error_no_memory(err);
        return NULL;
    }
    settings->private = private;
    settings->text = pool_printf(&private->pool, err, "%s", text);
    settings->origin = pool_printf(&private->pool, err, "%s", origin);
    settings->folder = pool_printf(&private->pool, err, "%s", folder);
    if (settings->text && settings->origin && settings->folder &&
        read_text(settings, overrides, err) == 0)
        return settings;
    settings_free(settings);
    return NULL;
}

/* Returns the text, which the caller releases with free(), or NULL. */
static char *read_file(const char *path, struct error *err)
{
    FILE *file = fopen(path, "re");
    if (!file) {
        error_set(err, ERROR_CONFIG, "%s: %s", path, strerror(errno));
        return NULL;
    }
    char *text = NULL;
    size_t capacity = 0;
    const ssize_t length = getdelim(&text, &capacity, '\0', file);
    const int cause = length < 0 && !feof(file) ? errno : 0;
    fclose(file);
    if (length > 0 && text[length - 1] != '\0')
        return text;
    free(text);

    if (cause)
        error_set(err, ERROR_CONFIG, "%s: %s", path, strerror(cause));
    else if (length > 0)
        error_set(err, ERROR_CONFIG, "%s: this is not UTF-8 text; save the file as UTF-8", path);
    else if ((text = strdup("")))
        return text;
    else
        error_no_memory(err);
    return NULL;
}

/* Returns an absolute path, which the caller releases with free(), or NULL. */
static char *folder_of(const char *path, struct error *err)
{
    char *copy = strdup(path);
    char *folder = copy ? realpath(dirname(copy), NULL) : NULL;
    if (!folder)
        error_set(err, ERROR_CONFIG, "%s: find its folder: %s", path, strerror(errno));
    free(copy);
    return folder;
}

struct settings *settings_load(const char *path, const struct settings_overrides *overrides,
                               struct error *err)
{
    char *text = read_file(path, err);
    char *folder = text ? folder_of(path, err) : NULL;
    struct settings *settings = folder ? settings_parse(text, path, folder, overrides, err) : NULL;
    free(folder);
    free(text);
    return settings;
}

void settings_free(struct settings *settings)
{
    if (!settings)
        return;
    for (size_t i = 0; i < settings->model_count; i++)
        feature_spec_free(settings->models[i].spec);
    for (size_t i = 0; i < settings->private->channel_count; i++)
        name_map_clear(&settings->private->channels[i].names, NULL);
    pool_clear(&settings->private->pool);
    free(settings->private);
    free(settings);
}

#include "config/load.h"

#include <dirent.h>
#include <errno.h>
#include <fnmatch.h>
#include <libgen.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/array.h"
#include "config/sections.h"

#define ALL_SENSORS (~0U)
#define DROP_IN_FOLDER "conf.d"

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

/* Everything but models and waveforms, which need all the channels, and devices, which need models.
 */
static int read_section(struct settings *settings, const struct outline_section *section,
                        struct error *err)
{
    const int id = section_identify(section, err);
    switch (id) {
    case SECTION_DAEMON:
    case SECTION_STORE:
    case SECTION_TRAINING:
    case SECTION_HTTP:
        return section_apply(settings, section, id, settings, err);
    case SECTION_CHANNEL:
        return channels_add(settings, section, err);
    case SECTION_MODEL:
    case SECTION_MONITOR:
    case SECTION_MODBUS:
    case SECTION_WAVEFORM:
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

/* The earlier section that one of a later file amends, or NULL. Channels, and sections that
 * have no name, do not need that: they may come twice, and their later keys then count. */
static struct outline_section *find_amended(const struct outline *outline, size_t earlier,
                                            const struct outline_section *later)
{
    if (!*later->name || name_equal(later->kind, section_kinds[SECTION_CHANNEL].name))
        return NULL;
    for (struct outline_section *each = outline->sections;
         each != ARRAY_END(outline->sections, earlier); each++)
        if (name_equal(each->kind, later->kind) && name_equal(each->name, later->name))
            return each;
    return NULL;
}

static int add_file(struct outline *outline, const struct config_file *file, struct pool *pool,
                    struct error *err)
{
    const size_t earlier = outline->count;
    if (outline_read(outline, file->text, file->origin, pool, err))
        return -1;
    size_t kept = earlier;
    for (size_t i = earlier; i < outline->count; i++) {
        struct outline_section *amended = find_amended(outline, earlier, &outline->sections[i]);
        if (!amended)
            outline->sections[kept++] = outline->sections[i];
        else if (outline_amend(amended, &outline->sections[i], pool, err))
            return -1;
    }
    outline->count = kept;
    return 0;
}

static size_t count_of(const struct outline *outline, enum section_id id)
{
    size_t count = 0;
    for (size_t i = 0; i < outline->count; i++)
        count += name_equal(outline->sections[i].kind, section_kinds[id].name);
    return count;
}

static int make_room(struct settings *settings, const struct outline *outline, struct error *err)
{
    struct settings_private *private = settings->private;
    struct pool *pool = &private->pool;
    const size_t waveforms = count_of(outline, SECTION_WAVEFORM);
    private->channels = pool_array(pool, outline->count, sizeof *private->channels, err);
    settings->models = pool_array(pool, outline->count, sizeof *settings->models, err);
    settings->brokers = pool_array(pool, outline->count, sizeof *settings->brokers, err);
    settings->devices =
        pool_array(pool, count_of(outline, SECTION_MODBUS), sizeof *settings->devices, err);
    settings->waveforms = pool_array(pool, waveforms, sizeof *settings->waveforms, err);
    settings->waveform_specs.items = pool_array(pool, waveforms, sizeof(struct waveform_spec), err);
    const bool has_all = private->channels && settings->models && settings->brokers &&
                         settings->devices && settings->waveforms && settings->waveform_specs.items;
    return has_all ? 0 : -1;
}

static int read_text(struct settings *settings, const struct settings_overrides *overrides,
                     struct error *err)
{
    struct settings_private *private = settings->private;
    struct outline outline = {0};
    for (size_t i = 0; i < settings->file_count; i++)
        if (add_file(&outline, &settings->files[i], &private->pool, err))
            return -1;
    if (make_room(settings, &outline, err))
        return -1;
    for (enum section_id id = SECTION_DAEMON; id <= SECTION_HTTP; id++)
        if (section_set_defaults(settings, id, settings, err) < 0)
            return -1;
    for (size_t i = 0; i < outline.count; i++)
        if (read_section(settings, &outline.sections[i], err) < 0)
            return -1;
    if (channels_check_formulas(settings, err))
        return -1;
    for (size_t i = 0; i < outline.count; i++) {
        struct outline_section *section = &outline.sections[i];
        const int id = section_identify(section, err);
        if (id == SECTION_WAVEFORM && waveforms_add(settings, section, err))
            return -1;
        if ((id == SECTION_MODEL || id == SECTION_MONITOR) &&
            (apply_overrides(settings, section, overrides, err) < 0 ||
             models_add(settings, section, err) < 0))
            return -1;
    }
    /* A command that overrides keys talks to no device, and may remove a target that one gets. */
    for (size_t i = 0; !(overrides && overrides->count > 0) && i < outline.count; i++)
        if (section_identify(&outline.sections[i], err) == SECTION_MODBUS &&
            devices_add(settings, &outline.sections[i], err))
            return -1;
    return sysfs_add_files(settings, err);
}

static int copy_files(struct settings *settings, const struct config_file *files, size_t count,
                      struct error *err)
{
    struct pool *pool = &settings->private->pool;
    struct config_file *copies = pool_array(pool, count, sizeof *copies, err);
    for (size_t i = 0; copies && i < count; i++) {
        copies[i].origin = pool_printf(pool, err, "%s", files[i].origin);
        copies[i].text = pool_printf(pool, err, "%s", files[i].text);
        if (!copies[i].origin || !copies[i].text)
            return -1;
    }
    settings->files = copies;
    settings->file_count = count;
    return copies ? 0 : -1;
}

struct settings *settings_parse_files(const struct config_file *files, size_t count,
                                      const char *folder,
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
    settings->folder = pool_printf(&private->pool, err, "%s", folder);
    if (settings->folder && copy_files(settings, files, count, err) == 0 &&
        read_text(settings, overrides, err) == 0)
        return settings;
    settings_free(settings);
    return NULL;
}

struct settings *settings_parse(const char *text, const char *origin, const char *folder,
                                const struct settings_overrides *overrides, struct error *err)
{
    return settings_parse_files(&(struct config_file){origin, text}, 1, folder, overrides, err);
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

/* Hidden files are editors' locks and copies. */
static int is_drop_in(const struct dirent *entry)
{
    return fnmatch("*.ini", entry->d_name, FNM_PERIOD | FNM_CASEFOLD) == 0;
}

struct settings *settings_load(const char *path, const struct settings_overrides *overrides,
                               struct error *err)
{
    struct settings *settings = NULL;
    struct pool pool = {0};
    struct dirent **names = NULL;
    struct config_file *files = NULL;
    int count = 0;
    char *text = read_file(path, err);
    char *folder = text ? folder_of(path, err) : NULL;
    const char *drop_ins = folder ? pool_printf(&pool, err, "%s/" DROP_IN_FOLDER, folder) : NULL;
    if (!drop_ins)
        goto done;
    count = scandir(drop_ins, &names, is_drop_in, alphasort);
    if (count < 0 && errno != ENOENT && errno != ENOTDIR) {
        error_set(err, ERROR_CONFIG, "%s: %s", drop_ins, strerror(errno));
        goto done;
    }
    count = count < 0 ? 0 : count;
    files = pool_array(&pool, (size_t)count + 1, sizeof *files, err);
    if (!files)
        goto done;
    files[0] = (struct config_file){path, text};
    for (int i = 0; i < count; i++) {
        struct config_file *file = &files[i + 1];
        file->origin = pool_printf(&pool, err, "%s/%s", drop_ins, names[i]->d_name);
        file->text = file->origin ? read_file(file->origin, err) : NULL;
        if (!file->text)
            goto done;
    }
    settings = settings_parse_files(files, (size_t)count + 1, folder, overrides, err);
done:
    for (int i = 0; i < count; i++) {
        free(names[i]);
        if (files)
            free((char *)files[i + 1].text);
    }
    free((void *)names);
    pool_clear(&pool);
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
    name_map_clear(&settings->private->formulas, NULL);
    pool_clear(&settings->private->pool);
    free(settings->private);
    free(settings);
}

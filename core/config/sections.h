/* Gives the sections of an outline their meaning. Private to this folder. */
#ifndef CONFIG_SECTIONS_H
#define CONFIG_SECTIONS_H

#include "base/name_map.h"
#include "config/keys.h"
#include "config/outline.h"
#include "config/settings.h"

struct channel_section {
    const struct outline_section *section;
    struct name_map names; /* Those that it stands for, unless its name is a pattern. */
    const char *only_name; /* If there is just one. */
    struct channel_fields fields;
};

struct settings_private {
    struct pool pool;
    struct channel_section *channels; /* In the file's order. */
    size_t channel_count;
    struct name_map formulas; /* The struct channel_section that gives each its formula. */
    bool has_ahead;           /* Any of them. It spares each commit the matching of names. */
};

/* A failure's message starts with the file and line, here and below. Returns an enum section_id. */
int section_identify(const struct outline_section *section, struct error *err);

/* `fields` is the structure that enum section_id names for the kind. */
int section_set_defaults(struct settings *settings, enum section_id id, void *fields,
                         struct error *err);
int section_apply(struct settings *settings, const struct outline_section *section,
                  enum section_id id, void *fields, struct error *err);

/* Puts the place of `key`, or of the section if that is NULL or absent, before the message. */
int section_blame(const struct outline_section *section, const char *key, struct error *err);

/* A text that is the same only for sections with the same name and keys, or NULL. */
const char *section_signature(struct settings *settings, const struct outline_section *section,
                              struct error *err);

/* Each adds one item to an array that has room for it. Channels must come before models, and
 * those before devices and waveforms. */
int channels_add(struct settings *settings, const struct outline_section *section,
                 struct error *err);
int models_add(struct settings *settings, const struct outline_section *section, struct error *err);
int brokers_add(struct settings *settings, const struct outline_section *section,
                struct error *err);
int devices_add(struct settings *settings, const struct outline_section *section,
                struct error *err);
int waveforms_add(struct settings *settings, const struct outline_section *section,
                  struct error *err);

/* Makes the fields of a [monitor] those of a model, once its keys have been applied. */
int monitors_describe(struct settings *settings, const struct outline_section *section,
                      struct model_fields *fields, struct error *err);

/* Checks every formula, even one that no model reads, once all channels are there. */
int channels_check_formulas(const struct settings *settings, struct error *err);

/* Completes settings->sysfs, once all channels are there. */
int sysfs_add_files(struct settings *settings, struct error *err);

/* Makes a channel of a feature spec from all the sections that match its name. After a failure,
 * *channel is still fit for feature_spec_free(). */
int channels_resolve(const struct settings *settings, const char *name, int64_t step,
                     struct channel_spec *channel, struct error *err);

/* The same for a model's condition, from the spec's step and settle. */
int channels_resolve_condition(const struct settings *settings, const char *text,
                               struct feature_spec *spec, struct error *err);

#endif

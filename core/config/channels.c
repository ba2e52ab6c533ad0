/* The [channel] sections. A channel takes each key from the last matching section that has it.
 * Patterns leave out formulas, whose operands have had those rules already. */
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/array.h"
#include "base/times.h"
#include "config/sections.h"

#define STEPS_HELD 3
#define LONGEST_HOLD (36525 * DAY)

static int check_section(const struct channel_section *channel, bool is_one_channel,
                         struct error *err)
{
    const struct outline_section *section = channel->section;
    const struct channel_spec *rules = &channel->fields.rules;
    const char *key = NULL;
    if (!is_one_channel &&
        (rules->from.count > 0 || channel->fields.file || channel->fields.formula)) {
        key = channel->fields.formula ? "formula" : channel->fields.file ? "file" : "from";
        error_set(err, ERROR_CONFIG, "%s is for one channel, but this section stands for several",
                  key);
    } else if (outline_find(section, "scale") && rules->scale == 0) {
        key = "scale";
        error_set(err, ERROR_CONFIG, "a scale of 0 would erase every reading");
    } else if (outline_find(section, "min") && outline_find(section, "max") &&
               rules->min > rules->max) {
        key = "min";
        error_set(err, ERROR_CONFIG, "min %g is above max %g", rules->min, rules->max);
    }
    return key ? section_blame(section, key, err) : 0;
}

int channels_add(struct settings *settings, const struct outline_section *section,
                 struct error *err)
{
    struct settings_private *private = settings->private;
    struct channel_section *channel = &private->channels[private->channel_count++];
    channel->section = section;
    if (section_apply(settings, section, SECTION_CHANNEL, &channel->fields, err) < 0)
        return -1;
    private->has_ahead |= channel->fields.ahead > 0;

    struct word_list names = {0};
    if (!name_is_pattern(section->name) &&
        value_expand_name(section->name, &names, &private->pool, err) < 0)
        return section_blame(section, NULL, err);
    for (size_t i = 0; i < names.count; i++)
        if (name_map_put(&channel->names, names.items[i], channel, err) < 0)
            return -1;
    if (check_section(channel, names.count == 1, err))
        return -1;
    channel->only_name = names.count == 1 ? names.items[0] : NULL;
    if (!channel->fields.formula)
        return 0;
    return name_map_put(&private->formulas, channel->only_name, channel, err);
}

static bool applies_to(const struct channel_section *channel, const char *name)
{
    if (channel->names.count > 0)
        return name_map_get(&channel->names, name) != NULL;
    return name_matches(channel->section->name, name);
}

/* The result points into the sections. */
static struct channel_fields merge(const struct settings_private *private, const char *name,
                                   int64_t hold)
{
    const struct section_kind *kind = &section_kinds[SECTION_CHANNEL];
    struct channel_fields merged = {
        .rules = {.min = -INFINITY, .max = INFINITY, .scale = 1, .hold = hold}};
    const bool has_formula = name_map_get(&private->formulas, name) != NULL;
    for (size_t i = 0; i < private->channel_count; i++) {
        const struct channel_section *channel = &private->channels[i];
        if (!applies_to(channel, name) || (has_formula && channel->names.count == 0))
            continue;
        for (const struct key *key = kind->keys; key < kind->keys + kind->key_count; key++)
            if (outline_find(channel->section, key->name))
                memcpy((char *)&merged + key->offset, (const char *)&channel->fields + key->offset,
                       key->size);
    }
    return merged;
}

/* The channel that has `name` in its `from`, or NULL. */
static const char *owner_of(const struct settings_private *private, const char *name)
{
    for (size_t i = 0; i < private->channel_count; i++) {
        const char *owner = private->channels[i].section->name;
        const struct word_list *from = &private->channels[i].fields.rules.from;
        for (size_t k = 0; k < from->count; k++)
            if (name_equal(from->items[k], name) && !name_equal(owner, name) &&
                merge(private, owner, 0).rules.from.items == from->items)
                return owner;
    }
    return NULL;
}

const char *settings_own_name(const struct settings *settings, const char *channel)
{
    const char *owner = owner_of(settings->private, channel);
    return owner ? owner : channel;
}

const struct word_list *settings_categories(const struct settings *settings, const char *channel)
{
    const struct settings_private *private = settings->private;
    const char *owner = owner_of(private, channel);
    for (size_t i = private->channel_count; i-- > 0;) {
        const struct channel_section *each = &private->channels[i];
        const struct word_list *categories = &each->fields.rules.categories;
        if (applies_to(each, owner ? owner : channel) && outline_find(each->section, "categories"))
            return categories->count > 0 ? categories : NULL;
    }
    return NULL;
}

int64_t settings_keep(const struct settings *settings, const char *channel)
{
    const char *owner = owner_of(settings->private, channel);
    const int64_t own = merge(settings->private, channel, 0).keep;
    const int64_t owners = owner ? merge(settings->private, owner, 0).keep : 0;
    return owners ? owners : own;
}

int64_t settings_ahead(const struct settings *settings, const char *channel)
{
    const struct settings_private *private = settings->private;
    if (!private->has_ahead)
        return 0;
    const char *owner = owner_of(private, channel);
    const int64_t owners = owner ? merge(private, owner, 0).ahead : 0;
    return owners ? owners : merge(private, channel, 0).ahead;
}

int64_t settings_shortest_keep(const struct settings *settings)
{
    int64_t shortest = 0;
    for (size_t i = 0; i < settings->private->channel_count; i++) {
        const int64_t keep = settings->private->channels[i].fields.keep;
        if (keep > 0 && (shortest == 0 || keep < shortest))
            shortest = keep;
    }
    return shortest;
}

struct word_list settings_other_names(const struct settings *settings, const char *channel)
{
    return merge(settings->private, channel, 0).rules.from;
}

const char *settings_formula(const struct settings *settings, const char *channel)
{
    const struct channel_section *section = name_map_get(&settings->private->formulas, channel);
    return section ? section->fields.formula : NULL;
}

const char *settings_next_formula(const struct settings *settings, size_t *cursor)
{
    const struct settings_private *private = settings->private;
    while (*cursor < private->channel_count) {
        const struct channel_section *each = &private->channels[(*cursor)++];
        if (each->only_name && name_map_get(&private->formulas, each->only_name) == each)
            return each->only_name;
    }
    return NULL;
}

int settings_check_stored(const struct settings *settings, const char *channel, struct error *err)
{
    if (!settings_formula(settings, channel))
        return 0;
    return error_set(err, ERROR_BAD_REQUEST,
                     "%.512s has a formula, so it is computed from other channels and never stored",
                     channel);
}

/* Leaves out `except`, which may be NULL. */
static bool copy_words(struct word_list *copy, const struct word_list *words, const char *except)
{
    copy->items = calloc(words->count + 1, sizeof *copy->items);
    if (!copy->items)
        return false;
    for (size_t i = 0; i < words->count; i++) {
        if (except && name_equal(words->items[i], except))
            continue;
        copy->items[copy->count] = strdup(words->items[i]);
        if (!copy->items[copy->count++])
            return false;
    }
    return true;
}

static int copy_rules(const struct settings *settings, const char *name, int64_t step,
                      struct channel_spec *channel, struct error *err)
{
    const char *owner = owner_of(settings->private, name);
    if (owner)
        return error_set(err, ERROR_CONFIG, "%s is another name of the channel %s; write %s", name,
                         owner, owner);
    const int64_t hold = step < LONGEST_HOLD / STEPS_HELD ? STEPS_HELD * step : LONGEST_HOLD;
    const struct channel_fields merged = merge(settings->private, name, hold);
    const struct channel_spec *rules = &merged.rules;
    *channel =
        (struct channel_spec){.name = strdup(name),
                              .missing.items = calloc(rules->missing.count + 1, sizeof(double)),
                              .min = rules->min,
                              .max = rules->max,
                              .scale = rules->scale,
                              .offset = rules->offset,
                              .hold = rules->hold,
                              .stamped_at_start = merged.stamp == STAMP_START};
    if (!channel->name || !channel->missing.items ||
        !copy_words(&channel->from, &rules->from, name) ||
        !copy_words(&channel->categories, &rules->categories, NULL))
        return error_no_memory(err);
    for (size_t i = 0; i < rules->missing.count; i++)
        channel->missing.items[channel->missing.count++] = rules->missing.items[i];
    return 0;
}

/* The formulas that lead to a channel, outermost first. */
struct resolution {
    const struct settings *settings;
    int64_t step;
    const char *path[CHANNEL_DEEPEST];
    size_t depth;
    bool is_blamed; /* The error has the place of the innermost formula. */
};

static int check_path(const struct resolution *resolution, const char *name, struct error *err)
{
    size_t first = 0;
    while (first < resolution->depth && !name_equal(resolution->path[first], name))
        first++;
    if (first < resolution->depth) {
        error_set(err, ERROR_CONFIG, "it goes round in a cycle: ");
        for (size_t i = first; i < resolution->depth; i++)
            text_append(err->message, sizeof err->message, "%s reads ", resolution->path[i]);
        text_append(err->message, sizeof err->message, "%s", name);
        return -1;
    }
    if (resolution->depth == CHANNEL_DEEPEST)
        return error_set(err, ERROR_CONFIG, "%s is made of formulas more than %d deep",
                         resolution->path[0], CHANNEL_DEEPEST);
    return 0;
}

static int resolve(void *context, const char *name, struct channel_spec *channel, struct error *err)
{
    struct resolution *resolution = context;
    const struct settings *settings = resolution->settings;
    const struct channel_section *section = name_map_get(&settings->private->formulas, name);
    if (copy_rules(settings, name, resolution->step, channel, err))
        return -1;
    if (!section)
        return 0;
    if (check_path(resolution, name, err))
        return -1;
    channel->hold = 0;
    channel->stamped_at_start = false;
    const struct formula_request request = {section->fields.formula, resolution->step, NULL,
                                            resolve, resolution};
    resolution->path[resolution->depth++] = section->only_name;
    const int result = channel_spec_set_formula(channel, &request, err);
    resolution->depth--;
    if (result == 0 || resolution->is_blamed)
        return result;
    resolution->is_blamed = true;
    error_prefix(err, "formula");
    return section_blame(section->section, "formula", err);
}

int channels_resolve(const struct settings *settings, const char *name, int64_t step,
                     struct channel_spec *channel, struct error *err)
{
    return resolve(&(struct resolution){settings, .step = step}, name, channel, err);
}

int channels_resolve_condition(const struct settings *settings, const char *text,
                               struct feature_spec *spec, struct error *err)
{
    struct resolution resolution = {settings, .step = spec->step};
    const struct formula_request request = {text, spec->step, &spec->settle, resolve, &resolution};
    return channel_spec_make_condition(&spec->when, &request, err);
}

/* `section` is for this one channel, and need not be the one with its formula. */
static int check_formula(const struct settings *settings, const struct outline_section *section,
                         const char *name, struct error *err)
{
    static const char *const of_samples[] = {"from", "file", "hold", "stamp", "keep", "ahead"};
    for (size_t i = 0; i < ARRAY_LENGTH(of_samples); i++) {
        if (outline_find(section, of_samples[i])) {
            error_set(err, ERROR_CONFIG,
                      "%s is for stored samples, and a formula has none; set it on the channels "
                      "that the formula reads",
                      of_samples[i]);
            return section_blame(section, of_samples[i], err);
        }
    }
    /* No window is too long for this step. Each model checks them again with its own. */
    struct resolution resolution = {settings, .step = LONGEST_HOLD};
    struct channel_spec channel = {0};
    const int result = resolve(&resolution, name, &channel, err);
    channel_spec_clear(&channel);
    return result == 0 || resolution.is_blamed ? result : section_blame(section, NULL, err);
}

int channels_check_formulas(const struct settings *settings, struct error *err)
{
    const struct settings_private *private = settings->private;
    for (size_t i = 0; i < private->channel_count; i++) {
        const struct channel_section *each = &private->channels[i];
        if (each->only_name && settings_formula(settings, each->only_name) &&
            check_formula(settings, each->section, each->only_name, err))
            return -1;
    }
    return 0;
}

#include "features/feature_spec.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/times.h"
#include "features/parts.h"

/* A channel, a category, a summary and a lag. */
#define FEATURE_NAME_SIZE (2 * NAME_SIZE + 32)

const char *const row_summary_names[ROW_SUMMARIES] = {"mean", "std", "min", "max"};
const char *const row_cycle_names[ROW_CYCLES] = {"day", "week"};

static void free_words(struct word_list *words)
{
    for (size_t i = 0; i < words->count; i++)
        free(words->items[i]);
    free(words->items);
}

static void free_channels(struct channel_spec *channels, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        free(channels[i].name);
        free_words(&channels[i].from);
        free(channels[i].missing.items);
        free_words(&channels[i].categories);
    }
    free(channels);
}

void feature_spec_free(struct feature_spec *spec)
{
    if (!spec)
        return;
    free_channels(spec->inputs, spec->input_count);
    free_channels(spec->targets, spec->target_count);
    free(spec->lags.items);
    free(spec->target_lags.items);
    zone_free(spec->zone);
    free(spec);
}

size_t feature_spec_parts(const struct feature_spec *spec)
{
    return spec->input_count + spec->target_count;
}

struct row_part feature_spec_part(const struct feature_spec *spec, size_t index)
{
    struct row_part part;
    if (index < spec->input_count)
        part = (struct row_part){&spec->inputs[index], &spec->lags, spec->summaries, 0, false};
    else
        part = (struct row_part){&spec->targets[index - spec->input_count], &spec->target_lags,
                                 1U << ROW_MEAN, 0, true};
    const size_t categories = part.channel->categories.count;
    part.width = categories ? categories : (size_t)__builtin_popcount(part.summaries);
    return part;
}

size_t channel_spec_names(const struct channel_spec *channel)
{
    return 1 + channel->from.count;
}

const char *channel_spec_name(const struct channel_spec *channel, size_t index)
{
    return index == 0 ? channel->name : channel->from.items[index - 1];
}

bool feature_spec_classifies(const struct feature_spec *spec)
{
    return spec->targets[0].categories.count > 0;
}

size_t feature_spec_features(const struct feature_spec *spec)
{
    size_t count = 2 * (size_t)__builtin_popcount(spec->calendar);
    for (size_t i = 0; i < feature_spec_parts(spec); i++) {
        const struct row_part part = feature_spec_part(spec, i);
        count += part.lags->count * part.width;
    }
    return count;
}

size_t feature_spec_own_feature(const struct feature_spec *spec, size_t target)
{
    for (size_t i = 0, first = 0; i < feature_spec_parts(spec); i++) {
        const struct row_part part = feature_spec_part(spec, i);
        if (part.lags->count > 0 && part.summaries & 1U << ROW_MEAN &&
            name_equal(part.channel->name, spec->targets[target].name))
            return first;
        first += part.lags->count * part.width;
    }
    return ROW_NO_FEATURE;
}

size_t feature_spec_labels(const struct feature_spec *spec)
{
    return feature_spec_classifies(spec) ? spec->targets[0].categories.count : spec->target_count;
}

const char *feature_spec_label_name(const struct feature_spec *spec, size_t label)
{
    return feature_spec_classifies(spec) ? spec->targets[0].categories.items[label]
                                         : spec->targets[label].name;
}

/* With no `names`, it only counts the bytes that they need. */
struct name_list {
    char **names;
    char *text;
    size_t count, bytes;
};

static void add_name(struct name_list *list, const char *base, const char *joint,
                     const char *detail, uint32_t lag)
{
    char name[FEATURE_NAME_SIZE];
    size_t length = (size_t)snprintf(name, sizeof name, "%s%s%s", base, joint, detail);
    if (lag > 0)
        length += (size_t)snprintf(name + length, sizeof name - length, "[-%u]", lag);
    if (list->names)
        list->names[list->count] = memcpy(list->text + list->bytes, name, length + 1);
    list->count++;
    list->bytes += length + 1;
}

static void add_names_at_lag(struct name_list *list, const struct row_part *part, uint32_t lag)
{
    const struct channel_spec *channel = part->channel;
    if (channel->categories.count > 0) {
        for (size_t i = 0; i < channel->categories.count; i++)
            add_name(list, channel->name, "=", channel->categories.items[i], lag);
    } else if (part->summaries == 1U << ROW_MEAN) {
        add_name(list, channel->name, "", "", lag);
    } else {
        for (unsigned summary = 0; summary < ROW_SUMMARIES; summary++)
            if (part->summaries & 1U << summary)
                add_name(list, channel->name, ".", row_summary_names[summary], lag);
    }
}

static void add_all_names(struct name_list *list, const struct feature_spec *spec)
{
    for (size_t i = 0; i < feature_spec_parts(spec); i++) {
        const struct row_part part = feature_spec_part(spec, i);
        for (size_t lag = 0; lag < part.lags->count; lag++)
            add_names_at_lag(list, &part, part.lags->items[lag]);
    }
    for (unsigned cycle = 0; cycle < ROW_CYCLES; cycle++) {
        if (spec->calendar & 1U << cycle) {
            add_name(list, row_cycle_names[cycle], ".", "sin", 0);
            add_name(list, row_cycle_names[cycle], ".", "cos", 0);
        }
    }
}

char **feature_spec_feature_names(const struct feature_spec *spec, struct error *err)
{
    struct name_list sizes = {0};
    add_all_names(&sizes, spec);
    char **names = malloc((sizes.count + 1) * sizeof *names + sizes.bytes);
    if (!names) {
        error_no_memory(err);
        return NULL;
    }
    names[sizes.count] = NULL;
    struct name_list list = {.names = names, .text = (char *)(names + sizes.count + 1)};
    add_all_names(&list, spec);
    return names;
}

int64_t channel_spec_delay(const struct channel_spec *channel, int64_t step)
{
    return channel->stamped_at_start ? step : 0;
}

int64_t channel_spec_reach(const struct channel_spec *channel, int64_t step)
{
    return channel->hold < step ? step : channel->hold + 1;
}

static int64_t reach_of(const struct row_part *part, int64_t step)
{
    if (part->lags->count == 0)
        return 0;
    const int64_t oldest = part->lags->items[part->lags->count - 1] * step;
    return time_add(oldest + channel_spec_delay(part->channel, step),
                    channel_spec_reach(part->channel, step));
}

struct channel_need *feature_spec_needs(const struct feature_spec *spec, size_t *count,
                                        struct error *err)
{
    size_t room = 1;
    for (size_t i = 0; i < feature_spec_parts(spec); i++)
        room += channel_spec_names(feature_spec_part(spec, i).channel);
    struct channel_need *needs = calloc(room, sizeof *needs);
    if (!needs) {
        error_no_memory(err);
        return NULL;
    }
    *count = 0;
    for (size_t i = 0; i < feature_spec_parts(spec); i++) {
        const struct row_part part = feature_spec_part(spec, i);
        for (size_t name = 0; name < channel_spec_names(part.channel); name++)
            needs[(*count)++] =
                (struct channel_need){channel_spec_name(part.channel, name), part.channel,
                                      part.is_target, reach_of(&part, spec->step)};
    }
    return needs;
}

static bool same_words(const struct word_list *a, const struct word_list *b)
{
    bool same = a->count == b->count;
    for (size_t i = 0; same && i < a->count; i++)
        same = name_equal(a->items[i], b->items[i]);
    return same;
}

static bool same_lags(const struct lag_list *a, const struct lag_list *b)
{
    return a->count == b->count &&
           (a->count == 0 || memcmp(a->items, b->items, a->count * sizeof *a->items) == 0);
}

static bool same_channel(const struct channel_spec *a, const struct channel_spec *b)
{
    bool same = name_equal(a->name, b->name) && same_words(&a->from, &b->from) &&
                a->missing.count == b->missing.count && a->min == b->min && a->max == b->max &&
                a->scale == b->scale && a->offset == b->offset && a->hold == b->hold &&
                a->stamped_at_start == b->stamped_at_start &&
                same_words(&a->categories, &b->categories);
    for (size_t i = 0; same && i < a->missing.count; i++)
        same = a->missing.items[i] == b->missing.items[i];
    return same;
}

size_t feature_spec_series_length(const struct feature_spec *spec)
{
    const struct lag_list *lags = spec->input_count > 0 ? &spec->lags : &spec->target_lags;
    for (size_t i = 0; i < feature_spec_parts(spec); i++) {
        const struct row_part part = feature_spec_part(spec, i);
        if (part.lags->count > 0 && (part.width > 1 || part.lags->count != lags->count))
            return 0;
    }
    return spec->calendar ? 0 : lags->count;
}

bool feature_spec_equal(const struct feature_spec *a, const struct feature_spec *b)
{
    bool same = a->step == b->step && a->horizon == b->horizon &&
                a->input_count == b->input_count && a->target_count == b->target_count &&
                same_lags(&a->lags, &b->lags) && same_lags(&a->target_lags, &b->target_lags) &&
                a->summaries == b->summaries && a->calendar == b->calendar &&
                a->is_dynamic == b->is_dynamic &&
                (!a->calendar || name_equal(zone_name(a->zone), zone_name(b->zone)));
    for (size_t i = 0; same && i < feature_spec_parts(a); i++)
        same = same_channel(feature_spec_part(a, i).channel, feature_spec_part(b, i).channel);
    return same;
}

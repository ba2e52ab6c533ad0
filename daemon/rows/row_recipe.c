#include "rows/row_recipe.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/times.h"
#include "rows/parts.h"

/* A channel, a category, a summary and a lag. */
#define FEATURE_NAME_SIZE (2 * NAME_SIZE + 32)

const char *const row_summary_names[ROW_SUMMARIES] = {"mean", "std", "min", "max"};
const char *const row_cycle_names[ROW_CYCLES] = {"day", "week"};

static void free_words(struct row_words *words)
{
    for (size_t i = 0; i < words->count; i++)
        free(words->items[i]);
    free(words->items);
}

static void free_channels(struct row_channel *channels, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        free(channels[i].name);
        free_words(&channels[i].from);
        free(channels[i].missing.items);
        free_words(&channels[i].categories);
    }
    free(channels);
}

void row_recipe_free(struct row_recipe *recipe)
{
    if (!recipe)
        return;
    free_channels(recipe->inputs, recipe->input_count);
    free_channels(recipe->targets, recipe->target_count);
    free(recipe->lags.items);
    free(recipe->target_lags.items);
    zone_free(recipe->zone);
    free(recipe);
}

size_t row_recipe_parts(const struct row_recipe *recipe)
{
    return recipe->input_count + recipe->target_count;
}

struct row_part row_recipe_part(const struct row_recipe *recipe, size_t index)
{
    struct row_part part;
    if (index < recipe->input_count)
        part =
            (struct row_part){&recipe->inputs[index], &recipe->lags, recipe->summaries, 0, false};
    else
        part = (struct row_part){&recipe->targets[index - recipe->input_count],
                                 &recipe->target_lags, 1U << ROW_MEAN, 0, true};
    const size_t categories = part.channel->categories.count;
    part.width = categories ? categories : (size_t)__builtin_popcount(part.summaries);
    return part;
}

size_t row_channel_names(const struct row_channel *channel)
{
    return 1 + channel->from.count;
}

const char *row_channel_name(const struct row_channel *channel, size_t index)
{
    return index == 0 ? channel->name : channel->from.items[index - 1];
}

bool row_recipe_classifies(const struct row_recipe *recipe)
{
    return recipe->targets[0].categories.count > 0;
}

size_t row_recipe_features(const struct row_recipe *recipe)
{
    size_t count = 2 * (size_t)__builtin_popcount(recipe->calendar);
    for (size_t i = 0; i < row_recipe_parts(recipe); i++) {
        const struct row_part part = row_recipe_part(recipe, i);
        count += part.lags->count * part.width;
    }
    return count;
}

size_t row_recipe_own_feature(const struct row_recipe *recipe, size_t target)
{
    for (size_t i = 0, first = 0; i < row_recipe_parts(recipe); i++) {
        const struct row_part part = row_recipe_part(recipe, i);
        if (part.lags->count > 0 && part.summaries & 1U << ROW_MEAN &&
            name_equal(part.channel->name, recipe->targets[target].name))
            return first;
        first += part.lags->count * part.width;
    }
    return ROW_NO_FEATURE;
}

size_t row_recipe_labels(const struct row_recipe *recipe)
{
    return row_recipe_classifies(recipe) ? recipe->targets[0].categories.count
                                         : recipe->target_count;
}

const char *row_recipe_label_name(const struct row_recipe *recipe, size_t label)
{
    return row_recipe_classifies(recipe) ? recipe->targets[0].categories.items[label]
                                         : recipe->targets[label].name;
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
    const struct row_channel *channel = part->channel;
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

static void add_all_names(struct name_list *list, const struct row_recipe *recipe)
{
    for (size_t i = 0; i < row_recipe_parts(recipe); i++) {
        const struct row_part part = row_recipe_part(recipe, i);
        for (size_t lag = 0; lag < part.lags->count; lag++)
            add_names_at_lag(list, &part, part.lags->items[lag]);
    }
    for (unsigned cycle = 0; cycle < ROW_CYCLES; cycle++) {
        if (recipe->calendar & 1U << cycle) {
            add_name(list, row_cycle_names[cycle], ".", "sin", 0);
            add_name(list, row_cycle_names[cycle], ".", "cos", 0);
        }
    }
}

char **row_recipe_feature_names(const struct row_recipe *recipe, struct error *err)
{
    struct name_list sizes = {0};
    add_all_names(&sizes, recipe);
    char **names = malloc((sizes.count + 1) * sizeof *names + sizes.bytes);
    if (!names) {
        error_no_memory(err);
        return NULL;
    }
    names[sizes.count] = NULL;
    struct name_list list = {.names = names, .text = (char *)(names + sizes.count + 1)};
    add_all_names(&list, recipe);
    return names;
}

int64_t row_channel_delay(const struct row_channel *channel, int64_t step)
{
    return channel->stamped_at_start ? step : 0;
}

int64_t row_channel_reach(const struct row_channel *channel, int64_t step)
{
    return channel->hold < step ? step : channel->hold + 1;
}

static int64_t reach_of(const struct row_part *part, int64_t step)
{
    if (part->lags->count == 0)
        return 0;
    const int64_t oldest = part->lags->items[part->lags->count - 1] * step;
    return time_add(oldest + row_channel_delay(part->channel, step),
                    row_channel_reach(part->channel, step));
}

struct row_need *row_recipe_needs(const struct row_recipe *recipe, size_t *count, struct error *err)
{
    size_t room = 1;
    for (size_t i = 0; i < row_recipe_parts(recipe); i++)
        room += row_channel_names(row_recipe_part(recipe, i).channel);
    struct row_need *needs = calloc(room, sizeof *needs);
    if (!needs) {
        error_no_memory(err);
        return NULL;
    }
    *count = 0;
    for (size_t i = 0; i < row_recipe_parts(recipe); i++) {
        const struct row_part part = row_recipe_part(recipe, i);
        for (size_t name = 0; name < row_channel_names(part.channel); name++)
            needs[(*count)++] =
                (struct row_need){row_channel_name(part.channel, name), part.channel,
                                  part.is_target, reach_of(&part, recipe->step)};
    }
    return needs;
}

static bool same_words(const struct row_words *a, const struct row_words *b)
{
    bool same = a->count == b->count;
    for (size_t i = 0; same && i < a->count; i++)
        same = name_equal(a->items[i], b->items[i]);
    return same;
}

static bool same_lags(const struct row_lags *a, const struct row_lags *b)
{
    return a->count == b->count &&
           (a->count == 0 || memcmp(a->items, b->items, a->count * sizeof *a->items) == 0);
}

static bool same_channel(const struct row_channel *a, const struct row_channel *b)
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

size_t row_recipe_series_length(const struct row_recipe *recipe)
{
    const struct row_lags *lags = recipe->input_count > 0 ? &recipe->lags : &recipe->target_lags;
    for (size_t i = 0; i < row_recipe_parts(recipe); i++) {
        const struct row_part part = row_recipe_part(recipe, i);
        if (part.lags->count > 0 && (part.width > 1 || part.lags->count != lags->count))
            return 0;
    }
    return recipe->calendar ? 0 : lags->count;
}

bool row_recipe_equal(const struct row_recipe *a, const struct row_recipe *b)
{
    bool same = a->step == b->step && a->horizon == b->horizon &&
                a->input_count == b->input_count && a->target_count == b->target_count &&
                same_lags(&a->lags, &b->lags) && same_lags(&a->target_lags, &b->target_lags) &&
                a->summaries == b->summaries && a->calendar == b->calendar &&
                a->is_dynamic == b->is_dynamic &&
                (!a->calendar || name_equal(zone_name(a->zone), zone_name(b->zone)));
    for (size_t i = 0; same && i < row_recipe_parts(a); i++)
        same = same_channel(row_recipe_part(a, i).channel, row_recipe_part(b, i).channel);
    return same;
}

#include "features/channel_spec.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/array.h"
#include "base/names.h"

static void free_words(struct word_list *words)
{
    for (size_t i = 0; i < words->count; i++)
        free(words->items[i]);
    free(words->items);
}

void channel_spec_clear(struct channel_spec *channel)
{
    free(channel->name);
    free_words(&channel->from);
    free(channel->missing.items);
    free_words(&channel->categories);
    free(channel->formula);
    free(channel->text);
    for (size_t i = 0; i < channel->operand_count; i++)
        channel_spec_clear(&channel->operands[i]);
    free(channel->operands);
    free(channel->reads);
}

size_t channel_spec_names(const struct channel_spec *channel)
{
    return 1 + channel->from.count;
}

const char *channel_spec_name(const struct channel_spec *channel, size_t index)
{
    return index == 0 ? channel->name : channel->from.items[index - 1];
}

bool channel_spec_has_name(const struct channel_spec *channel, const char *name)
{
    for (size_t i = 0; i < channel_spec_names(channel); i++)
        if (name_equal(channel_spec_name(channel, i), name))
            return true;
    return false;
}

const struct channel_spec *channel_spec_find_operand(const struct channel_spec *channel,
                                                     const char *name)
{
    for (size_t i = 0; i < channel->operand_count; i++) {
        if (channel_spec_has_name(&channel->operands[i], name))
            return &channel->operands[i];
        const struct channel_spec *found = channel_spec_find_operand(&channel->operands[i], name);
        if (found)
            return found;
    }
    return NULL;
}

size_t channel_spec_reads(const struct channel_spec *channel)
{
    return channel->formula ? channel->read_count : 1;
}

struct channel_read channel_spec_read(const struct channel_spec *channel, size_t index)
{
    return channel->formula ? channel->reads[index] : (struct channel_read){.channel = channel};
}

int64_t channel_spec_delay(const struct channel_spec *channel, int64_t step)
{
    return channel->stamped_at_start ? step : 0;
}

int64_t channel_read_delay(const struct channel_read *read, int64_t step)
{
    return channel_spec_delay(read->channel, step) + read->nearest;
}

int64_t channel_spec_reach(const struct channel_spec *channel, int64_t step)
{
    if (!channel->formula)
        return channel->hold < step ? step : channel->hold + 1;
    int64_t longest = 0;
    for (size_t i = 0; i < channel->read_count; i++) {
        const struct channel_read *read = &channel->reads[i];
        const int64_t reach = read->furthest + channel_spec_delay(read->channel, step) +
                              channel_spec_reach(read->channel, step);
        longest = reach > longest ? reach : longest;
    }
    return longest;
}

struct operand_list {
    struct channel_spec *channel;
    size_t capacity;
    const struct formula_request *request;
};

static int look_up(void *context, const char *name, struct formula_operand *found,
                   struct error *err)
{
    struct operand_list *list = context;
    struct channel_spec *channel = list->channel;
    size_t index = 0;
    while (index < channel->operand_count && !name_equal(channel->operands[index].name, name))
        index++;
    if (index == channel->operand_count) {
        struct channel_spec *operands =
            array_grow(channel->operands, &list->capacity, index + 1, sizeof *operands);
        if (!operands)
            return error_no_memory(err);
        channel->operands = operands;
        operands[channel->operand_count++] = (struct channel_spec){0};
        if (list->request->make_operand(list->request->context, name, &operands[index], err))
            return -1;
    }
    const struct channel_spec *operand = &channel->operands[index];
    *found = (struct formula_operand){index, operand->categories.items,
                                      .category_count = operand->categories.count};
    if (operand->formula)
        found->cost = operand->formula->cost;
    return 0;
}

/* Reads of one channel that begin at the same step are one. */
static void add_read(struct channel_spec *channel, struct channel_read read)
{
    struct channel_read *same = channel->reads;
    while (same < channel->reads + channel->read_count &&
           !(same->nearest == read.nearest && name_equal(same->channel->name, read.channel->name)))
        same++;
    if (same == channel->reads + channel->read_count)
        channel->reads[channel->read_count++] = read;
    else if (read.furthest > same->furthest)
        same->furthest = read.furthest;
}

static int list_reads(struct channel_spec *channel, struct error *err)
{
    const struct formula *formula = channel->formula;
    channel->reads = calloc_or_error((size_t)formula->cost.nodes, sizeof *channel->reads, err);
    if (!channel->reads)
        return -1;
    for (const struct formula_node *node = formula->nodes; node <= formula_root(formula); node++) {
        if (node->kind != FORMULA_OPERAND)
            continue;
        const struct channel_spec *operand = &channel->operands[node->operand.index];
        for (size_t i = 0; i < channel_spec_reads(operand); i++) {
            const struct channel_read inner = channel_spec_read(operand, i);
            add_read(channel, (struct channel_read){inner.channel, inner.nearest + node->nearest,
                                                    inner.furthest + node->furthest});
        }
    }
    return 0;
}

static int inherit_categories(struct channel_spec *channel, struct error *err)
{
    const struct formula_operand *result = &formula_root(channel->formula)->operand;
    struct word_list *own = &channel->categories;
    if (own->count > 0 || !formula_node_is_category(formula_root(channel->formula)))
        return 0;
    free(own->items);
    own->items = calloc_or_error(result->category_count, sizeof *own->items, err);
    for (; own->items && own->count < result->category_count; own->count++) {
        own->items[own->count] = strdup(result->categories[own->count]);
        if (!own->items[own->count])
            return error_no_memory(err);
    }
    return own->items ? 0 : -1;
}

int channel_spec_set_formula(struct channel_spec *channel, const struct formula_request *request,
                             struct error *err)
{
    struct operand_list list = {channel, 0, request};
    channel->text = strdup(request->text);
    if (!channel->text)
        return error_no_memory(err);
    channel->formula = request->settle
                           ? formula_compile_condition(request->text, *request->settle,
                                                       request->step, look_up, &list, err)
                           : formula_compile(request->text, request->step, look_up, &list, err);
    if (!channel->formula || list_reads(channel, err))
        return -1;
    return inherit_categories(channel, err);
}

int channel_spec_make_condition(struct channel_spec **made, const struct formula_request *request,
                                struct error *err)
{
    *made = calloc_or_error(1, sizeof **made, err);
    if (!*made)
        return -1;
    **made = (struct channel_spec){strdup("when"), .min = -INFINITY, .max = INFINITY, .scale = 1};
    return (*made)->name ? channel_spec_set_formula(*made, request, err) : error_no_memory(err);
}

static bool same_words(const struct word_list *a, const struct word_list *b)
{
    bool same = a->count == b->count;
    for (size_t i = 0; same && i < a->count; i++)
        same = name_equal(a->items[i], b->items[i]);
    return same;
}

bool channel_spec_equal(const struct channel_spec *a, const struct channel_spec *b)
{
    if (!a || !b)
        return a == b;
    bool same = name_equal(a->name, b->name) && same_words(&a->from, &b->from) &&
                a->missing.count == b->missing.count && a->min == b->min && a->max == b->max &&
                a->scale == b->scale && a->offset == b->offset && a->hold == b->hold &&
                a->stamped_at_start == b->stamped_at_start &&
                same_words(&a->categories, &b->categories) &&
                a->operand_count == b->operand_count &&
                (!a->formula || formula_equal(a->formula, b->formula));
    for (size_t i = 0; same && i < a->missing.count; i++)
        same = a->missing.items[i] == b->missing.items[i];
    for (size_t i = 0; same && i < a->operand_count; i++)
        same = channel_spec_equal(&a->operands[i], &b->operands[i]);
    return same;
}

/* feature_spec_complete(): spells a spec out as lists. */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <tanhd/graph.h>

#include "base/array.h"
#include "base/times.h"
#include "features/feature_checks.h"

#define MOST_HARMONICS 16
#define MOST_DERIVED 1000

static void add_source(struct feature_spec *spec, struct feature_source source, size_t width)
{
    const struct feature_source *previous =
        spec->source_count ? &spec->sources[spec->source_count - 1] : NULL;
    source.first = previous ? previous->first + previous->count : 0;
    source.count = source.lags->count * width;
    if (source.count > 0) {
        source.nearest = source.lags->items[0] * spec->step;
        source.furthest = source.lags->items[source.lags->count - 1] * spec->step;
    }
    source.deepest = source.furthest;
    spec->sources[spec->source_count++] = source;
}

/* Inputs are summarised as `summary` says, and targets by their mean. */
static unsigned summaries_of(const struct feature_spec *spec, enum source_role role)
{
    return role == SOURCE_INPUT ? spec->summaries : 1U << ROW_MEAN;
}

static void add_channel(struct feature_spec *spec, enum source_role role,
                        const struct channel_spec *channel, const struct lag_list *lags)
{
    const size_t categories = channel->categories.count;
    add_source(spec, (struct feature_source){role, channel->name, channel, .lags = lags},
               categories ? categories : (size_t)__builtin_popcount(summaries_of(spec, role)));
    spec->channel_count++;
}

/* Makes *lags the `count` lags from `first` on, followed by those of `rest`. */
static int prefix_lags(struct lag_list *lags, int64_t first, size_t count,
                       const struct lag_list *rest, struct error *err)
{
    lags->items = calloc(count + rest->count + 1, sizeof *lags->items);
    if (!lags->items)
        return error_no_memory(err);
    for (; lags->count < count + rest->count; lags->count++)
        lags->items[lags->count] =
            lags->count < count ? first + (int64_t)lags->count : rest->items[lags->count - count];
    return 0;
}

/* A forecast with no inputs has only its present value to begin with. */
static bool adds_present(const struct feature_spec *spec)
{
    const bool needs_it = spec->is_auto && spec->horizon > 0 && spec->input_count == 0;
    return (spec->choice.has_present || needs_it) && spec->target_lags.count == 0;
}

static size_t harmonics_of(const struct feature_spec *spec, enum row_cycle cycle)
{
    const size_t chosen = spec->choice.harmonics[cycle];
    return chosen > 0 ? chosen : spec->calendar >> cycle & 1;
}

static int list_sources(struct feature_spec *spec, struct error *err)
{
    static int64_t no_lag;
    static const struct lag_list present = {&no_lag, 1};
    spec->sources =
        calloc(spec->input_count + spec->target_count + ROW_CYCLES, sizeof *spec->sources);
    if (!spec->sources)
        return error_no_memory(err);
    if (prefix_lags(&spec->known_lags, -spec->horizon / spec->step, spec->horizon_count,
                    &spec->lags, err) ||
        prefix_lags(&spec->own_lags, 0, adds_present(spec), &spec->target_lags, err))
        return -1;
    for (size_t i = 0; i < spec->input_count; i++) {
        const bool is_known = i >= spec->input_count - spec->known_count;
        add_channel(spec, SOURCE_INPUT, &spec->inputs[i],
                    is_known ? &spec->known_lags : &spec->lags);
    }
    for (size_t i = 0; i < spec->target_count; i++)
        add_channel(spec, SOURCE_TARGET, &spec->targets[i], &spec->own_lags);
    for (enum row_cycle cycle = 0; cycle < ROW_CYCLES; cycle++) {
        if (harmonics_of(spec, cycle) > MOST_HARMONICS)
            return error_set(err, ERROR_CONFIG, "the calendar has too many harmonics");
        if (harmonics_of(spec, cycle) > 0)
            add_source(spec,
                       (struct feature_source){SOURCE_CALENDAR, row_cycle_names[cycle], NULL, cycle,
                                               .lags = &present},
                       2 * harmonics_of(spec, cycle));
    }
    return 0;
}

#define FEATURE_NAME_SIZE (4 * NAME_SIZE + 256)

/* Adds a channel's feature to `name`, as in "AT.std[-2]", "AT[-9..0]" or "AT[-72..-24:24]". */
static void append_name(char *name, const struct feature_spec *spec, const struct feature *feature,
                        const struct lag_window *window)
{
    const struct feature_source *source = feature->source;
    text_append(name, FEATURE_NAME_SIZE, "%s", source->name);
    if (feature->transform == TRANSFORM_ONE_HOT)
        text_append(name, FEATURE_NAME_SIZE, "=%s",
                    source->channel->categories.items[feature->category]);
    else if (summaries_of(spec, source->role) != 1U << ROW_MEAN)
        text_append(name, FEATURE_NAME_SIZE, ".%s", row_summary_names[feature->transform]);

    if (window->count > 1)
        text_append(name, FEATURE_NAME_SIZE, "[%" PRId64 "..%" PRId64, -lag_window_last(window),
                    -window->lag);
    else if (window->lag != 0)
        text_append(name, FEATURE_NAME_SIZE, "[%+" PRId64, -window->lag);
    if (window->count > 1 && window->stride > 1)
        text_append(name, FEATURE_NAME_SIZE, ":%" PRId64, window->stride);
    if (window->count > 1 || window->lag != 0)
        text_append(name, FEATURE_NAME_SIZE, "]");
}

/* `lag` is the last that it reads. */
static int add_feature(struct feature_spec *spec, struct feature feature, const char *name,
                       int64_t lag)
{
    struct feature_source *source = &spec->sources[feature.source - spec->sources];
    feature.name = strdup(name);
    if (!feature.name)
        return -1;
    if (source->channel)
        feature.reach = time_add(lag * spec->step + channel_spec_delay(source->channel, spec->step),
                                 channel_spec_reach(source->channel, spec->step));
    source->reach = feature.reach > source->reach ? feature.reach : source->reach;
    spec->reach = feature.reach > spec->reach ? feature.reach : spec->reach;
    spec->features[spec->feature_count++] = feature;
    return 0;
}

static int add_calendar_features(struct feature_spec *spec, const struct feature_source *source)
{
    for (uint32_t i = 0; i < source->count; i++) {
        const struct feature feature = {.source = source,
                                        .transform = i % 2 ? TRANSFORM_COSINE : TRANSFORM_SINE,
                                        .harmonic = i / 2 + 1};
        char name[32];
        snprintf(name, sizeof name, "%s.%s", source->name, i % 2 ? "cos" : "sin");
        if (feature.harmonic > 1)
            text_append(name, sizeof name, "%u", feature.harmonic);
        if (add_feature(spec, feature, name, 0))
            return -1;
    }
    return 0;
}

static int add_channel_features(struct feature_spec *spec, const struct feature_source *source)
{
    const size_t categories = source->channel->categories.count;
    for (size_t at = 0; at < source->lags->count; at++) {
        const int64_t lag = source->lags->items[at];
        for (size_t i = 0; i < (categories ? categories : ROW_SUMMARIES); i++) {
            if (!categories && !(summaries_of(spec, source->role) & 1U << i))
                continue;
            const struct feature feature = {
                .source = source,
                .transform = categories ? TRANSFORM_ONE_HOT : (enum transform)(TRANSFORM_MEAN + i),
                .category = categories ? i : 0,
                .lag_index = at};
            char name[FEATURE_NAME_SIZE];
            name[0] = '\0';
            append_name(name, spec, &feature, &(struct lag_window){lag, 1, 1});
            if (add_feature(spec, feature, name, lag))
                return -1;
        }
    }
    return 0;
}

/* No derived feature may read ahead of its row, whatever a model file says. */
static bool is_valid_window(const struct lag_window *window, int64_t step)
{
    const int64_t most = FEATURE_LONGEST_SPAN / step;
    return window->lag >= 0 && window->lag <= most && window->count >= 1 && window->stride >= 1 &&
           window->count <= (window->stride > 1 ? CHOICE_PERIODS : CHOICE_REACH) &&
           window->stride <= (most - window->lag) / window->count;
}

static int add_derived_feature(struct feature_spec *spec, const struct derived_feature *derived,
                               struct error *err)
{
    const bool has_less = derived->less.count != 0;
    const struct feature *newest =
        derived->source < spec->channel_count
            ? feature_spec_newest(spec, &spec->sources[derived->source], derived->category)
            : NULL;
    if (!newest || !is_valid_window(&derived->window, spec->step) ||
        (has_less && !is_valid_window(&derived->less, spec->step)))
        return error_set(err, ERROR_CONFIG, "a derived feature is malformed");
    struct feature feature = *newest;
    feature.derived = derived;
    feature.newest = newest;
    char name[FEATURE_NAME_SIZE] = "";
    int64_t last = lag_window_last(&derived->window);
    append_name(name, spec, newest, &derived->window);
    if (has_less) {
        text_append(name, sizeof name, " - ");
        append_name(name, spec, newest, &derived->less);
        last = lag_window_last(&derived->less) > last ? lag_window_last(&derived->less) : last;
    }
    return add_feature(spec, feature, name, last) ? error_no_memory(err) : 0;
}

/* The order is a promise: programs that pass whole rows, and ONNX files, depend on it. */
static int list_features(struct feature_spec *spec, struct error *err)
{
    if (spec->source_count == 0) /* A monitor of patterns alone. */
        return 0;
    const struct feature_source *last = &spec->sources[spec->source_count - 1];
    const size_t count = last->first + last->count + spec->choice.derived_count;
    if (count == 0)
        return error_set(err, ERROR_CONFIG, "there are no inputs, target_lags or calendar");
    if (count > TANHD_MAX_FEATURES || spec->choice.derived_count > MOST_DERIVED)
        return error_set(err, ERROR_CONFIG, "a row would have %zu features; the limit is %d", count,
                         TANHD_MAX_FEATURES);
    spec->features = calloc(count, sizeof *spec->features);
    if (!spec->features)
        return error_no_memory(err);
    for (const struct feature_source *source = spec->sources; source <= last; source++)
        if (source->channel ? add_channel_features(spec, source)
                            : add_calendar_features(spec, source))
            return error_no_memory(err);
    spec->needed_reach = spec->reach;
    for (size_t i = 0; i < spec->choice.derived_count; i++)
        if (add_derived_feature(spec, &spec->choice.derived[i], err))
            return -1;
    return 0;
}

static int nearest_range_first(const void *left, const void *right)
{
    const struct lag_range *a = left, *b = right;
    return (a->first > b->first) - (a->first < b->first);
}

static void add_ranges(struct feature_source *source, const struct lag_window *window)
{
    const bool is_whole = window->stride == 1;
    for (int64_t i = 0; i < window->count && (i == 0 || !is_whole); i++) {
        const int64_t first = window->lag + i * window->stride;
        source->ranges[source->range_count++] =
            (struct lag_range){first, is_whole ? lag_window_last(window) : first};
    }
}

static int list_ranges(const struct feature_spec *spec, struct feature_source *source,
                       struct error *err)
{
    const struct feature_choice *choice = &spec->choice;
    for (size_t i = 0; i < choice->derived_count; i++) {
        if (&spec->sources[choice->derived[i].source] != source)
            continue;
        struct lag_range *ranges = reallocarray(
            source->ranges, source->range_count + (size_t)2 * CHOICE_PERIODS, sizeof *ranges);
        if (!ranges)
            return error_no_memory(err);
        source->ranges = ranges;
        add_ranges(source, &choice->derived[i].window);
        add_ranges(source, &choice->derived[i].less);
    }
    if (source->range_count == 0)
        return 0;
    struct lag_range *kept = source->ranges;
    qsort(source->ranges, source->range_count, sizeof *kept, nearest_range_first);
    for (const struct lag_range *next = kept + 1; next < source->ranges + source->range_count;
         next++) {
        if (next->first > kept->last + 1)
            *++kept = *next;
        else if (next->last > kept->last)
            kept->last = next->last;
    }
    source->range_count = (size_t)(kept - source->ranges) + 1;
    return 0;
}

static bool is_target(const struct feature_spec *spec, const struct feature_source *source)
{
    for (size_t t = 0; t < spec->target_count; t++)
        if (name_equal(source->name, spec->targets[t].name))
            return true;
    return false;
}

/* Fills in what the choice reads of each channel, and what a later one might. */
static int list_history(struct feature_spec *spec, struct error *err)
{
    const int64_t steps = spec->step < FEATURE_LONGEST_SPAN / CHOICE_REACH
                              ? CHOICE_REACH * spec->step
                              : FEATURE_LONGEST_SPAN;
    const int64_t seasons = (CHOICE_WEEKS + 1) * row_cycle_periods[ROW_WEEK];
    for (size_t i = 0; spec->is_monitor && i < spec->channel_count; i++)
        spec->sources[i].deepest = feature_spec_memory(spec);
    for (size_t i = 0; spec->is_auto && i < spec->channel_count; i++) {
        struct feature_source *source = &spec->sources[i];
        if (source->role == SOURCE_TARGET && spec->horizon == 0 && source->count == 0)
            continue;
        const int64_t deepest = is_target(spec, source) && seasons > steps ? seasons : steps;
        source->deepest = deepest > source->furthest ? deepest : source->furthest;
        if (list_ranges(spec, source, err))
            return -1;
    }
    return 0;
}

static int add_output(struct feature_spec *spec, struct output output, const char *name)
{
    const int length = spec->horizon_count > 1 ? asprintf(&output.name, "%s[+%" PRId64 "]", name,
                                                          output.horizon / spec->step)
                                               : asprintf(&output.name, "%s", name);
    if (length < 0)
        return -1;
    spec->outputs[spec->output_count++] = output;
    return 0;
}

static int list_outputs(struct feature_spec *spec, struct error *err)
{
    const struct feature_source *targets = &spec->sources[spec->input_count];
    if (spec->is_monitor)
        return 0;
    const struct word_list *categories = &spec->targets[0].categories;
    spec->output_kind = spec->is_dynamic    ? OUTPUT_STATES
                        : categories->count ? OUTPUT_CLASSES
                                            : OUTPUT_NUMBERS;
    spec->outputs = calloc(categories->count + spec->value_count, sizeof *spec->outputs);
    if (!spec->outputs)
        return error_no_memory(err);
    for (size_t i = 0; i < categories->count; i++)
        if (add_output(spec, (struct output){NULL, targets, TRANSFORM_ONE_HOT, i, spec->horizon},
                       categories->items[i]))
            return error_no_memory(err);
    for (size_t i = 0; categories->count == 0 && i < spec->value_count; i++) {
        const struct feature_source *target = &targets[i % spec->target_count];
        const int64_t horizon = spec->horizon - (int64_t)(i / spec->target_count) * spec->step;
        if (add_output(spec, (struct output){NULL, target, TRANSFORM_MEAN, 0, horizon},
                       target->name))
            return error_no_memory(err);
    }
    return 0;
}

static int add_needs(struct feature_spec *spec, const struct feature_source *source,
                     size_t *capacity, struct error *err)
{
    for (size_t i = 0; i < channel_spec_reads(source->channel); i++) {
        const struct channel_read read = channel_spec_read(source->channel, i);
        const size_t names = channel_spec_names(read.channel);
        struct channel_need *needs =
            array_grow(spec->needs, capacity, spec->need_count + names, sizeof *needs);
        if (!needs)
            return error_no_memory(err);
        spec->needs = needs;
        for (size_t k = 0; k < names; k++)
            needs[spec->need_count++] =
                (struct channel_need){channel_spec_name(read.channel, k), source, read};
    }
    return 0;
}

static int list_needs(struct feature_spec *spec, struct error *err)
{
    static const struct lag_list no_lags;
    size_t capacity = 0;
    for (size_t i = 0; i < spec->channel_count; i++)
        if (add_needs(spec, &spec->sources[i], &capacity, err))
            return -1;
    if (!spec->when)
        return 0;
    int64_t reach = channel_spec_reach(spec->when, spec->step);
    spec->condition = (struct feature_source){SOURCE_CONDITION, spec->when->name, spec->when,
                                              .lags = &no_lags, .reach = reach};
    if (spec->is_dynamic) { /* Equations read it through their whole history. */
        spec->condition.furthest = spec->condition.deepest = spec->sources[0].furthest;
        spec->condition.reach = reach = time_add(reach, spec->condition.furthest);
    }
    spec->reach = reach > spec->reach ? reach : spec->reach;
    spec->needed_reach = reach > spec->needed_reach ? reach : spec->needed_reach;
    return add_needs(spec, &spec->condition, &capacity, err);
}

int feature_spec_complete(struct feature_spec *spec, struct error *err)
{
    if (feature_checks_times(spec, err) || list_sources(spec, err) || list_features(spec, err) ||
        feature_checks_channels(spec, err)) {
        if (err->code != ERROR_SYSTEM)
            err->code = ERROR_CONFIG;
        return -1;
    }
    if (list_history(spec, err) || list_outputs(spec, err) || list_needs(spec, err))
        return -1;
    return feature_checks_formulas(spec, err);
}

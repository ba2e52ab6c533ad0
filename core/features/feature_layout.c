/* feature_spec_complete(): checks a spec, and spells it out as lists. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <tanhd/graph.h>

#include "base/name_map.h"
#include "base/times.h"
#include "base/units.h"
#include "features/feature_spec.h"

/* Keeps sums of a spec's durations from overflowing. */
#define LONGEST_SPAN (36525 * DAY)

static int check_lags(const struct lag_list *lags, int64_t step, struct error *err)
{
    for (size_t i = 0; i < lags->count; i++) {
        if (i > 0 && lags->items[i] <= lags->items[i - 1])
            return error_set(err, ERROR_CONFIG, "lag %u is listed twice or out of order",
                             lags->items[i]);
        if (lags->items[i] > LONGEST_SPAN / step)
            return error_set(err, ERROR_CONFIG, "lag %u lies more than 100 years back",
                             lags->items[i]);
    }
    return 0;
}

static int check_times(const struct feature_spec *spec, struct error *err)
{
    char step[UNITS_TEXT_SIZE];
    char horizon[UNITS_TEXT_SIZE];
    if (spec->step <= 0)
        return error_set(err, ERROR_CONFIG, "step must be longer than 0s");
    if (spec->horizon < 0 || spec->horizon % spec->step != 0)
        return error_set(err, ERROR_CONFIG, "horizon %s is not a multiple of step %s",
                         duration_format(spec->horizon, horizon),
                         duration_format(spec->step, step));
    if (spec->lags.count == 0 || spec->summaries == 0)
        return error_set(err, ERROR_CONFIG, "lags and summary must not be empty");
    if (check_lags(&spec->lags, spec->step, err) < 0)
        return -1;
    return check_lags(&spec->target_lags, spec->step, err);
}

/* "1" and "1.0" are one category, since a sample that is a number would match both. */
static int add_category(struct name_map *seen, char *category, struct error *err)
{
    if (name_check(category, err) < 0)
        return -1;
    char text[UNITS_TEXT_SIZE];
    double number;
    const char *key = number_parse(category, &number) ? number_format(number, text) : category;
    if (name_map_get(seen, key))
        return error_set(err, ERROR_CONFIG, "the category \"%s\" is listed twice", category);
    return name_map_put(seen, key, category, err);
}

static int check_rules(const struct channel_spec *channel, struct error *err)
{
    if (channel->min > channel->max)
        return error_set(err, ERROR_CONFIG, "min %g is above max %g", channel->min, channel->max);
    if (channel->categories.count == 1)
        return error_set(err, ERROR_CONFIG, "categories needs two or more, separated by commas");
    struct name_map seen = {0};
    int result = 0;
    for (size_t i = 0; result == 0 && i < channel->categories.count; i++)
        result = add_category(&seen, channel->categories.items[i], err);
    name_map_clear(&seen, NULL);
    return result;
}

/* Checks the channels, and maps each of their names to its channel. */
static int check_channels(struct channel_spec *channels, size_t count, const char *role,
                          struct name_map *names, struct error *err)
{
    for (struct channel_spec *channel = channels; channel < channels + count; channel++) {
        for (size_t i = 0; i < channel_spec_names(channel); i++) {
            const char *name = channel_spec_name(channel, i);
            if (name_check(name, err) < 0)
                return -1;
            if (name_map_get(names, name))
                return error_set(err, ERROR_CONFIG, "\"%s\" comes twice among the %s", name, role);
            if (name_map_put(names, name, channel, err) < 0)
                return -1;
        }
        if (check_rules(channel, err) < 0)
            return error_prefix(err, "channel %s", channel->name);
    }
    return 0;
}

static int check_target(const struct feature_spec *spec, const struct channel_spec *target,
                        const struct name_map *inputs, struct error *err)
{
    if (target->categories.count > 0 && spec->target_count > 1)
        return error_set(err, ERROR_CONFIG,
                         "%s has categories, so it must be the only target; "
                         "give it a model of its own",
                         target->name);
    if (spec->horizon > 0)
        return 0;
    if (spec->target_lags.count > 0 && spec->target_lags.items[0] == 0)
        return error_set(err, ERROR_CONFIG,
                         "the model would see its own label, as target_lags has 0; "
                         "start them at 1, or set a horizon");
    for (size_t i = 0; i < channel_spec_names(target); i++)
        if (name_map_get(inputs, channel_spec_name(target, i)))
            return error_set(err, ERROR_CONFIG,
                             "the model would see its own label, as the target %s is among the "
                             "inputs; use target_lags for its past values, or set a horizon",
                             channel_spec_name(target, i));
    return 0;
}

static int check_roles(const struct feature_spec *spec, struct error *err)
{
    struct name_map inputs = {0};
    struct name_map targets = {0};
    int result = check_channels(spec->inputs, spec->input_count, "inputs", &inputs, err);
    if (result == 0)
        result = check_channels(spec->targets, spec->target_count, "targets", &targets, err);
    for (size_t i = 0; result == 0 && i < spec->target_count; i++)
        result = check_target(spec, &spec->targets[i], &inputs, err);
    name_map_clear(&inputs, NULL);
    name_map_clear(&targets, NULL);
    return result;
}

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

static int list_sources(struct feature_spec *spec, struct error *err)
{
    static uint32_t no_lag;
    static const struct lag_list present = {&no_lag, 1};
    if (spec->target_count == 0)
        return error_set(err, ERROR_CONFIG, "there is no target");
    spec->sources =
        calloc(spec->input_count + spec->target_count + ROW_CYCLES, sizeof *spec->sources);
    if (!spec->sources)
        return error_no_memory(err);
    for (size_t i = 0; i < spec->input_count; i++)
        add_channel(spec, SOURCE_INPUT, &spec->inputs[i], &spec->lags);
    for (size_t i = 0; i < spec->target_count; i++)
        add_channel(spec, SOURCE_TARGET, &spec->targets[i], &spec->target_lags);
    for (enum row_cycle cycle = 0; cycle < ROW_CYCLES; cycle++)
        if (spec->calendar & 1U << cycle)
            add_source(spec,
                       (struct feature_source){SOURCE_CALENDAR, row_cycle_names[cycle], NULL, cycle,
                                               .lags = &present},
                       2);
    return 0;
}

/* Names the feature after its source, as in "AT" "." "std" "[-2]". */
static int add_feature(struct feature_spec *spec, struct feature feature, const char *joint,
                       const char *detail)
{
    const struct feature_source *source = feature.source;
    const uint32_t lag = source->lags->items[feature.lag_index];
    char suffix[16] = "";
    if (lag > 0)
        snprintf(suffix, sizeof suffix, "[-%u]", lag);
    if (asprintf(&feature.name, "%s%s%s%s", source->name, joint, detail, suffix) < 0)
        return -1;
    if (source->channel)
        feature.reach = time_add(lag * spec->step + channel_spec_delay(source->channel, spec->step),
                                 channel_spec_reach(source->channel, spec->step));
    spec->features[spec->feature_count++] = feature;
    return 0;
}

static int add_features_at_lag(struct feature_spec *spec, const struct feature_source *source,
                               size_t lag_index)
{
    struct feature feature = {.source = source, .lag_index = lag_index};
    if (source->role == SOURCE_CALENDAR) {
        feature.transform = TRANSFORM_SINE;
        if (add_feature(spec, feature, ".", "sin"))
            return -1;
        feature.transform = TRANSFORM_COSINE;
        return add_feature(spec, feature, ".", "cos");
    }
    const struct word_list *categories = &source->channel->categories;
    feature.transform = TRANSFORM_ONE_HOT;
    for (; feature.category < categories->count; feature.category++)
        if (add_feature(spec, feature, "=", categories->items[feature.category]))
            return -1;
    const unsigned summaries = categories->count ? 0 : summaries_of(spec, source->role);
    const bool is_plain = summaries == 1U << ROW_MEAN;
    for (unsigned summary = 0; summary < ROW_SUMMARIES; summary++) {
        feature.transform = TRANSFORM_MEAN + summary;
        if (summaries & 1U << summary && add_feature(spec, feature, is_plain ? "" : ".",
                                                     is_plain ? "" : row_summary_names[summary]))
            return -1;
    }
    return 0;
}

/* The order is a promise: programs that pass whole rows, and ONNX files, depend on it. */
static int list_features(struct feature_spec *spec, struct error *err)
{
    const struct feature_source *last = &spec->sources[spec->source_count - 1];
    const size_t count = last->first + last->count;
    if (count == 0)
        return error_set(err, ERROR_CONFIG, "there are no inputs, target_lags or calendar");
    if (count > TANHD_MAX_FEATURES)
        return error_set(err, ERROR_CONFIG, "a row would have %zu features; the limit is %d", count,
                         TANHD_MAX_FEATURES);
    spec->features = calloc(count, sizeof *spec->features);
    if (!spec->features)
        return error_no_memory(err);
    for (struct feature_source *source = spec->sources; source <= last; source++) {
        for (size_t i = 0; i < source->lags->count; i++) {
            if (add_features_at_lag(spec, source, i))
                return error_no_memory(err);
            source->reach = spec->features[spec->feature_count - 1].reach;
        }
        if (source->reach > spec->reach)
            spec->reach = source->reach;
    }
    return 0;
}

static int list_outputs(struct feature_spec *spec, struct error *err)
{
    const struct feature_source *targets = &spec->sources[spec->input_count];
    const struct word_list *categories = &spec->targets[0].categories;
    spec->output_kind = spec->is_dynamic    ? OUTPUT_STATES
                        : categories->count ? OUTPUT_CLASSES
                                            : OUTPUT_NUMBERS;
    spec->outputs = calloc(categories->count + spec->target_count, sizeof *spec->outputs);
    if (!spec->outputs)
        return error_no_memory(err);
    for (size_t i = 0; i < categories->count; i++)
        spec->outputs[spec->output_count++] =
            (struct output){categories->items[i], targets, TRANSFORM_ONE_HOT, i, spec->horizon};
    for (size_t i = 0; categories->count == 0 && i < spec->target_count; i++)
        spec->outputs[spec->output_count++] =
            (struct output){targets[i].name, &targets[i], TRANSFORM_MEAN, 0, spec->horizon};
    return 0;
}

static int list_needs(struct feature_spec *spec, struct error *err)
{
    size_t count = 1;
    for (size_t i = 0; i < spec->channel_count; i++)
        count += channel_spec_names(spec->sources[i].channel);
    spec->needs = calloc(count, sizeof *spec->needs);
    if (!spec->needs)
        return error_no_memory(err);
    for (const struct feature_source *source = spec->sources;
         source < spec->sources + spec->channel_count; source++)
        for (size_t i = 0; i < channel_spec_names(source->channel); i++)
            spec->needs[spec->need_count++] =
                (struct channel_need){channel_spec_name(source->channel, i), source};
    return 0;
}

static int check_dynamic(const struct feature_spec *spec, struct error *err)
{
    if (!spec->is_dynamic)
        return 0;
    for (size_t i = 0; i < spec->channel_count; i++) {
        const struct channel_spec *channel = spec->sources[i].channel;
        if (channel->categories.count > 0)
            return error_set(err, ERROR_CONFIG, "equations take numbers, but %s has categories",
                             channel->name);
        if (strchr(channel->name, ','))
            return error_set(err, ERROR_CONFIG,
                             "equations take no name with a comma; rename \"%s\" with the from of "
                             "a [channel] section",
                             channel->name);
    }
    if (spec->horizon == 0)
        return error_set(err, ERROR_CONFIG, "equations need a horizon: how far ahead to integrate");
    if (spec->target_lags.count == 0 || feature_spec_series_length(spec) != spec->lags.count)
        return error_set(err, ERROR_CONFIG, "equations need the same lags of every channel");
    return 0;
}

int feature_spec_complete(struct feature_spec *spec, struct error *err)
{
    if (check_times(spec, err) || list_sources(spec, err) || list_features(spec, err) ||
        check_dynamic(spec, err) || check_roles(spec, err)) {
        if (err->code != ERROR_SYSTEM)
            err->code = ERROR_CONFIG;
        return -1;
    }
    if (list_outputs(spec, err))
        return -1;
    return list_needs(spec, err);
}

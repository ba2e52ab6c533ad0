#include "features/feature_spec.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/times.h"
#include "base/units.h"

const char *const row_summary_names[ROW_SUMMARIES] = {"mean", "std", "min", "max"};
const char *const row_cycle_names[ROW_CYCLES] = {"day", "week"};
const int64_t row_cycle_periods[ROW_CYCLES] = {DAY, 7 * DAY};

static void free_channels(struct channel_spec *channels, size_t count)
{
    for (size_t i = 0; channels && i < count; i++)
        channel_spec_clear(&channels[i]);
    free(channels);
}

void feature_spec_free(struct feature_spec *spec)
{
    if (!spec)
        return;
    free_channels(spec->inputs, spec->input_count);
    free_channels(spec->targets, spec->target_count);
    free_channels(spec->when, 1);
    free(spec->lags.items);
    free(spec->target_lags.items);
    free(spec->known_lags.items);
    free(spec->own_lags.items);
    free(spec->choice.derived);
    zone_free(spec->zone);
    for (size_t i = 0; i < spec->source_count; i++)
        free(spec->sources[i].ranges);
    for (size_t i = 0; i < spec->output_count; i++)
        free(spec->outputs[i].name);
    for (size_t i = 0; i < spec->feature_count; i++)
        free(spec->features[i].name);
    free(spec->features);
    free(spec->sources);
    free(spec->outputs);
    free(spec->needs);
    free(spec);
}

const struct feature *feature_spec_own_feature(const struct feature_spec *spec, size_t output)
{
    for (size_t i = 0; i < spec->feature_count; i++) {
        const struct feature *feature = &spec->features[i];
        if (feature->transform == TRANSFORM_MEAN &&
            name_equal(feature->source->name, feature_spec_target_name(spec, output)) &&
            !feature->derived)
            return feature;
    }
    return NULL;
}

bool feature_spec_is_watched(const struct feature_spec *spec, const struct feature_source *source)
{
    return source->role == SOURCE_INPUT &&
           source >= spec->sources + spec->input_count - spec->watched_count;
}

int64_t feature_spec_memory(const struct feature_spec *spec)
{
    return spec->step < FEATURE_LONGEST_SPAN / MONITOR_MEMORY ? MONITOR_MEMORY * spec->step
                                                              : FEATURE_LONGEST_SPAN;
}

const char *feature_spec_target_name(const struct feature_spec *spec, size_t value)
{
    return spec->outputs[value].source->name;
}

const struct feature *feature_spec_newest(const struct feature_spec *spec,
                                          const struct feature_source *source, size_t category)
{
    for (size_t i = source->first; i < source->first + source->count; i++) {
        const struct feature *feature = &spec->features[i];
        if (source->lags->items[feature->lag_index] >= 0 && feature->category == category)
            return feature;
    }
    return NULL;
}

const struct feature_source *feature_spec_find(const struct feature_spec *spec, const char *name,
                                               const struct feature_source *after)
{
    for (const struct feature_source *source = after ? after + 1 : spec->sources;
         source < spec->sources + spec->channel_count; source++)
        if (source->count > 0 && channel_spec_has_name(source->channel, name))
            return source;
    return NULL;
}

static bool same_lags(const struct lag_list *a, const struct lag_list *b)
{
    return a->count == b->count &&
           (a->count == 0 || memcmp(a->items, b->items, a->count * sizeof *a->items) == 0);
}

size_t feature_spec_series_length(const struct feature_spec *spec)
{
    const size_t lags = spec->input_count > 0 ? spec->lags.count : spec->target_lags.count;
    for (size_t i = 0; i < spec->channel_count; i++) {
        const struct feature_source *source = &spec->sources[i];
        if (source->count > 0 && (source->count != lags || source->lags->count != lags))
            return 0;
    }
    return spec->calendar || spec->is_auto ? 0 : lags;
}

bool feature_spec_same_keys(const struct feature_spec *a, const struct feature_spec *b)
{
    bool same =
        a->step == b->step && a->horizon == b->horizon &&
        a->nearest_horizon == b->nearest_horizon && a->known_count == b->known_count &&
        a->is_auto == b->is_auto && a->is_monitor == b->is_monitor &&
        a->watched_count == b->watched_count && a->input_count == b->input_count &&
        a->target_count == b->target_count && same_lags(&a->lags, &b->lags) &&
        same_lags(&a->target_lags, &b->target_lags) && a->summaries == b->summaries &&
        a->calendar == b->calendar && a->is_dynamic == b->is_dynamic &&
        channel_spec_equal(a->when, b->when) &&
        (!(a->calendar || a->is_auto) || name_equal(zone_name(a->zone), zone_name(b->zone)));
    for (size_t i = 0; same && i < a->channel_count; i++)
        same = channel_spec_equal(a->sources[i].channel, b->sources[i].channel);
    return same;
}

bool feature_choice_equal(const struct feature_choice *a, const struct feature_choice *b)
{
    return a->has_present == b->has_present && a->derived_count == b->derived_count &&
           memcmp(a->harmonics, b->harmonics, sizeof a->harmonics) == 0 &&
           (a->derived_count == 0 ||
            memcmp(a->derived, b->derived, a->derived_count * sizeof *a->derived) == 0);
}

bool feature_spec_equal(const struct feature_spec *a, const struct feature_spec *b)
{
    return feature_spec_same_keys(a, b) && feature_choice_equal(&a->choice, &b->choice);
}

static int compare_duration(const char *key, int64_t given, int64_t wanted, struct error *err)
{
    char a[UNITS_TEXT_SIZE], b[UNITS_TEXT_SIZE];
    if (given == wanted)
        return 0;
    return error_set(err, ERROR_BAD_REQUEST, "its %s is %s, not %s", key, duration_format(given, a),
                     duration_format(wanted, b));
}

static int compare_target(const struct channel_spec *given, const struct channel_spec *wanted,
                          struct error *err)
{
    if (!name_equal(given->name, wanted->name))
        return error_set(err, ERROR_BAD_REQUEST, "it predicts %s, not %s", given->name,
                         wanted->name);
    if ((given->formula || wanted->formula) && !channel_spec_equal(given, wanted))
        return error_set(err, ERROR_BAD_REQUEST, "its %s has another formula", given->name);
    bool same = given->scale == wanted->scale && given->offset == wanted->offset &&
                given->categories.count == wanted->categories.count;
    for (size_t i = 0; same && i < given->categories.count; i++)
        same = name_equal(given->categories.items[i], wanted->categories.items[i]);
    return same ? 0
                : error_set(err, ERROR_BAD_REQUEST,
                            "its %s has another scale, offset or list of categories", given->name);
}

int feature_spec_compare_labels(const struct feature_spec *given, const struct feature_spec *wanted,
                                struct error *err)
{
    if (given->is_monitor != wanted->is_monitor)
        return error_set(err, ERROR_BAD_REQUEST, "it is %s monitor",
                         given->is_monitor ? "a" : "no");
    if (given->target_count != wanted->target_count)
        return error_set(err, ERROR_BAD_REQUEST, "the number of its targets is %zu, not %zu",
                         given->target_count, wanted->target_count);
    for (size_t i = 0; i < given->target_count; i++)
        if (compare_target(&given->targets[i], &wanted->targets[i], err))
            return -1;
    if (compare_duration("step", given->step, wanted->step, err))
        return -1;
    if (compare_duration("horizon", given->horizon, wanted->horizon, err))
        return -1;
    const int64_t span = (int64_t)(given->horizon_count - 1) * given->step;
    const int64_t wanted_span = (int64_t)(wanted->horizon_count - 1) * wanted->step;
    return compare_duration("nearest horizon", given->horizon - span, wanted->horizon - wanted_span,
                            err);
}

#include <string.h>

#include <tanhd/graph.h>

#include "base/name_map.h"
#include "base/times.h"
#include "base/units.h"
#include "features/feature_spec.h"
#include "features/parts.h"

/* Keeps sums of a recipe's durations from overflowing. */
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

static int check_shape(const struct feature_spec *spec, struct error *err)
{
    if (spec->target_count == 0)
        return error_set(err, ERROR_CONFIG, "there is no target");
    const size_t features = feature_spec_features(spec);
    if (features == 0)
        return error_set(err, ERROR_CONFIG, "there are no inputs, target_lags or calendar");
    if (features > TANHD_MAX_FEATURES)
        return error_set(err, ERROR_CONFIG, "a row would have %zu features; the limit is %d",
                         features, TANHD_MAX_FEATURES);
    return 0;
}

static int check_dynamic(const struct feature_spec *spec, struct error *err)
{
    if (!spec->is_dynamic)
        return 0;
    for (size_t i = 0; i < feature_spec_parts(spec); i++) {
        const struct channel_spec *channel = feature_spec_part(spec, i).channel;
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

int feature_spec_check(const struct feature_spec *spec, struct error *err)
{
    if (check_times(spec, err) == 0 && check_shape(spec, err) == 0 &&
        check_dynamic(spec, err) == 0 && check_roles(spec, err) == 0)
        return 0;
    if (err->code != ERROR_SYSTEM)
        err->code = ERROR_CONFIG;
    return -1;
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
    if (given->target_count != wanted->target_count)
        return error_set(err, ERROR_BAD_REQUEST, "the number of its targets is %zu, not %zu",
                         given->target_count, wanted->target_count);
    for (size_t i = 0; i < given->target_count; i++)
        if (compare_target(&given->targets[i], &wanted->targets[i], err))
            return -1;
    if (compare_duration("step", given->step, wanted->step, err))
        return -1;
    return compare_duration("horizon", given->horizon, wanted->horizon, err);
}

#include "features/feature_checks.h"

#include <inttypes.h>
#include <string.h>

#include "base/name_map.h"
#include "base/units.h"

#define MOST_CURVE_VALUES 1000     /* Each has an interval and corrections of its own to keep. */
#define MOST_FORMULA_WORK 20000000 /* For one row: some tenths of a second. */

static int check_lags(const struct lag_list *lags, int64_t step, struct error *err)
{
    for (size_t i = 0; i < lags->count; i++) {
        if (i > 0 && lags->items[i] <= lags->items[i - 1])
            return error_set(err, ERROR_CONFIG, "lag %" PRId64 " is listed twice or out of order",
                             lags->items[i]);
        if (lags->items[i] > FEATURE_LONGEST_SPAN / step)
            return error_set(err, ERROR_CONFIG, "lag %" PRId64 " lies more than 100 years back",
                             lags->items[i]);
    }
    return 0;
}

static int check_horizon(int64_t horizon, int64_t step, struct error *err)
{
    char a[UNITS_TEXT_SIZE], b[UNITS_TEXT_SIZE];
    if (horizon >= 0 && horizon % step == 0)
        return 0;
    return error_set(err, ERROR_CONFIG, "horizon %s is not a multiple of step %s",
                     duration_format(horizon, a), duration_format(step, b));
}

static int count_horizons(struct feature_spec *spec, struct error *err)
{
    spec->horizon_count = 1;
    spec->value_count = spec->target_count;
    if (spec->nearest_horizon == 0)
        return 0;
    if (spec->nearest_horizon >= spec->horizon)
        return error_set(err, ERROR_CONFIG, "a range of horizons must begin with the nearest");
    if (spec->is_dynamic)
        return error_set(err, ERROR_CONFIG,
                         "equations take one horizon; \"trajectory\" gives each step up to it");
    if (spec->targets[0].categories.count > 0)
        return error_set(err, ERROR_CONFIG,
                         "%s has categories, so it takes one horizon; give each a model",
                         spec->targets[0].name);
    const int64_t count = (spec->horizon - spec->nearest_horizon) / spec->step + 1;
    if (count > MOST_CURVE_VALUES / (int64_t)spec->target_count)
        return error_set(err, ERROR_CONFIG,
                         "the range has %" PRId64 " horizons, and the limit is %d over all "
                         "targets; use a longer step",
                         count, MOST_CURVE_VALUES);
    spec->horizon_count = (size_t)count;
    spec->value_count *= spec->horizon_count;
    return 0;
}

static bool is_plain_monitor(const struct feature_spec *spec)
{
    return spec->target_count == 0 && spec->horizon == 0 && spec->nearest_horizon == 0 &&
           spec->lags.count == 1 && spec->lags.items[0] == 0 && spec->calendar == 0 &&
           spec->summaries == 1U << ROW_MEAN && !spec->is_auto && !spec->is_dynamic;
}

int feature_checks_times(struct feature_spec *spec, struct error *err)
{
    if (spec->target_count == 0 && !spec->is_monitor)
        return error_set(err, ERROR_CONFIG, "there is no target");
    if (spec->is_monitor && !is_plain_monitor(spec))
        return error_set(err, ERROR_CONFIG, "a monitor reads only each channel's present value");
    if (spec->step <= 0)
        return error_set(err, ERROR_CONFIG, "step must be longer than 0s");
    if (check_horizon(spec->horizon, spec->step, err) ||
        check_horizon(spec->nearest_horizon, spec->step, err) || count_horizons(spec, err))
        return -1;
    if (spec->known_count > 0 && spec->horizon == 0)
        return error_set(
            err, ERROR_CONFIG,
            "known is for a forecast; set a horizon, or list those channels as inputs");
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
    for (size_t i = 0; result == 0 && i < channel->operand_count; i++)
        if (check_rules(&channel->operands[i], err))
            result = error_prefix(err, "channel %s", channel->operands[i].name);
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
    if (spec->horizon == 0 && spec->own_lags.count > 0 && spec->own_lags.items[0] == 0)
        return error_set(err, ERROR_CONFIG,
                         "the model would see its own label, as target_lags has 0; "
                         "start them at 1, or set a horizon");
    for (size_t i = 0; i < channel_spec_names(target); i++) {
        const char *name = channel_spec_name(target, i);
        const struct channel_spec *input = name_map_get(inputs, name);
        if (input && spec->horizon == 0)
            return error_set(err, ERROR_CONFIG,
                             "the model would see its own label, as the target %s is among the "
                             "inputs; use target_lags for its past values, or set a horizon",
                             name);
        if (input && input >= spec->inputs + spec->input_count - spec->known_count)
            return error_set(err, ERROR_CONFIG,
                             "the model would see its own label, as the target %s is known", name);
    }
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
    if (result == 0 && spec->when)
        result = check_rules(spec->when, err);
    name_map_clear(&inputs, NULL);
    name_map_clear(&targets, NULL);
    return result;
}

/* The first need whose features read any of a label's own step of this stored channel, or NULL.
 * What two stored channels show of each other is check_target()'s to say. */
static const struct channel_need *find_viewer(const struct feature_spec *spec,
                                              const struct channel_spec *target,
                                              const struct channel_read *read)
{
    const int64_t nearest = read->nearest - spec->horizon;
    const int64_t furthest = nearest + (int64_t)(spec->horizon_count - 1) * spec->step;
    for (size_t i = 0; i < spec->need_count; i++) {
        const struct channel_need *need = &spec->needs[i];
        const struct feature_source *source = need->source;
        if ((target->formula || source->channel->formula) && source->role != SOURCE_CONDITION &&
            (source->count > 0 || source->deepest > 0) &&
            source->nearest + need->read.nearest - spec->step < furthest &&
            source->deepest + need->read.furthest + spec->step > nearest &&
            name_equal(need->name, read->channel->name))
            return need;
    }
    return NULL;
}

static bool is_newest_read(const struct channel_spec *channel, const struct channel_read *read)
{
    for (size_t i = 0; i < channel->read_count; i++)
        if (channel->reads[i].nearest < read->nearest &&
            name_equal(channel->reads[i].channel->name, read->channel->name))
            return false;
    return true;
}

/* A label is given away if the features see the newest step of every stored channel that it is made
 * of. Seeing only some is no fault: the target "lab - analyser" may have the input "analyser". */
static int check_hidden_label(const struct feature_spec *spec, const struct channel_spec *target,
                              struct error *err)
{
    char views[1024] = "";
    for (size_t i = 0; i < channel_spec_reads(target); i++) {
        const struct channel_read read = channel_spec_read(target, i);
        if (!is_newest_read(target, &read))
            continue;
        const struct channel_need *viewer = find_viewer(spec, target, &read);
        if (!viewer)
            return 0;
        text_append(views, sizeof views, "%s%s", *views ? " and " : "", viewer->name);
        if (viewer->source->channel->formula)
            text_append(views, sizeof views, " (in %s)", viewer->source->name);
    }
    return error_set(err, ERROR_CONFIG,
                     "the model would see its own label %s, as its features read %.*s in the "
                     "label's step; delay that by a step or more, or leave it out",
                     target->name, (int)text_cut(views, strlen(views), sizeof views), views);
}

/* Lags that lie within one window of each other share most of their work. */
static int64_t formula_work(const struct feature_spec *spec, const struct feature_source *source)
{
    if (!source->channel->formula)
        return 0;
    const struct formula_cost *cost = &source->channel->formula->cost;
    const int64_t lags = (int64_t)source->lags->count;
    const int64_t apart = (source->furthest - source->nearest) / spec->step / cost->steps;
    return (1 + spec->is_auto + (apart < lags ? apart : lags)) * cost->work +
           (lags + (spec->is_auto ? CHOICE_REACH : 0)) * cost->nodes;
}

int feature_checks_formulas(struct feature_spec *spec, struct error *err)
{
    spec->formula_work = spec->when ? formula_work(spec, &spec->condition) : 0;
    for (size_t i = 0; i < spec->channel_count; i++)
        spec->formula_work += formula_work(spec, &spec->sources[i]);
    if (spec->formula_work > MOST_FORMULA_WORK)
        return error_set(err, ERROR_CONFIG,
                         "the formulas of one row would take more than %d operations; shorten "
                         "their windows, or use a longer step",
                         MOST_FORMULA_WORK);
    for (size_t t = 0; spec->formula_work > 0 && t < spec->target_count; t++)
        if (check_hidden_label(spec, &spec->targets[t], err))
            return -1;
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
    if (spec->is_auto || spec->known_count > 0)
        return error_set(err, ERROR_CONFIG, "equations take neither features = auto nor known");
    if (spec->horizon == 0)
        return error_set(err, ERROR_CONFIG, "equations need a horizon: how far ahead to integrate");
    if (spec->target_lags.count == 0 || feature_spec_series_length(spec) != spec->lags.count)
        return error_set(err, ERROR_CONFIG, "equations need the same lags of every channel");
    return 0;
}

int feature_checks_channels(const struct feature_spec *spec, struct error *err)
{
    for (size_t i = spec->input_count - spec->watched_count; i < spec->input_count; i++)
        if (spec->inputs[i].categories.count > 0)
            return error_set(err, ERROR_CONFIG,
                             "%s has categories, so it cannot be watched; list it under inputs",
                             spec->inputs[i].name);
    return check_dynamic(spec, err) ? -1 : check_roles(spec, err);
}

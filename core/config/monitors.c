/* The [monitor] sections, and the channels that their patterns stand for. */
#include <stdlib.h>

#include "base/times.h"
#include "base/units.h"
#include "config/sections.h"

#define USUAL_RAISE_STEPS 3
#define USUAL_CLEAR_STEPS 6

static bool is_listed(const struct word_list *names, const char *name)
{
    for (size_t i = 0; i < names->count; i++)
        if (name_equal(names->items[i], name))
            return true;
    return false;
}

bool settings_monitor_matches(const struct settings *settings, const struct model_settings *model,
                              const char *channel)
{
    const struct word_list *listed = &model->monitor.channels;
    const struct feature_spec *spec = model->spec;
    channel = settings_own_name(settings, channel);
    if (settings_categories(settings, channel) || feature_spec_find(spec, channel, NULL))
        return false;
    for (size_t i = 0; i < listed->count; i++)
        if (name_is_pattern(listed->items[i]) && name_matches(listed->items[i], channel))
            return true;
    return false;
}

static int by_name(const void *left, const void *right)
{
    return name_compare(*(const char *const *)left, *(const char *const *)right);
}

/* The configured spec, with more watched channels behind its own. */
static struct feature_spec *extend(const struct settings *settings, const struct feature_spec *spec,
                                   const struct word_list *names, struct error *err)
{
    struct feature_spec described = *spec, *extended = NULL;
    described.inputs = calloc(spec->input_count + names->count + 1, sizeof *described.inputs);
    if (!described.inputs) {
        error_no_memory(err);
        return NULL;
    }
    for (size_t i = 0; i < spec->input_count; i++)
        described.inputs[i] = spec->inputs[i];
    int result = 0;
    for (size_t i = 0; result == 0 && i < names->count; i++, described.watched_count++)
        result = channels_resolve(settings, names->items[i], spec->step,
                                  &described.inputs[described.input_count++], err);
    if (result == 0)
        extended = feature_spec_copy(&described, err);
    for (size_t i = spec->input_count; i < described.input_count; i++)
        channel_spec_clear(&described.inputs[i]);
    free(described.inputs);
    return extended;
}

struct feature_spec *settings_monitor_spec(const struct settings *settings,
                                           const struct model_settings *model,
                                           const char *const *stored, size_t count,
                                           struct error *err)
{
    const size_t room = MONITOR_MOST_CHANNELS - model->spec->watched_count;
    char *items[MONITOR_MOST_CHANNELS];
    struct word_list names = {.items = items};
    size_t cursor = 0;
    for (size_t i = 0;; i++) {
        const char *name = i < count ? stored[i] : settings_next_formula(settings, &cursor);
        if (!name)
            break;
        name = settings_own_name(settings, name);
        if (!settings_monitor_matches(settings, model, name) || is_listed(&names, name))
            continue;
        if (names.count == room) {
            error_set(err, ERROR_CONFIG,
                      "its channels match more than the limit of %d; share them among several "
                      "monitors",
                      MONITOR_MOST_CHANNELS);
            return NULL;
        }
        items[names.count++] = (char *)name;
    }
    qsort((void *)items, names.count, sizeof *items, by_name);
    return extend(settings, model->spec, &names, err);
}

bool settings_monitor_suits(const struct settings *settings, const struct model_settings *model,
                            const struct feature_spec *spec)
{
    const char *names[MONITOR_MOST_CHANNELS];
    if (!spec->is_monitor || spec->watched_count > MONITOR_MOST_CHANNELS)
        return false;
    for (size_t i = 0; i < spec->watched_count; i++)
        names[i] = spec->inputs[spec->input_count - spec->watched_count + i].name;
    struct error ignored;
    struct feature_spec *now =
        settings_monitor_spec(settings, model, names, spec->watched_count, &ignored);
    const bool suits = now && feature_spec_equal(now, spec);
    feature_spec_free(now);
    return suits;
}

/* The named channels join the inputs, behind them. */
static int list_channels(struct settings *settings, struct model_fields *fields, struct error *err)
{
    const struct word_list *listed = &fields->model.monitor.channels, given = fields->inputs;
    struct word_list *all = &fields->inputs;
    if (listed->count == 0)
        return error_set(err, ERROR_CONFIG, "it needs channels: the sensors to watch");
    all->items = (char **)pool_array(&settings->private->pool, given.count + listed->count,
                                     sizeof *all->items, err);
    if (!all->items)
        return -1;
    for (size_t i = 0; i < given.count; i++)
        all->items[i] = given.items[i];
    for (size_t i = 0; i < listed->count; i++) {
        char *name = listed->items[i];
        if (name_is_pattern(name))
            continue;
        if (is_listed(&given, name))
            return error_set(err, ERROR_CONFIG,
                             "%s is among both channels and inputs; an input is never watched",
                             name);
        all->items[all->count++] = name;
        fields->spec.watched_count++;
    }
    if (fields->spec.watched_count > MONITOR_MOST_CHANNELS)
        return error_set(err, ERROR_CONFIG,
                         "it has %zu channels, and the limit is %d; share them among several "
                         "monitors",
                         fields->spec.watched_count, MONITOR_MOST_CHANNELS);
    return 0;
}

static uint32_t rows_of(int64_t duration, int64_t step, bool is_given, uint32_t usual)
{
    const int64_t rows = step > 0 ? time_step_end(duration, step) / step : 1;
    if (!is_given)
        return usual;
    return rows < 1 ? 1 : rows > INT32_MAX ? INT32_MAX : (uint32_t)rows;
}

int monitors_describe(struct settings *settings, const struct outline_section *section,
                      struct model_fields *fields, struct error *err)
{
    static int64_t no_lag;
    struct monitor_config *config = &fields->model.monitor;
    fields->spec.is_monitor = true;
    fields->spec.lags = (struct lag_list){&no_lag, 1};
    fields->spec.summaries = 1U << ROW_MEAN;
    fields->zone = "UTC";
    config->raise_after = rows_of(fields->raise_after, fields->spec.step,
                                  outline_find(section, "raise_after"), USUAL_RAISE_STEPS);
    config->clear_after = rows_of(fields->clear_after, fields->spec.step,
                                  outline_find(section, "clear_after"), USUAL_CLEAR_STEPS);
    if (!outline_find(section, "baseline"))
        config->baseline = (struct time_range){INT64_MIN, INT64_MAX};
    return list_channels(settings, fields, err) ? section_blame(section, "channels", err) : 0;
}

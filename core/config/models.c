/* The [model] sections. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <jansson.h>

#include "config/sections.h"
#include "fleet/peer_model.h"
#include "train/model_kind.h"

/* Sets *misplaced to a key that does not go with this kind of model. */
static int check_scopes(const struct outline_section *section, bool has_equations,
                        const char **misplaced, struct error *err)
{
    const struct section_kind *kind = &section_kinds[SECTION_MODEL];
    for (const struct key *key = kind->keys; key < kind->keys + kind->key_count; key++) {
        if (key->scope != (has_equations ? KEY_WITHOUT_EQUATIONS : KEY_WITH_EQUATIONS) ||
            !outline_find(section, key->name))
            continue;
        *misplaced = key->name;
        if (!has_equations)
            return error_set(err, ERROR_CONFIG, "%s needs equations", key->name);
        return error_set(err, ERROR_CONFIG,
                         "%s does not go with equations, which take each channel's mean over "
                         "the last steps (history)",
                         key->name);
    }
    return 0;
}

static int use_history(struct settings *settings, struct model_fields *fields, struct error *err)
{
    struct lag_list lags = {
        pool_array(&settings->private->pool, fields->history, sizeof *lags.items, err),
        fields->history};
    for (size_t lag = 0; lags.items && lag < lags.count; lag++)
        lags.items[lag] = (int64_t)lag;
    fields->spec.lags = fields->spec.target_lags = lags;
    fields->spec.is_dynamic = fields->model.window.has_series = true;
    return lags.items ? 0 : -1;
}

static int check_required(const struct model_fields *fields, struct error *err)
{
    const bool is_monitor = fields->spec.is_monitor;
    if (fields->targets.count == 0 && !is_monitor)
        return error_set(err, ERROR_CONFIG, "it needs a target: the channel to predict");
    const bool has_own_past =
        fields->spec.target_lags.count > 0 || (fields->features && fields->horizon.farthest > 0);
    if (fields->inputs.count + fields->known.count == 0 && !has_own_past && !is_monitor &&
        !fields->spec.calendar)
        return error_set(err, ERROR_CONFIG, "it needs inputs: the channels to predict from");
    if (fields->spec.step == 0)
        return error_set(err, ERROR_CONFIG, "it needs a step, such as 1m: the time between rows");
    if (fields->spec.settle > 0 && !fields->when)
        return error_set(err, ERROR_CONFIG, "settle needs when: the condition that it waits after");
    return 0;
}

static int resolve_channels(const struct settings *settings, const struct word_list *names,
                            int64_t step, struct channel_spec **channels, size_t *count,
                            struct error *err)
{
    *channels = calloc(names->count + 1, sizeof **channels);
    if (!*channels)
        return error_no_memory(err);
    *count = names->count;
    for (size_t i = 0; i < names->count; i++)
        if (channels_resolve(settings, names->items[i], step, &(*channels)[i], err) < 0)
            return -1;
    return 0;
}

static int copy_lags(struct lag_list *copy, const struct lag_list *lags, struct error *err)
{
    copy->items = calloc(lags->count + 1, sizeof *copy->items);
    if (!copy->items)
        return error_no_memory(err);
    for (size_t i = 0; i < lags->count; i++)
        copy->items[copy->count++] = lags->items[i];
    return 0;
}

/* The known channels come last. One that is listed as an input too is not read twice. */
static int list_inputs(struct settings *settings, const struct model_fields *fields,
                       struct word_list *inputs, struct error *err)
{
    const struct word_list *known = &fields->known;
    *inputs = (struct word_list){.items = pool_array(&settings->private->pool,
                                                     fields->inputs.count + known->count + 1,
                                                     sizeof *inputs->items, err)};
    if (!inputs->items)
        return -1;
    for (size_t i = 0; i < fields->inputs.count; i++) {
        size_t k = 0;
        while (k < known->count && !name_equal(known->items[k], fields->inputs.items[i]))
            k++;
        if (k == known->count)
            inputs->items[inputs->count++] = fields->inputs.items[i];
    }
    for (size_t k = 0; k < known->count; k++)
        inputs->items[inputs->count++] = known->items[k];
    return 0;
}

/* Sets *key if one is to blame. */
static int make_spec(struct settings *settings, const struct model_fields *fields,
                     struct feature_spec **made, const char **key, struct error *err)
{
    struct feature_spec *spec = *made = calloc(1, sizeof *spec);
    if (!spec)
        return error_no_memory(err);
    *spec = (struct feature_spec){.step = fields->spec.step,
                                  .horizon = fields->horizon.farthest,
                                  .nearest_horizon = fields->horizon.nearest,
                                  .known_count = fields->known.count,
                                  .is_auto = fields->features,
                                  .is_monitor = fields->spec.is_monitor,
                                  .watched_count = fields->spec.watched_count,
                                  .settle = fields->spec.settle,
                                  .summaries = fields->spec.summaries,
                                  .calendar = fields->spec.calendar,
                                  .is_dynamic = fields->spec.is_dynamic,
                                  .zone = zone_load(fields->zone, err)};
    struct word_list inputs;
    if (!spec->zone || list_inputs(settings, fields, &inputs, err) < 0 ||
        copy_lags(&spec->lags, &fields->spec.lags, err) < 0 ||
        copy_lags(&spec->target_lags, &fields->spec.target_lags, err) < 0 ||
        resolve_channels(settings, &inputs, spec->step, &spec->inputs, &spec->input_count, err) <
            0 ||
        resolve_channels(settings, &fields->targets, spec->step, &spec->targets,
                         &spec->target_count, err) < 0)
        return -1;
    if (fields->when && channels_resolve_condition(settings, fields->when, spec, err)) {
        *key = "when";
        return error_prefix(err, "when");
    }
    return feature_spec_complete(spec, err);
}

/* A model whose window cannot hold min_rows would wait for ever. */
static int fit_min_rows(struct model_settings *model, bool is_given, struct error *err)
{
    const size_t most = window_rows(&model->window, model->spec->step);
    if (model->min_rows <= most)
        return 0;
    if (is_given)
        return error_set(err, ERROR_CONFIG, "min_rows is %u, but the window holds only %zu",
                         model->min_rows, most);
    model->min_rows = (uint32_t)most;
    return 0;
}

static int check_place(const struct settings *settings, const char *name, struct error *err)
{
    if (settings->model_count == SETTINGS_MAX_MODELS)
        return error_set(err, ERROR_CONFIG, "the limit is %d models", SETTINGS_MAX_MODELS);
    for (size_t i = 0; i < settings->model_count; i++)
        if (name_equal(settings->models[i].name, name))
            return error_set(err, ERROR_CONFIG, "there is a model of that name already");
    return 0;
}

static void add_training_key(json_t *keys, const struct key *key, const void *field)
{
    json_t *value;
    if (key->parse == value_window) {
        const struct window_size *window = field;
        json_object_set_new(keys, "window_rows", json_integer((json_int_t)window->rows));
        json_object_set_new(keys, "window_span", json_integer(window->span));
        return;
    }
    if (key->parse == value_channels) {
        const struct word_list *words = field;
        value = json_array();
        for (size_t i = 0; i < words->count; i++)
            json_array_append_new(value, json_string(words->items[i]));
    } else if (key->parse == value_time_range) {
        const struct time_range *range = field;
        value = json_pack("[I I]", (json_int_t)range->from, (json_int_t)range->to);
    } else if (key->parse == value_text)
        value = json_string(*(const char *const *)field ? *(const char *const *)field : "");
    else if (key->parse == value_choice)
        value = json_string(key->choices[*(const int *)field]);
    else if (key->parse == value_number || key->parse == value_share)
        value = json_real(*(const double *)field);
    else
        value = json_integer(key->size == sizeof(uint32_t) ? *(const uint32_t *)field
                                                           : *(const int64_t *)field);
    json_object_set_new(keys, key->name, value);
}

static const char *format_training_keys(const struct model_settings *model, struct pool *pool,
                                        struct error *err)
{
    const struct section_kind *kind =
        &section_kinds[model->spec->is_monitor ? SECTION_MONITOR : SECTION_MODEL];
    const struct model_fields fields = {.model = *model};
    json_t *keys = json_object(), *dynamics = model->train.equations ? json_object() : NULL;
    for (const struct key *key = kind->keys; key < kind->keys + kind->key_count; key++)
        if (key->outdates)
            add_training_key(key->scope == KEY_WITH_EQUATIONS ? dynamics : keys, key,
                             (const char *)&fields + key->offset);
    json_object_set_new(keys, "dynamics", dynamics);
    char *text = json_dumps(keys, JSON_SORT_KEYS);
    json_decref(keys);
    error_no_memory(err);
    const char *kept = text ? pool_printf(pool, err, "%s", text) : NULL;
    free(text);
    return kept;
}

/* Sets *key if one is to blame. */
static int check_size(const struct model_settings *model, const char **key, struct error *err)
{
    const struct feature_spec *spec = model->spec;
    if (spec->is_monitor) {
        const size_t inputs = spec->feature_count - spec->watched_count;
        *key = "inputs";
        return inputs <= MONITOR_MOST_INPUTS
                   ? 0
                   : error_set(err, ERROR_CONFIG,
                               "it has %zu inputs, counting each category; the limit is %d", inputs,
                               MONITOR_MOST_INPUTS);
    }
    struct train_config whole = model->train;
    struct tanhd_graph *graph = model_kind_build(&whole, spec, key, err);
    tanhd_graph_free(graph);
    return graph ? 0 : -1;
}

int models_add(struct settings *settings, const struct outline_section *section, struct error *err)
{
    struct model_fields fields = {.model.name = section->name, .model.fleet = SETTINGS_FLEET_OFF};
    const enum section_id id = (enum section_id)section_identify(section, err);
    if (section_set_defaults(settings, id, &fields, err) < 0 ||
        section_apply(settings, section, id, &fields, err) < 0)
        return -1;
    if (id == SECTION_MONITOR && monitors_describe(settings, section, &fields, err))
        return -1;
    const char *key = NULL;
    if (check_scopes(section, fields.model.train.equations != NULL, &key, err) < 0)
        return section_blame(section, key, err);
    if (fields.model.train.equations && use_history(settings, &fields, err) < 0)
        return -1;
    if (check_place(settings, section->name, err) < 0 || check_required(&fields, err) < 0)
        return section_blame(section, NULL, err);

    struct model_settings *model = &settings->models[settings->model_count++];
    *model = fields.model;
    if (make_spec(settings, &fields, &model->spec, &key, err) < 0)
        return section_blame(section, key, err);
    if (fit_min_rows(model, outline_find(section, "min_rows") != NULL, err) < 0)
        return section_blame(section, "min_rows", err);
    if (model->fleet == SETTINGS_FLEET_ON && peer_check_kind(model->spec, err)) {
        err->code = ERROR_CONFIG;
        return section_blame(section, "fleet", err);
    }
    if (check_size(model, &key, err))
        return section_blame(section, key, err);
    model->training_keys = format_training_keys(model, &settings->private->pool, err);
    return model->training_keys ? 0 : -1;
}

struct runner settings_runner(const struct settings *settings, const char *kernel_cache)
{
    return (struct runner){
        .device = settings->device,
        .gpu_share = settings->gpu_share,
        .engine = {.threads = settings->threads,
                   .fp32 = settings->precision == SETTINGS_PRECISION_FP32,
                   .kernel_cache = kernel_cache},
    };
}

struct schedule_rules settings_schedule_rules(const struct model_settings *model)
{
    return (struct schedule_rules){
        .min_rows = model->min_rows,
        /* A monitor is given time to show a fault before it learns more, even while it is young. */
        .most_rows =
            model->spec->is_monitor ? 0 : (int64_t)window_rows(&model->window, model->spec->step),
        .retrain_every = model->retrain_every,
        .retrains_on_drift = model->on_drift == SETTINGS_DRIFT_RETRAIN,
    };
}

const struct model_settings *settings_model(const struct settings *settings, const char *name,
                                            struct error *err)
{
    for (size_t i = 0; i < settings->model_count; i++)
        if (name_equal(settings->models[i].name, name))
            return &settings->models[i];

    char list[1200] = "none";
    for (size_t i = 0, length = 0; i < settings->model_count; i++) {
        const bool is_full = length + NAME_SIZE + sizeof ", ..." > sizeof list;
        length += (size_t)snprintf(list + length, sizeof list - length, "%s%s", i ? ", " : "",
                                   is_full ? "..." : settings->models[i].name);
        if (is_full)
            break;
    }
    error_set(err, ERROR_UNKNOWN_MODEL, "no model \"%.*s\"; configured: %s", NAME_MAX_BYTES, name,
              list);
    return NULL;
}

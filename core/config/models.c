/* The [model] sections. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/array.h"
#include "config/sections.h"

/* Some keys go only with equations, and others only without. Sets *key to one that is misplaced. */
static int check_kind(const struct outline_section *section, bool has_equations, const char **key,
                      struct error *err)
{
    static const char *const with[] = {"states", "parameters", "time_unit", "substeps", "history"};
    static const char *const without[] = {"lags", "target_lags", "summary", "calendar"};
    for (size_t i = 0; !has_equations && i < ARRAY_LENGTH(with); i++)
        if (outline_find(section, *key = with[i]))
            return error_set(err, ERROR_CONFIG, "%s needs equations", *key);
    for (size_t i = 0; has_equations && i < ARRAY_LENGTH(without); i++)
        if (outline_find(section, *key = without[i]))
            return error_set(err, ERROR_CONFIG,
                             "%s does not go with equations, which take each channel's mean over "
                             "the last steps (history)",
                             *key);
    return 0;
}

static int use_history(struct settings *settings, struct model_fields *fields, struct error *err)
{
    struct lag_list lags = {
        pool_array(&settings->private->pool, fields->history, sizeof *lags.items, err),
        fields->history};
    for (uint32_t lag = 0; lags.items && lag < lags.count; lag++)
        lags.items[lag] = lag;
    fields->rows.lags = fields->rows.target_lags = lags;
    fields->rows.is_dynamic = fields->model.window.has_series = true;
    return lags.items ? 0 : -1;
}

/* The engine starts a message about equations with the key at fault. */
static const char *key_at_fault(const struct error *err)
{
    static const char *const keys[] = {"states", "inputs", "parameters", "equations", "horizon"};
    for (size_t i = 0; i < ARRAY_LENGTH(keys); i++)
        if (strncmp(err->message, keys[i], strlen(keys[i])) == 0)
            return keys[i];
    return "layers";
}

static int check_required(const struct model_fields *fields, struct error *err)
{
    if (fields->targets.count == 0)
        return error_set(err, ERROR_CONFIG, "it needs a target: the channel to predict");
    if (fields->inputs.count == 0 && fields->rows.target_lags.count == 0 && !fields->rows.calendar)
        return error_set(err, ERROR_CONFIG, "it needs inputs: the channels to predict from");
    if (fields->rows.step == 0)
        return error_set(err, ERROR_CONFIG, "it needs a step, such as 1m: the time between rows");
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

static int make_rows(const struct settings *settings, const struct model_fields *fields,
                     struct feature_spec **made, struct error *err)
{
    struct feature_spec *rows = *made = calloc(1, sizeof *rows);
    if (!rows)
        return error_no_memory(err);
    *rows = (struct feature_spec){.step = fields->rows.step,
                                  .horizon = fields->rows.horizon,
                                  .summaries = fields->rows.summaries,
                                  .calendar = fields->rows.calendar,
                                  .is_dynamic = fields->rows.is_dynamic,
                                  .zone = zone_load(fields->zone, err)};
    if (!rows->zone || copy_lags(&rows->lags, &fields->rows.lags, err) < 0 ||
        copy_lags(&rows->target_lags, &fields->rows.target_lags, err) < 0 ||
        resolve_channels(settings, &fields->inputs, rows->step, &rows->inputs, &rows->input_count,
                         err) < 0 ||
        resolve_channels(settings, &fields->targets, rows->step, &rows->targets,
                         &rows->target_count, err) < 0)
        return -1;
    return feature_spec_check(rows, err);
}

/* A model whose window cannot hold min_rows would wait for ever. */
static int fit_min_rows(struct model_settings *model, bool is_given, struct error *err)
{
    const int64_t step = model->rows->step;
    const size_t most =
        model->window.rows ? model->window.rows : (size_t)((model->window.span + step - 1) / step);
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

int models_add(struct settings *settings, const struct outline_section *section, struct error *err)
{
    struct model_fields fields = {.model.name = section->name};
    if (section_set_defaults(settings, SECTION_MODEL, &fields, err) < 0 ||
        section_apply(settings, section, SECTION_MODEL, &fields, err) < 0)
        return -1;
    const char *key;
    if (check_kind(section, fields.model.train.equations != NULL, &key, err) < 0)
        return section_blame(settings, section, key, err);
    if (fields.model.train.equations && use_history(settings, &fields, err) < 0)
        return -1;
    if (check_place(settings, section->name, err) < 0 || check_required(&fields, err) < 0)
        return section_blame(settings, section, NULL, err);

    struct model_settings *model = &settings->models[settings->model_count++];
    *model = fields.model;
    if (make_rows(settings, &fields, &model->rows, err) < 0)
        return section_blame(settings, section, NULL, err);
    if (fit_min_rows(model, outline_find(section, "min_rows") != NULL, err) < 0)
        return section_blame(settings, section, "min_rows", err);
    if (train_config_check(&model->train, model->rows, err) < 0)
        return section_blame(settings, section, key_at_fault(err), err);
    return 0;
}

struct schedule_rules settings_schedule_rules(const struct model_settings *model)
{
    return (struct schedule_rules){
        .min_rows = model->min_rows,
        .most_rows = model->window.rows ? (int64_t)model->window.rows
                                        : model->window.span / model->rows->step,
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

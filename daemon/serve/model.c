#include "serve/model.h"

#include <stdlib.h>

#include "base/times.h"
#include "loop/clock.h"
#include "protocol/message.h"
#include "serve/waiting.h"

struct model *model_create(const struct model_settings *settings, struct served *served,
                           struct error *err)
{
    struct model *model = calloc(1, sizeof *model);
    if (!model) {
        served_release(served);
        error_no_memory(err);
        return NULL;
    }
    model->settings = settings;
    model->followed = INT64_MIN;
    model->changed = EVALUATOR_NO_CHANGE;
    STAILQ_INIT(&model->waiting);
    if (served)
        model_serve(model, served);
    model->needs = feature_spec_needs(settings->rows, &model->need_count, err);
    if (model->needs)
        return model;
    model_free(model);
    return NULL;
}

void model_free(struct model *model)
{
    if (!model)
        return;
    served_release(model->served);
    eval_snapshot_free(model->snapshot);
    json_decref(model->last_round);
    free(model->needs);
    free(model);
}

struct model *model_find(const struct daemon *daemon, const char *name, struct error *err)
{
    const struct model_settings *settings = settings_model(daemon->settings, name, err);
    return settings ? daemon->models[settings - daemon->settings->models] : NULL;
}

struct model *model_find_trained(const struct daemon *daemon, const char *name, struct error *err)
{
    struct model *model = model_find(daemon, name, err);
    if (!model || model->served)
        return model;
    struct waiting waiting;
    waiting_describe(&waiting, daemon, model);
    error_set(err, ERROR_NOT_TRAINED, "model \"%s\" has no version yet; it is waiting for %s",
              model->settings->name, waiting.text);
    return NULL;
}

void model_keep_report(struct model *model, json_t *report)
{
    json_incref(report);
    json_decref(model->last_round);
    model->last_round = report;
}

json_t *model_training_keys(const struct model_settings *settings)
{
    const struct train_config *config = &settings->train;
    json_t *dynamics =
        config->equations
            ? json_pack("{s:o, s:o, s:o, s:I, s:I}", "equations", message_text(config->equations),
                        "states", message_text(config->states ? config->states : ""), "parameters",
                        message_text(config->parameters ? config->parameters : ""), "time_unit",
                        (json_int_t)config->time_unit, "substeps", (json_int_t)config->substeps)
            : NULL;
    return json_pack("{s:s, s:s, s:I, s:I, s:I, s:f, s:I, s:I, s:I, s:f, s:o*}", "recipe",
                     config->kind == TRAIN_PLAIN ? "plain" : "auto", "layers",
                     config->layers ? config->layers : "", "members", (json_int_t)config->members,
                     "steps", (json_int_t)config->steps, "batch", (json_int_t)config->batch,
                     "learning_rate", config->learning_rate, "seed", (json_int_t)config->seed,
                     "window_rows", (json_int_t)settings->window.rows, "window_span",
                     (json_int_t)settings->window.span, "coverage", config->coverage, "dynamics",
                     dynamics);
}

void model_serve(struct model *model, struct served *served)
{
    if (!model->served)
        model->is_published = false;
    if (!model->served || model->served->stored.version != served->stored.version) {
        eval_snapshot_free(model->snapshot);
        model->snapshot = NULL;
    }
    served_release(model->served);
    model->served = served;
    json_t *keys = model_training_keys(model->settings);
    model->outdated = !feature_spec_equal(served->rows, model->settings->rows) ||
                      !json_equal(keys, json_object_get(served->round, "keys"));
    json_decref(keys);
}

/* What the store holds of one channel, under all of its names. */
struct stock {
    int64_t count, revision, first, last;
};

static void add_to_stock(struct stock *stock, const struct channel *channel)
{
    if (!channel)
        return;
    if (stock->count == 0 || channel->first < stock->first)
        stock->first = channel->first;
    if (stock->count == 0 || channel->newest.time > stock->last)
        stock->last = channel->newest.time;
    stock->count += channel->count;
    stock->revision += channel->revision;
}

static struct stock stock_of(const struct channel_spec *channel, const struct catalog *catalog)
{
    struct stock stock = {0};
    add_to_stock(&stock, catalog_find(catalog, channel->name));
    for (size_t i = 0; i < channel->from.count; i++)
        add_to_stock(&stock, catalog_find(catalog, channel->from.items[i]));
    return stock;
}

bool model_needs(const struct model *model, const char *channel)
{
    for (size_t i = 0; i < model->need_count; i++) {
        if (name_equal(model->needs[i].name, channel))
            return true;
    }
    return false;
}

const struct channel_spec *model_absent_channel(const struct model *model,
                                                const struct catalog *catalog)
{
    for (size_t i = 0; i < model->need_count; i++) {
        if (stock_of(model->needs[i].channel, catalog).count == 0)
            return model->needs[i].channel;
    }
    return NULL;
}

/* The number of the step that holds `time`. Step n ends at n * step. */
static int64_t step_number(int64_t time, int64_t step)
{
    return time / step + (time % step > 0);
}

static void survey_target(struct schedule_data *data, const struct channel_spec *target,
                          const struct stock *stock, int64_t step, int64_t now)
{
    const uint64_t spanned =
        (uint64_t)step_number(stock->last, step) - (uint64_t)step_number(stock->first, step) + 1;
    const int64_t labels = spanned < (uint64_t)stock->count ? (int64_t)spanned : stock->count;
    if (labels < data->labels)
        data->labels = labels;
    data->label_revision += stock->revision;

    const int64_t counts_from = time_add(stock->last, channel_spec_delay(target, step));
    const int64_t closes = time_step_end(counts_from, step);
    if (stock->count == 0 || closes <= now)
        return;
    const int64_t closes_at = time_add(clock_monotonic(), time_add(closes, -now));
    data->open = true;
    if (closes_at > data->closes_at)
        data->closes_at = closes_at;
}

struct schedule_data model_survey(const struct model *model, const struct catalog *catalog)
{
    const struct feature_spec *rows = model->settings->rows;
    struct schedule_data data = {.labels = INT64_MAX};
    for (size_t i = 0; i < rows->target_count; i++) {
        const struct stock stock = stock_of(&rows->targets[i], catalog);
        survey_target(&data, &rows->targets[i], &stock, rows->step, clock_rows_until());
    }
    data.revision = data.label_revision;
    data.drifting =
        model->served && eval_snapshot_is_drifting(model->snapshot, model->served->bundle);
    for (size_t i = 0; i < rows->input_count; i++) {
        const struct stock stock = stock_of(&rows->inputs[i], catalog);
        data.revision += stock.revision;
        if (stock.count == 0)
            data.labels = 0;
    }
    return data;
}

struct schedule_plan model_plan(const struct model *model, const struct schedule_data *data)
{
    const struct schedule_rules rules = settings_schedule_rules(model->settings);
    return schedule_plan(&model->schedule, &rules, data, clock_monotonic());
}

char *model_round_record(json_t *report, json_t *keys, const struct schedule_data *data)
{
    json_t *record =
        json_pack("{s:O, s:o, s:I, s:I, s:I, s:I, s:I}", "report", report, "keys", keys, "ended",
                  (json_int_t)clock_wall(), "labels", (json_int_t)data->labels, "label_revision",
                  (json_int_t)data->label_revision, "revision", (json_int_t)data->revision,
                  "closes", (json_int_t)(data->open ? clock_to_wall(data->closes_at) : 0));
    char *text = record ? json_dumps(record, JSON_COMPACT) : NULL;
    json_decref(record);
    return text;
}

static int64_t integer_of(const json_t *object, const char *key)
{
    return json_integer_value(json_object_get(object, key));
}

void model_resume(struct model *model)
{
    if (!model->served)
        return;
    const json_t *record = model->served->round;
    model_keep_report(model, json_object_get(record, "report"));
    model->schedule = (struct schedule){0};
    if (model->outdated)
        return;

    const int64_t now = clock_monotonic();
    const int64_t wall = clock_wall();
    const int64_t every = model->settings->retrain_every;
    /* If the clock has gone back there is no telling how old the model is, so it counts as due. */
    const int64_t age = time_add(wall, -integer_of(record, "ended"));
    const int64_t closes = integer_of(record, "closes");
    const struct schedule_data bundle = {
        .labels = integer_of(record, "labels"),
        .label_revision = integer_of(record, "label_revision"),
        .revision = integer_of(record, "revision"),
        .open = closes != 0,
        .closes_at = time_add(now, time_add(closes, -wall)),
    };
    schedule_started(&model->schedule, &bundle);
    schedule_trained(&model->schedule, integer_of(model->last_round, "rows"),
                     now - (age < 0 || age > every ? every : age));
}

#include "serve/prediction.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/times.h"
#include "learn/score.h"
#include "loop/clock.h"
#include "protocol/limits.h"
#include "protocol/message.h"

struct prediction *prediction_create(const struct model *model, int64_t time, struct error *err)
{
    struct prediction *prediction =
        calloc(1, sizeof *prediction + model->served->rows->target_count * sizeof(struct advice));
    if (!prediction) {
        error_no_memory(err);
        return NULL;
    }
    snprintf(prediction->name, sizeof prediction->name, "%s", model->settings->name);
    prediction->served = served_retain(model->served);
    prediction->outdated = model->outdated;
    prediction->time = time;
    prediction->after = INT64_MIN;
    outlook_advise(model->outlook, model->served->learned, time, prediction->advice);
    return prediction;
}

void prediction_free(void *prediction)
{
    struct prediction *self = prediction;
    served_release(self->served);
    free(self->overrides);
    free(self);
}

static json_t *describe_class(const struct row_recipe *rows, const double *outputs)
{
    json_t *probabilities = json_object();
    const size_t best = score_likeliest(outputs, row_recipe_labels(rows));
    for (size_t i = 0; i < row_recipe_labels(rows); i++)
        json_object_set_new(probabilities, row_recipe_label_name(rows, i), json_real(outputs[i]));
    return json_pack("{s:{s:s, s:o}}", rows->targets[0].name, "value",
                     row_recipe_label_name(rows, best), "probabilities", probabilities);
}

static json_t *describe_values(const struct served *served, const double *outputs,
                               const struct advice *advice)
{
    json_t *values = json_object();
    for (size_t i = 0; i < row_recipe_labels(served->rows); i++) {
        const struct advice own =
            advice ? advice[i] : (struct advice){.width = served->learned->card->targets[i].width};
        const double value = outputs[i] + own.correction;
        json_object_set_new(values, row_recipe_label_name(served->rows, i),
                            json_pack("{s:f, s:f, s:f, s:f}", "value", value, "low",
                                      value - own.width, "high", value + own.width, "correction",
                                      own.correction));
    }
    return values;
}

/* The reply's "outputs" for one row of features. Without advice, from the model file alone. */
static json_t *evaluate(const struct served *served, const struct workspace *workspace,
                        const double *features, const struct advice *advice, struct error *err)
{
    tanhd_predict(workspace->predictor, features, workspace->outputs);
    for (size_t i = 0; i < row_recipe_labels(served->rows); i++) {
        if (!isfinite(workspace->outputs[i])) {
            error_set(err, ERROR_BAD_REQUEST, "the inputs are too large to give a finite result");
            return NULL;
        }
    }
    json_t *outputs = row_recipe_classifies(served->rows)
                          ? describe_class(served->rows, workspace->outputs)
                          : describe_values(served, workspace->outputs, advice);
    if (!outputs)
        error_no_memory(err);
    return outputs;
}

static json_t *list_out_of_range(const struct served *served, const double *features)
{
    const struct tanhd_model_parts *parts = tanhd_model_parts(served->learned->model);
    json_t *names = json_array();
    for (size_t i = 0; i < tanhd_graph_inputs(parts->graph); i++) {
        if (features[i] < parts->input_low[i] || features[i] > parts->input_high[i])
            json_array_append_new(names, json_string(served->feature_names[i]));
    }
    return names;
}

/* Takes over `fields`, and puts the model's name and version in front of them. */
static json_t *make_answer(const struct prediction *prediction, json_t *fields, struct error *err)
{
    json_t *answer = json_pack("{s:s, s:I}", "model", prediction->name, "version",
                               (json_int_t)prediction->served->stored.version);
    const bool failed =
        json_object_update(answer, fields) != 0 ||
        (prediction->outdated && json_object_set_new(answer, "outdated", json_true()) != 0);
    json_decref(fields);
    if (!failed)
        return answer;
    json_decref(answer);
    error_no_memory(err);
    return NULL;
}

struct known_samples {
    const struct sample_source *all;
    int64_t after;
};

static int scan_known(void *context, const char *channel, int64_t after, int64_t until,
                      sample_visitor visit, void *visit_context, struct error *err)
{
    const struct known_samples *known = context;
    return known->all->scan(known->all->context, channel,
                            after > known->after ? after : known->after, until, visit,
                            visit_context, err);
}

static json_t *predict(const struct prediction *prediction, const struct workspace *workspace,
                       const struct sample_source *source, struct error *err)
{
    const struct served *served = prediction->served;
    struct known_samples known = {source, prediction->after};
    const double *features =
        live_row_build(workspace->row, &(struct sample_source){scan_known, &known},
                       prediction->time, prediction->overrides, prediction->override_count, err);
    if (!features && err->code == ERROR_MISSING_INPUT && prediction->after != INT64_MIN)
        error_prefix(err, "the clock had gone back, so samples from before that do not count");
    json_t *outputs =
        features ? evaluate(served, workspace, features, prediction->advice, err) : NULL;
    if (!outputs)
        return NULL;
    const int64_t target_time = time_add(prediction->time, served->rows->horizon);
    return make_answer(prediction,
                       json_pack("{s:o, s:o, s:o, s:o}", "time", message_time(prediction->time),
                                 "target_time", message_time(target_time), "outputs", outputs,
                                 "out_of_range", list_out_of_range(served, features)),
                       err);
}

static bool is_overridden(const struct prediction *prediction, const struct row_channel *channel)
{
    for (size_t i = 0; i < prediction->override_count; i++) {
        if (name_equal(prediction->overrides[i].channel, channel->name))
            return true;
    }
    return false;
}

/* Of a sender that is days ahead, the samples that are dated now are days old. */
static int check_senders(const struct prediction *prediction, const struct catalog *catalog,
                         struct error *err)
{
    const struct served *served = prediction->served;
    for (const struct row_need *need = served->needs; need < served->needs + served->need_count;
         need++) {
        const struct channel *channel = need->reach > 0 ? catalog_find(catalog, need->name) : NULL;
        if (channel && channel->is_ahead && !is_overridden(prediction, need->channel))
            return error_set(err, ERROR_MISSING_INPUT,
                             "the age of %s is unknown: the clock is in doubt, and its last "
                             "sample is dated far ahead of it; set the clock",
                             channel->name);
    }
    return 0;
}

json_t *prediction_from_memory(struct prediction *prediction, struct daemon *daemon, bool is_live,
                               struct error *err)
{
    const struct timeline now = clock_timeline();
    if (is_live && !timeline_is_trusted(&now) && check_senders(prediction, &daemon->catalog, err))
        return NULL;
    if (is_live && now.ages_known_from > time_add(now.time, -prediction->served->reach))
        prediction->after = now.ages_known_from - 1;
    const bool is_in_reach = prediction->time <= time_add(now.time, LIMIT_AHEAD_MINUTES * MINUTE);
    const struct sample_source source =
        recent_source(is_in_reach ? recall_recent(daemon, &now) : NULL);
    return predict(prediction, &prediction->served->workspace, &source, err);
}

json_t *prediction_from_store(const struct prediction *prediction, const char *state,
                              struct error *err)
{
    struct store_reader *reader = store_reader_open(state, err);
    if (!reader)
        return NULL;
    const struct sample_source source = store_reader_source(reader);
    struct workspace workspace;
    json_t *answer = NULL;
    if (workspace_init(&workspace, prediction->served, err) == 0)
        answer = predict(prediction, &workspace, &source, err);
    workspace_free(&workspace);
    store_reader_close(reader);
    return answer;
}

static int read_features(const json_t *row, double *features, size_t count, struct error *err)
{
    bool valid = json_array_size(row) == count;
    for (size_t i = 0; valid && i < count; i++) {
        valid = json_is_number(json_array_get(row, i));
        features[i] = json_number_value(json_array_get(row, i));
    }
    if (valid)
        return 0;
    return error_set(err, ERROR_BAD_REQUEST,
                     "expected a list of %zu numbers, in the order that \"tanhctl rows\" prints",
                     count);
}

static int evaluate_rows(const struct served *served, const struct workspace *workspace,
                         const json_t *rows, json_t *results, struct error *err)
{
    const size_t count = row_recipe_features(served->rows);
    double *features = calloc(count, sizeof *features);
    if (!features)
        return error_no_memory(err);
    int result = 0;
    for (size_t i = 0; result == 0 && i < json_array_size(rows); i++) {
        json_t *outputs = read_features(json_array_get(rows, i), features, count, err)
                              ? NULL
                              : evaluate(served, workspace, features, NULL, err);
        if (!outputs)
            result = error_prefix(err, "rows[%zu]", i);
        else if (json_array_append_new(results, outputs) != 0)
            result = error_no_memory(err);
    }
    free(features);
    return result;
}

json_t *prediction_from_rows(const struct prediction *prediction, const json_t *rows,
                             struct error *err)
{
    json_t *results = json_array();
    json_t *answer = NULL;
    struct workspace workspace;
    if (workspace_init(&workspace, prediction->served, err) == 0 &&
        evaluate_rows(prediction->served, &workspace, rows, results, err) == 0)
        answer = make_answer(prediction, json_pack("{s:O}", "rows", results), err);
    workspace_free(&workspace);
    json_decref(results);
    return answer;
}

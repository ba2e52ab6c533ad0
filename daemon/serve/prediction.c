#include "serve/prediction.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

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
    memcpy(prediction->name, model->settings->name, strnlen(model->settings->name, NAME_SIZE - 1));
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
    trajectory_free(self->trajectory);
    free(self);
}

static void write_class(struct draft *draft, const struct row_recipe *rows, const double *outputs)
{
    const size_t best = score_likeliest(outputs, row_recipe_labels(rows));
    draft_text(draft, "{", rows->targets[0].name);
    draft_text(draft, ":{\"value\":", row_recipe_label_name(rows, best));
    for (size_t i = 0; i < row_recipe_labels(rows); i++) {
        draft_text(draft, i ? "," : ",\"probabilities\":{", row_recipe_label_name(rows, i));
        draft_number(draft, ":", outputs[i]);
    }
    draft_add(draft, "}}}");
}

/* Returns false if a number is not finite. */
static bool write_values(struct draft *draft, const struct served *served, const double *outputs,
                         const struct advice *advice)
{
    for (size_t i = 0; i < row_recipe_labels(served->rows); i++) {
        const struct advice own =
            advice ? advice[i] : (struct advice){.width = served->learned->card->targets[i].width};
        const double value = outputs[i] + own.correction;
        if (!isfinite(fabs(value) + own.width))
            return false;
        draft_text(draft, i ? "}," : "{", row_recipe_label_name(served->rows, i));
        draft_number(draft, ":{\"value\":", value);
        draft_number(draft, ",\"low\":", value - own.width);
        draft_number(draft, ",\"high\":", value + own.width);
        draft_number(draft, ",\"correction\":", own.correction);
    }
    draft_add(draft, "}}");
    return true;
}

/* The reply's "outputs", from the workspace's. Without advice, from the model file alone. */
static int write_outputs(struct draft *draft, const struct served *served,
                         const struct workspace *workspace, const struct advice *advice,
                         struct error *err)
{
    bool is_finite = true;
    for (size_t i = 0; i < row_recipe_labels(served->rows); i++)
        is_finite &= isfinite(workspace->outputs[i]) != 0;
    if (is_finite && row_recipe_classifies(served->rows))
        write_class(draft, served->rows, workspace->outputs);
    else if (!is_finite || !write_values(draft, served, workspace->outputs, advice))
        return error_set(err, ERROR_BAD_REQUEST,
                         served->rows->is_dynamic
                             ? "the equations give no finite result from these values"
                             : "the inputs are too large to give a finite result");
    return 0;
}

static void write_out_of_range(struct draft *draft, const struct served *served,
                               const double *features, const struct trajectory *trajectory)
{
    const struct tanhd_model_parts *parts = tanhd_model_parts(served->learned->model);
    const size_t count = tanhd_graph_inputs(parts->graph);
    const char *separator = "";
    draft_add(draft, ",\"out_of_range\":[");
    for (size_t i = 0; i < count; i++) {
        if (features[i] < parts->input_low[i] || features[i] > parts->input_high[i] ||
            (trajectory && trajectory_leaves_range(trajectory, served, i))) {
            draft_text(draft, separator, served->feature_names[i]);
            separator = ",";
        }
    }
    draft_add(draft, "]");
}

static void write_heading(struct draft *draft, const struct prediction *prediction)
{
    draft->size = 0;
    draft_text(draft, "{\"model\":", prediction->name);
    draft_integer(draft, ",\"version\":", prediction->served->stored.version);
}

static int write_ending(struct draft *draft, const struct prediction *prediction, struct error *err)
{
    draft_add(draft, prediction->outdated ? ",\"outdated\":true}" : "}");
    return draft->failed ? error_no_memory(err) : 0;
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

static const double *find_features(const struct prediction *prediction,
                                   const struct workspace *workspace,
                                   const struct sample_source *source, struct error *err)
{
    struct known_samples known = {source, prediction->after};
    const double *features =
        live_row_build(workspace->row, &(struct sample_source){scan_known, &known},
                       prediction->time, prediction->overrides, prediction->override_count, err);
    if (!features && err->code == ERROR_MISSING_INPUT && prediction->after != INT64_MIN)
        error_prefix(err, "the clock had gone back, so samples from before that do not count");
    return features;
}

static bool has_plan(const struct prediction *prediction)
{
    return prediction->trajectory && prediction->trajectory->has_plan;
}

/* `features` is NULL after a failure. The running correction is that of forecasts with the inputs
 * held, so a plan gets none. */
static int predict(struct draft *draft, const struct prediction *prediction,
                   const struct workspace *workspace, const double *features, struct error *err)
{
    const struct served *served = prediction->served;
    const struct trajectory *trajectory = prediction->trajectory;
    if (!features || (trajectory && trajectory_run(trajectory, served, workspace, features, err)))
        return -1;
    if (!trajectory)
        tanhd_predict(workspace->predictor, features, workspace->outputs);
    char time[TIME_TEXT_SIZE];
    write_heading(draft, prediction);
    draft_text(draft, ",\"time\":", time_format(prediction->time, time));
    if (served->rows->horizon > 0)
        time_format(time_add(prediction->time, served->rows->horizon), time);
    draft_text(draft, ",\"target_time\":", time);
    draft_add(draft, ",\"outputs\":");
    if (write_outputs(draft, served, workspace, has_plan(prediction) ? NULL : prediction->advice,
                      err))
        return -1;
    if (trajectory)
        trajectory_write(trajectory, served, draft);
    write_out_of_range(draft, served, features, trajectory);
    return write_ending(draft, prediction, err);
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
                         const struct timeline *now, struct error *err)
{
    const struct served *served = prediction->served;
    for (const struct row_need *need = served->needs; need < served->needs + served->need_count;
         need++) {
        const struct channel *channel = need->reach > 0 ? catalog_find(catalog, need->name) : NULL;
        if (channel && channel->is_ahead && !is_overridden(prediction, need->channel) &&
            (!timeline_is_trusted(now) || channel->newest.time <= now->time))
            return error_set(err, ERROR_MISSING_INPUT,
                             "the age of %s is unknown: its last sample was dated far ahead of "
                             "the clock; check that and the sender's",
                             channel->name);
    }
    return 0;
}

int prediction_write_from_memory(struct draft *draft, struct prediction *prediction,
                                 struct daemon *daemon, bool is_live, struct error *err)
{
    const struct timeline now = clock_timeline();
    struct recent *recent = recall_recent(daemon, &now);
    if (is_live && check_senders(prediction, &daemon->catalog, &now, err))
        return -1;
    if (is_live && now.ages_known_from > time_add(now.time, -prediction->served->reach))
        prediction->after = now.ages_known_from - 1;
    const bool is_in_reach = prediction->time <= time_add(now.time, LIMIT_AHEAD_MINUTES * MINUTE);
    const struct sample_source source = recent_source(is_in_reach ? recent : NULL);
    const struct served *served = prediction->served;
    const double *features = find_features(prediction, &served->workspace, &source, err);
    if (!features || !has_plan(prediction))
        return predict(draft, prediction, &served->workspace, features, err);
    memcpy(prediction->trajectory->features, features,
           row_recipe_features(served->rows) * sizeof *features);
    prediction->trajectory->has_features = true;
    return error_set(err, ERROR_STORAGE, "a plan is followed off the loop");
}

static const double *read_features_from_store(const struct prediction *prediction,
                                              const struct workspace *workspace, const char *state,
                                              struct error *err)
{
    struct store_reader *reader = store_reader_open(state, err);
    if (!reader)
        return NULL;
    const struct sample_source source = store_reader_source(reader);
    const double *features = find_features(prediction, workspace, &source, err);
    store_reader_close(reader);
    return features;
}

int prediction_write_from_store(struct draft *draft, const struct prediction *prediction,
                                const char *state, struct error *err)
{
    const struct trajectory *trajectory = prediction->trajectory;
    struct workspace workspace;
    int result = workspace_init(&workspace, prediction->served, err);
    if (result == 0)
        result = predict(draft, prediction, &workspace,
                         trajectory && trajectory->has_features
                             ? trajectory->features
                             : read_features_from_store(prediction, &workspace, state, err),
                         err);
    workspace_free(&workspace);
    return result;
}

/* Frees the draft. */
static json_t *read_back(struct draft *draft, int result, struct error *err)
{
    json_t *answer = result == 0 ? message_parse(draft->text, draft->size, err) : NULL;
    free(draft->text);
    return answer;
}

json_t *prediction_from_memory(struct prediction *prediction, struct daemon *daemon, bool is_live,
                               struct error *err)
{
    struct draft draft = {0};
    return read_back(&draft, prediction_write_from_memory(&draft, prediction, daemon, is_live, err),
                     err);
}

json_t *prediction_from_store(const struct prediction *prediction, const char *state,
                              struct error *err)
{
    struct draft draft = {0};
    return read_back(&draft, prediction_write_from_store(&draft, prediction, state, err), err);
}

static int read_features(const json_t *row, const struct row_recipe *rows, double *features,
                         struct error *err)
{
    const size_t count = row_recipe_features(rows);
    bool valid = json_array_size(row) == count;
    for (size_t i = 0; valid && i < count; i++) {
        const json_t *value = json_array_get(row, i);
        valid = json_is_number(value) || (rows->is_dynamic && json_is_null(value));
        features[i] = json_is_number(value) ? json_number_value(value) : NAN;
    }
    if (valid)
        return 0;
    return error_set(err, ERROR_BAD_REQUEST,
                     "expected a list of %zu numbers, in the order that \"tanhctl rows\" prints",
                     count);
}

static int write_rows(struct draft *draft, const struct served *served,
                      const struct workspace *workspace, const json_t *rows, struct error *err)
{
    const size_t count = row_recipe_features(served->rows);
    double *features = calloc(count, sizeof *features);
    if (!features)
        return error_no_memory(err);
    int result = 0;
    draft_add(draft, ",\"rows\":[");
    for (size_t i = 0; result == 0 && i < json_array_size(rows); i++) {
        draft_add(draft, i ? "," : "");
        result = read_features(json_array_get(rows, i), served->rows, features, err);
        if (result == 0)
            tanhd_predict(workspace->predictor, features, workspace->outputs);
        if (result || write_outputs(draft, served, workspace, NULL, err))
            result = error_prefix(err, "rows[%zu]", i);
    }
    draft_add(draft, "]");
    free(features);
    return result;
}

int prediction_write_from_rows(struct draft *draft, const struct prediction *prediction,
                               const json_t *rows, struct error *err)
{
    struct workspace workspace;
    write_heading(draft, prediction);
    const bool failed = workspace_init(&workspace, prediction->served, err) ||
                        write_rows(draft, prediction->served, &workspace, rows, err);
    workspace_free(&workspace);
    return failed ? -1 : write_ending(draft, prediction, err);
}

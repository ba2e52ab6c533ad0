/* The `predict` operation. It answers on the loop when it can do so at once. */
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

#include "loop/clock.h"
#include "models/known_inputs.h"
#include "ops/operations.h"
#include "protocol/limits.h"
#include "publish/messages.h"

/* Writing so many values or features takes about a turn of the loop. */
#define MOST_VALUES_ON_LOOP 256

static void free_prediction(void *prediction)
{
    prediction_free(prediction);
}

static void note_latency(const struct request *request)
{
    const struct services *services = request->context;
    latency_add(services->predict_latency, clock_wall() - request->arrived_at);
}

static int read_features(const json_t *row, struct prediction *prediction, struct error *err)
{
    const struct feature_spec *spec = prediction->version->spec;
    bool valid = json_array_size(row) == spec->feature_count;
    for (size_t i = 0; valid && i < spec->feature_count; i++) {
        const json_t *value = json_array_get(row, i);
        valid = json_is_number(value) || (spec->is_dynamic && json_is_null(value));
        prediction->features[i] = json_is_number(value) ? json_number_value(value) : NAN;
    }
    if (valid)
        return 0;
    return error_set(err, ERROR_BAD_REQUEST, "expected a list of %zu numbers, in the order %s",
                     spec->feature_count,
                     spec->is_auto ? "of the \"features\" in \"status\""
                                   : "that \"tanhctl rows\" prints");
}

static int answer_rows(struct request *request, const struct workspace *workspace,
                       struct error *err)
{
    struct prediction *prediction = request->data;
    const json_t *rows = json_object_get(request->fields, "rows");
    const bool has_curve = prediction->version->spec->horizon_count > 1;
    struct json_writer curves = {0};
    if (has_curve)
        json_writer_open(&curves, NULL, '[');
    message_add_heading(&request->reply, prediction->name, prediction->version);
    json_writer_open(&request->reply, "rows", '[');
    for (size_t i = 0; i < json_array_size(rows); i++) {
        if (read_features(json_array_get(rows, i), prediction, err) ||
            prediction_run_row(prediction, workspace->predictor, err)) {
            free(curves.text);
            return error_prefix(err, "rows[%zu]", i);
        }
        message_add_outputs(&request->reply, NULL, prediction);
        if (has_curve)
            message_add_curve(&curves, NULL, prediction, false);
    }
    json_writer_close(&request->reply, "]");
    if (has_curve) {
        json_writer_close(&curves, "]");
        json_writer_splice(&request->reply, "curve", &curves);
    }
    json_writer_open(&request->reply, "out_of_range", '[');
    for (size_t i = 0; i < json_array_size(rows); i++) {
        read_features(json_array_get(rows, i), prediction, err);
        message_add_out_of_range(&request->reply, NULL, prediction);
    }
    json_writer_close(&request->reply, "]");
    if (prediction->outdated)
        json_writer_flag(&request->reply, "outdated", true);
    note_latency(request);
    return 0;
}

static int answer_rows_off_loop(struct request *request, struct error *err)
{
    const struct prediction *prediction = request->data;
    struct workspace workspace;
    if (workspace_init(&workspace, prediction->version, err))
        return -1;
    const int result = answer_rows(request, &workspace, err);
    workspace_free(&workspace);
    return result;
}

static int predict_rows(struct request *request, struct model_version *version, size_t count,
                        struct error *err)
{
    if (json_object_get(request->fields, "at") || json_object_get(request->fields, "inputs"))
        return error_set(err, ERROR_BAD_REQUEST,
                         "\"rows\" goes with neither \"at\" nor \"inputs\"");
    if (request_flag(request, "features"))
        return error_set(err, ERROR_BAD_REQUEST, "\"features\" does not go with \"rows\"");
    if (version->spec->is_auto && !json_object_get(request->fields, "version"))
        return error_set(err, ERROR_BAD_REQUEST,
                         "with features = auto, \"rows\" needs the \"version\" whose features they "
                         "are; \"status\" gives both, and version %" PRId64 " serves now",
                         model_version_number(version));
    if (count * version->spec->output_count > LIMIT_PREDICTED_VALUES)
        return error_set(err, ERROR_TOO_LARGE,
                         "one request may predict at most %d values; split its rows up",
                         LIMIT_PREDICTED_VALUES);
    if (count > output_type(version->spec)->rows_on_loop ||
        count * version->spec->value_count > MOST_VALUES_ON_LOOP) {
        request_offload(request, answer_rows_off_loop);
        return 0;
    }
    const struct workspace *workspace = model_version_workspace(version, err);
    if (!workspace || answer_rows(request, workspace, err))
        return -1;
    request_succeed(request);
    return 0;
}

static int read_overrides(struct prediction *prediction, json_t *inputs, struct error *err)
{
    if (json_object_size(inputs) == 0)
        return 0;
    prediction->overrides = calloc(json_object_size(inputs), sizeof *prediction->overrides);
    if (!prediction->overrides)
        return error_no_memory(err);
    for (void *at = json_object_iter(inputs); at; at = json_object_iter_next(inputs, at)) {
        struct row_override *override = &prediction->overrides[prediction->override_count++];
        override->channel = json_object_iter_key(at);
        if (name_check(override->channel, err))
            return error_prefix(err, "\"inputs\"");
        if (schema_read_value(json_object_iter_value(at), &override->value, err))
            return error_prefix(err, "the input \"%s\"", override->channel);
    }
    return 0;
}

static int read_planned_input(struct trajectory *trajectory, const char *name, const json_t *values,
                              struct error *err)
{
    const int input = trajectory_find_input(trajectory, name, err);
    if (input < 0)
        return -1;
    if (json_array_size(values) == 0)
        return error_set(err, ERROR_BAD_REQUEST, "%s needs a list of numbers, one for each step",
                         name);
    for (size_t step = 0; step < json_array_size(values); step++) {
        const json_t *value = json_array_get(values, step);
        if (!json_is_number(value))
            return error_set(err, ERROR_BAD_REQUEST, "%s[%zu] is not a number", name, step);
        if (!trajectory_plan(trajectory, (size_t)input, step, json_number_value(value)))
            return error_set(err, ERROR_BAD_REQUEST,
                             "%s[%zu] is no reading by its rules for missing, min and max", name,
                             step);
    }
    return 0;
}

/* `plan` may be NULL. */
static int read_plan(struct prediction *prediction, json_t *plan, struct error *err)
{
    size_t steps = 0;
    const char *name;
    json_t *values;
    json_object_foreach (plan, name, values)
        steps = json_array_size(values) > steps ? json_array_size(values) : steps;
    prediction->trajectory = trajectory_create(prediction->version, steps, err);
    if (!prediction->trajectory)
        return -1;
    json_object_foreach (plan, name, values)
        if (read_planned_input(prediction->trajectory, name, values, err))
            return error_prefix(err, "\"plan\"");
    for (size_t i = 0; i < prediction->override_count; i++)
        trajectory_hold(prediction->trajectory, &prediction->overrides[i]);
    return 0;
}

static int write_reply(struct request *request, struct error *err)
{
    (void)err;
    message_add_prediction(&request->reply, request->data);
    if (request_flag(request, "features"))
        message_add_features(&request->reply, request->data);
    note_latency(request);
    return 0;
}

static int finish_off_loop(struct request *request, struct error *err)
{
    const struct services *services = request->context;
    if (prediction_finish(request->data, services->samples->folder, err))
        return -1;
    return write_reply(request, err);
}

static bool has_long_reply(const struct request *request, const struct feature_spec *spec)
{
    const size_t features = request_flag(request, "features") ? spec->feature_count : 0;
    return spec->value_count + features > MOST_VALUES_ON_LOOP;
}

static int check_version(const struct request *request, const struct model *model,
                         struct error *err)
{
    const json_t *wanted = json_object_get(request->fields, "version");
    const int64_t serving = model_version_number(model->serving);
    if (!wanted || json_integer_value(wanted) == serving)
        return 0;
    return error_set(err, ERROR_BAD_REQUEST,
                     "version %lld of model \"%s\" does not serve; version %" PRId64 " does%s",
                     json_integer_value(wanted), model->settings->name, serving,
                     model->settings->spec->is_auto ? ", and \"status\" gives its \"features\""
                                                    : "");
}

/* An input that is missing may be one that nobody is allowed to write. */
static int explain_failure(const struct feature_spec *spec, const struct settings *settings,
                           struct error *err)
{
    char shortfall[KNOWN_SHORTFALL_SIZE];
    if (err->code == ERROR_MISSING_INPUT &&
        known_inputs_describe_shortfall(spec, settings, shortfall))
        text_append(err->message, sizeof err->message, "; the model %s", shortfall);
    return -1;
}

static int start(struct request *request, struct error *err)
{
    const struct services *services = request->context;
    const struct model *model = request_model(request, err);
    const json_t *rows = json_object_get(request->fields, "rows");
    /* Peers answer in its place, but not for rows, which are one model's features. */
    if (model && (rows || !model->fleet || !model_predictor(model)))
        model = request_trained_model(request, err);
    const bool is_live = !json_object_get(request->fields, "at");
    const struct timeline now = clock_timeline();
    int64_t time = now.time;
    if (!model || check_version(request, model, err) ||
        (!is_live && schema_read_time(request->fields, "at", &time, err)))
        return -1;
    if (model_is_monitor(model))
        return predict_monitor(request, model, is_live, time, err);
    struct prediction *prediction = request->data = prediction_create(model, time, err);
    request->release = free_prediction;
    if (!prediction)
        return -1;

    const struct feature_spec *spec = prediction->version->spec;
    const bool has_trajectory = output_type(spec)->has_trajectory;
    json_t *plan = json_object_get(request->fields, "plan");
    if (plan && (!has_trajectory || rows))
        return error_set(err, ERROR_BAD_REQUEST,
                         "\"plan\" needs a model with equations, and does not go with \"rows\"");
    if (rows)
        return predict_rows(request, model->serving, json_array_size(rows), err);
    if (read_overrides(prediction, json_object_get(request->fields, "inputs"), err) ||
        (has_trajectory && read_plan(prediction, plan, err)))
        return -1;

    const enum prediction_state state =
        prediction_try(prediction, services->samples, &now, is_live, err);
    if (state == PREDICTION_FAILED)
        return explain_failure(spec, services->samples->settings, err);
    if (state == PREDICTION_DEFERRED || has_long_reply(request, spec)) {
        request_offload(request, state == PREDICTION_DEFERRED ? finish_off_loop : write_reply);
        return 0;
    }
    write_reply(request, err);
    request_succeed(request);
    return 0;
}

const struct operation predict_operation = {
    .name = "predict",
    .fields =
        (const struct field[]){
            {"model", FIELD_TEXT, true},
            {"at", FIELD_TIME, false},
            {"inputs", FIELD_OBJECT, false},
            {"rows", FIELD_LIST, false},
            {"plan", FIELD_OBJECT, false},
            {"version", FIELD_INTEGER, false},
            {"features", FIELD_FLAG, false},
            {0},
        },
    .start = start,
};

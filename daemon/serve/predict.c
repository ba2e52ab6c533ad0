/* The `predict` operation. It answers on the loop when it can do so at once. */
#include <stdlib.h>

#include "loop/clock.h"
#include "protocol/limits.h"
#include "serve/call.h"
#include "serve/prediction.h"

#define MOST_ROWS_ON_LOOP 8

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
        if (fields_read_value(json_object_iter_value(at), &override->value, err))
            return error_prefix(err, "the input \"%s\"", override->channel);
    }
    return 0;
}

/* The reply's fields, if writing the call's draft has succeeded. */
static json_t *drafted(const struct call *call, int result)
{
    if (result)
        return NULL;
    latency_add(&call->daemon->predict_latency, clock_wall() - call->arrived_at);
    return CALL_DRAFTED;
}

static json_t *answer_from_store(struct call *call, struct error *err)
{
    return drafted(
        call, prediction_write_from_store(&call->writer, call->data, call->daemon->state, err));
}

static json_t *answer_from_rows(struct call *call, struct error *err)
{
    const json_t *rows = json_object_get(call->request, "rows");
    return drafted(call, prediction_write_from_rows(&call->writer, call->data, rows, err));
}

static int reply_now(struct call *call, json_t *answer)
{
    if (!answer)
        return -1;
    call_reply(call, answer);
    return 0;
}

static int predict_rows(struct call *call, const struct prediction *prediction, struct error *err)
{
    if (json_object_get(call->request, "at") || json_object_get(call->request, "inputs"))
        return error_set(err, ERROR_BAD_REQUEST,
                         "\"rows\" goes with neither \"at\" nor \"inputs\"");
    const size_t count = json_array_size(json_object_get(call->request, "rows"));
    if (count * feature_spec_labels(prediction->served->rows) > LIMIT_PREDICTED_VALUES)
        return error_set(err, ERROR_TOO_LARGE,
                         "one request may predict at most %d values; split its rows up",
                         LIMIT_PREDICTED_VALUES);
    if (count <= (prediction->served->rows->is_dynamic ? 1 : MOST_ROWS_ON_LOOP))
        return reply_now(call, answer_from_rows(call, err));
    call_offload(call, answer_from_rows);
    return 0;
}

static int start(struct call *call, struct error *err)
{
    const struct model *model = model_find_trained(call->daemon, call_text(call, "model"), err);
    int64_t time = clock_wall();
    if (!model || fields_read_time(call->request, "at", &time, err))
        return -1;
    struct prediction *prediction = prediction_create(model, time, err);
    if (!prediction)
        return -1;
    call->data = prediction;
    call->release = prediction_free;
    json_t *plan = json_object_get(call->request, "plan");
    if (plan && (!model->served->rows->is_dynamic || json_object_get(call->request, "rows")))
        return error_set(err, ERROR_BAD_REQUEST,
                         "\"plan\" needs a model with equations, and does not go with \"rows\"");
    if (json_object_get(call->request, "rows"))
        return predict_rows(call, prediction, err);

    if (read_overrides(prediction, json_object_get(call->request, "inputs"), err))
        return -1;
    if (model->served->rows->is_dynamic &&
        !(prediction->trajectory = trajectory_create(model->served, plan, err)))
        return -1;
    for (size_t i = 0; prediction->trajectory && i < prediction->override_count; i++)
        trajectory_hold(prediction->trajectory, model->served->rows, &prediction->overrides[i]);
    const bool is_live = !json_object_get(call->request, "at");
    json_t *answer = drafted(
        call, prediction_write_from_memory(&call->writer, prediction, call->daemon, is_live, err));
    if (answer || err->code != ERROR_STORAGE)
        return reply_now(call, answer);
    call_offload(call, answer_from_store);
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
            {0},
        },
    .start = start,
};

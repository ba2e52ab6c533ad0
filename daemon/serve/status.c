/* The `status` operation: is it working, and if not, why? */
#include "serve/status.h"

#include "base/times.h"
#include "base/units.h"
#include "loop/clock.h"
#include "protocol/message.h"
#include "publish/problems.h"
#include "serve/call.h"
#include "serve/prediction.h"
#include "serve/rounds.h"
#include "serve/waiting.h"
#include "store/owned_sample.h"
#include "train/ode_trainer.h"
#include "trainer/setup.h"

/* A monotonic time to come, by the wall clock and to the second. One that is past is now. */
static json_t *describe_deadline(int64_t monotonic)
{
    const int64_t time = monotonic > clock_monotonic() ? clock_to_wall(monotonic) : clock_wall();
    return message_time(time - time_phase(time, SECOND));
}

static json_t *describe_store(const struct daemon *daemon)
{
    const struct intake *intake = &daemon->sources.intake;
    const int64_t max_size = daemon->settings->max_size;
    json_t *store =
        json_pack("{s:o, s:I, s:I, s:I, s:I, s:I, s:I}", "folder", message_text(daemon->state),
                  "bytes", (json_int_t)store_size(daemon->store), "max_size", (json_int_t)max_size,
                  "disk_free", (json_int_t)store_disk_free(daemon->store), "largest_write",
                  (json_int_t)(store_largest_write(max_size) / SAMPLE_STORED_BYTES), "held",
                  (json_int_t)intake->held_count, "lost", (json_int_t)intake->lost);
    upkeep_report(&daemon->upkeep, store);
    if (daemon->store_failure.code != ERROR_NONE)
        json_object_set_new(store, "error", message_error(&daemon->store_failure));
    return store;
}

static json_t *describe_clock(void)
{
    const struct timeline now = clock_timeline();
    char doubt[256];
    return json_pack("{s:o, s:b, s:s*}", "time",
                     message_time(now.time - time_phase(now.time, MILLISECOND)), "trusted",
                     timeline_is_trusted(&now), "doubt",
                     timeline_describe_doubt(&now, doubt, sizeof doubt) ? doubt : NULL);
}

static json_t *describe_training(const struct daemon *daemon)
{
    const struct backoff *backoff = rounds_backoff(daemon);
    int64_t retry_at;
    const bool retries = backoff_gpu_retry(backoff, &retry_at);
    return json_pack("{s:o, s:o}", "passed_over", runner_reasons_json(&backoff->failed),
                     "gpu_retry_at", retries ? describe_deadline(retry_at) : json_null());
}

/* Null without a version, and if only the store has the samples: that would hold the loop up. */
static json_t *describe_prediction(struct daemon *daemon, const struct model *model)
{
    struct error err;
    struct prediction *prediction =
        model->served ? prediction_create(model, time_step_end(clock_wall(), MILLISECOND), &err)
                      : NULL;
    if (!prediction)
        return json_null();
    json_t *answer = prediction_from_memory(prediction, daemon, true, &err);
    prediction_free(prediction);
    if (!answer)
        return err.code == ERROR_STORAGE ? json_null()
                                         : json_pack("{s:o}", "error", message_error(&err));
    json_t *fields = json_pack("{s:O}", "outputs", json_object_get(answer, "outputs"));
    json_decref(answer);
    return fields;
}

static json_t *describe_model(struct daemon *daemon, const struct model *model)
{
    const json_t *serving = model->served ? json_object_get(model->served->round, "report") : NULL;
    json_t *passed_over = json_object_get(model->last_round, "passed_over");
    if (!passed_over)
        passed_over = json_object_get(serving, "passed_over");
    struct waiting waiting;
    waiting_describe(&waiting, daemon, model);

    json_t *fields = json_pack(
        "{s:I, s:b, s:O?, s:O?, s:O?}", "version",
        (json_int_t)(model->served ? model->served->stored.version : 0), "outdated",
        model->outdated, "trained_at", json_object_get(serving, "time"), "backend",
        json_object_get(serving, "backend"), "details", json_object_get(serving, "details"));
    json_object_set_new(fields, "passed_over",
                        passed_over ? json_incref(passed_over) : json_array());
    char step[UNITS_TEXT_SIZE];
    json_object_set_new(
        fields, "step",
        json_string(duration_format(
            (model->served ? model->served->rows : model->settings->rows)->step, step)));
    if (model->served && model->served->rows->is_dynamic)
        json_object_set_new(fields, "parameters",
                            ode_trainer_parameters(model->served->bundle->model));
    json_object_set_new(fields, "pinned", json_boolean(model->pinned));
    json_object_set_new(fields, "paused", json_boolean(model->paused));
    eval_snapshot_report(model->snapshot, model->served ? model->served->bundle : NULL, fields);
    json_object_set_new(fields, "training", json_boolean(rounds_is_training(daemon, model)));
    json_object_set_new(fields, "waiting_for", message_text(waiting.text));
    json_object_set_new(fields, "next_round_at",
                        waiting.until == SCHEDULE_NEVER ? json_null()
                                                        : describe_deadline(waiting.until));
    json_object_set(fields, "last_round", model->last_round ? model->last_round : json_null());
    json_object_set_new(fields, "counts", journal_counts(&model->journal));
    json_object_set_new(fields, "prediction", describe_prediction(daemon, model));
    return fields;
}

json_t *status_of_model(struct daemon *daemon, const struct model *model)
{
    json_t *shared = describe_model(daemon, model), *own = json_deep_copy(shared);
    json_decref(shared);
    return own;
}

json_t *status_of_daemon(const struct daemon *daemon)
{
    json_int_t channels = 0;
    for (size_t i = 0; i < daemon->catalog.count; i++)
        channels += daemon->catalog.channels[i]->count > 0;
    const struct error *reload = &daemon->reload_failure;
    return json_pack("{s:s, s:I, s:I, s:o, s:o, s:o, s:o, s:o*, s:{}}", "release", TANHD_VERSION,
                     "samples", (json_int_t)daemon->catalog.samples, "channels", channels, "store",
                     describe_store(daemon), "clock", describe_clock(), "sources",
                     sources_report(&daemon->sources), "training", describe_training(daemon),
                     "reload_error", reload->code != ERROR_NONE ? message_error(reload) : NULL,
                     "models");
}

static int start(struct call *call, struct error *err)
{
    struct daemon *daemon = call->daemon;
    const char *name = call_text(call, "model");
    const struct model *only = name ? model_find(daemon, name, err) : NULL;
    if (name && !only)
        return -1;
    json_t *status = status_of_daemon(daemon);
    for (size_t i = 0; i < daemon->settings->model_count; i++)
        if (!only || daemon->models[i] == only)
            json_object_set_new(json_object_get(status, "models"), daemon->settings->models[i].name,
                                describe_model(daemon, daemon->models[i]));
    problems_add(status);
    call_reply(call, status);
    return 0;
}

const struct operation status_operation = {
    .name = "status",
    .fields = (const struct field[]){{"model", FIELD_TEXT, false}, {0}},
    .start = start,
};

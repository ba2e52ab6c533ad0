/* The `status` operation: is it working, and if not, why? */
#include "base/times.h"
#include "base/units.h"
#include "loop/clock.h"
#include "protocol/message.h"
#include "serve/call.h"
#include "serve/rounds.h"
#include "serve/waiting.h"
#include "store/owned_sample.h"
#include "trainer/setup.h"

/* A monotonic time to come, by the wall clock and to the second. One that is past is now. */
static json_t *describe_moment(int64_t monotonic)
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
    return json_pack("{s:o, s:o}", "passed_over", drive_reasons_json(&backoff->failed),
                     "gpu_retry_at", retries ? describe_moment(retry_at) : json_null());
}

static json_t *describe_model(const struct daemon *daemon, const struct model *model)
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
    json_object_set_new(fields, "pinned", json_boolean(model->pinned));
    json_object_set_new(fields, "paused", json_boolean(model->paused));
    outlook_report(model->outlook, model->served ? model->served->learned : NULL, fields);
    json_object_set_new(fields, "training", json_boolean(rounds_is_training(daemon, model)));
    json_object_set_new(fields, "waiting_for", message_text(waiting.text));
    json_object_set_new(fields, "next_round_at",
                        waiting.until == SCHEDULE_NEVER ? json_null()
                                                        : describe_moment(waiting.until));
    json_object_set(fields, "last_round", model->last_round ? model->last_round : json_null());
    return fields;
}

static int start(struct call *call, struct error *err)
{
    (void)err;
    const struct daemon *daemon = call->daemon;
    json_t *models = json_object();
    for (size_t i = 0; i < daemon->settings->model_count; i++)
        json_object_set_new(models, daemon->settings->models[i].name,
                            describe_model(daemon, daemon->models[i]));
    json_int_t channels = 0;
    for (size_t i = 0; i < daemon->catalog.count; i++)
        channels += daemon->catalog.channels[i]->count > 0;

    call_reply(call, json_pack("{s:s, s:I, s:I, s:o, s:o, s:o, s:o, s:o}", "release", TANHD_VERSION,
                               "samples", (json_int_t)daemon->catalog.samples, "channels", channels,
                               "store", describe_store(daemon), "clock", describe_clock(),
                               "sources", sources_report(&daemon->sources), "training",
                               describe_training(daemon), "models", models));
    return 0;
}

const struct operation status_operation = {
    .name = "status",
    .fields = (const struct field[]){{0}},
    .start = start,
};

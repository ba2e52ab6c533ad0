#include "serve/rounds.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/names.h"
#include "base/times.h"
#include "protocol/message.h"
#include "serve/clock.h"
#include "serve/connection.h"
#include "serve/events.h"
#include "serve/log.h"
#include "serve/waiting.h"
#include "trainer/supervisor.h"

/* Lets a burst of writes pass before the schedules are looked at. */
#define RECONSIDER_AFTER (50 * MILLISECOND)
/* So that an import which never ends cannot stop all training. */
#define LONGEST_HOLD (10 * MINUTE)

struct rounds {
    struct store_job commit; /* Of the running round's model. */
    struct daemon *daemon;
    struct supervisor *supervisor;
    uv_timer_t timer;
    bool reconsidering;

    /* The running round. Its model goes by name, since a reload may replace or remove it. */
    bool running;
    char name[NAME_SIZE];
    struct schedule_plan plan;
    struct schedule_data data;
    json_t *keys, *report;
    struct call_queue calls;
    struct stored_model stored;
    struct served *served;
};

void rounds_fail_calls(struct call_queue *calls, const struct error *err)
{
    for (struct call *call; (call = STAILQ_FIRST(calls));) {
        STAILQ_REMOVE_HEAD(calls, waiting);
        call_fail(call, err);
    }
}

static struct model *running_model(const struct rounds *rounds)
{
    struct error removed;
    return model_find(rounds->daemon, rounds->name, &removed);
}

static void clear_round(struct rounds *rounds)
{
    json_decref(rounds->keys);
    json_decref(rounds->report);
    stored_model_free(&rounds->stored);
    served_release(rounds->served);
    rounds->keys = rounds->report = NULL;
    rounds->served = NULL;
    rounds->running = false;
    rounds_reconsider(rounds->daemon);
}

static void set_verdict(json_t *report, bool promoted, const char *reason)
{
    const int64_t now = clock_wall();
    json_object_set_new(report, "time", fields_time(now - time_phase(now, MILLISECOND)));
    json_object_set_new(report, "promoted", json_boolean(promoted));
    json_object_set_new(report, "reason", message_text(reason));
}

static void keep_report(struct model *model, json_t *report)
{
    json_decref(model->last_round);
    model->last_round = json_incref(report);
}

static void end_in_failure(struct rounds *rounds, const struct error *err)
{
    struct model *model = running_model(rounds);
    log_error("model %s: the round failed: %s", rounds->name, err->message);
    set_verdict(rounds->report, false, "the round failed");
    json_object_set_new(rounds->report, "error", message_error(err));
    if (model) {
        schedule_failed(&model->schedule, &rounds->plan, clock_monotonic());
        keep_report(model, rounds->report);
    }
    rounds_fail_calls(&rounds->calls, err);
    clear_round(rounds);
}

static int64_t rows_of(const json_t *report)
{
    return json_integer_value(json_object_get(report, "rows"));
}

static void end_with_too_few_rows(struct rounds *rounds)
{
    struct model *model = running_model(rounds);
    struct error err = {.code = ERROR_TRAINING};
    waiting_describe_rows(err.message, sizeof err.message, rounds->report, rounds->plan.least_rows);
    error_prefix(&err, "too few labelled rows");
    set_verdict(rounds->report, false, err.message);
    if (model)
        schedule_looked(&model->schedule, &rounds->plan, rows_of(rounds->report),
                        clock_monotonic());
    /* That the rows have not doubled after all is no news. */
    if (model && rounds->plan.cause != SCHEDULE_DOUBLED)
        keep_report(model, rounds->report);
    rounds_fail_calls(&rounds->calls, &err);
    clear_round(rounds);
}

static void log_version(const struct rounds *rounds)
{
    const json_t *report = rounds->report;
    const char *score = json_object_get(report, "mse") ? "mse" : "accuracy";
    log_info("model %s: version %" PRId64 ", from %" PRId64 " rows in %.2f s on %s; %s %.4g",
             rounds->name, rounds->served->stored.version, rows_of(report),
             json_number_value(json_object_get(report, "seconds")),
             json_string_value(json_object_get(report, "backend")), score,
             json_number_value(json_object_get(report, score)));
}

/* The details name any slower path that a back end had to take, so a change in them is news. */
static void log_new_details(const struct rounds *rounds, const struct model *model)
{
    const json_t *before = model->served ? json_object_get(model->served->round, "report") : NULL;
    json_t *details = json_object_get(rounds->report, "details");
    if (!json_equal(details, json_object_get(before, "details")))
        log_info("model %s: trained with %s", rounds->name, json_string_value(details));
}

static void publish(struct rounds *rounds, struct model *model)
{
    log_new_details(rounds, model);
    model_serve(model, served_retain(rounds->served));
    keep_report(model, rounds->report);
    if (model->outdated)
        model->schedule = (struct schedule){0};
    else
        schedule_trained(&model->schedule, rows_of(rounds->report), clock_monotonic());
    events_publish_model(rounds->daemon, model);
}

/* The model is loaded from the very bytes that are stored, as it will be after a restart. */
static int run_commit(struct store_job *job, struct store *store, struct error *err)
{
    struct rounds *rounds = (struct rounds *)job;
    rounds->served = served_create(&rounds->stored, err);
    if (!rounds->served || store_save_model(store, rounds->name, &rounds->served->stored, err))
        return error_prefix(err, "save model %s", rounds->name);
    return 0;
}

static void after_commit(struct store_job *job, const struct error *failure)
{
    struct rounds *rounds = (struct rounds *)job;
    if (failure) {
        end_in_failure(rounds, failure);
        return;
    }
    log_version(rounds);
    struct model *model = running_model(rounds);
    if (model)
        publish(rounds, model);
    for (struct call *call; (call = STAILQ_FIRST(&rounds->calls));) {
        STAILQ_REMOVE_HEAD(&rounds->calls, waiting);
        json_t *reply = json_pack("{s:s, s:I}", "model", rounds->name, "version",
                                  (json_int_t)rounds->served->stored.version);
        json_object_update(reply, rounds->report);
        call_reply(call, reply);
    }
    clear_round(rounds);
}

static void commit_model(struct rounds *rounds, const struct round_result *result)
{
    set_verdict(rounds->report, true, "the run was sound");
    json_t *record = model_round_record(rounds->report, json_incref(rounds->keys), &rounds->data);
    rounds->stored = (struct stored_model){
        .round = json_dumps(record, JSON_COMPACT),
        .file = malloc(result->size),
        .size = result->size,
    };
    json_decref(record);
    if (rounds->stored.round && rounds->stored.file) {
        memcpy(rounds->stored.file, result->file, result->size);
        writer_submit(rounds->daemon->writer, &rounds->commit);
        return;
    }
    struct error err;
    error_no_memory(&err);
    end_in_failure(rounds, &err);
}

static void on_result(void *context, const struct round_result *result)
{
    struct rounds *rounds = context;
    rounds->report = json_incref(result->report);
    if (result->failure)
        end_in_failure(rounds, result->failure);
    else if (result->size == 0)
        end_with_too_few_rows(rounds);
    else
        commit_model(rounds, result);
}

static void on_health(void *context, enum tanhd_backend backend, const char *reason)
{
    (void)context;
    if (reason)
        log_warning("passing over %s: %s", tanhd_backend_name(backend), reason);
    else
        log_info("%s is working again", tanhd_backend_name(backend));
}

static void run_round(struct rounds *rounds, struct model *model, const struct schedule_plan *plan)
{
    const struct daemon *daemon = rounds->daemon;
    rounds->running = true;
    snprintf(rounds->name, sizeof rounds->name, "%s", model->settings->name);
    rounds->plan = *plan;
    rounds->data = model_survey(model, &daemon->catalog);
    rounds->keys = model_training_keys(model->settings);
    STAILQ_CONCAT(&rounds->calls, &model->waiting);
    schedule_started(&model->schedule, &rounds->data);

    const struct order order = {
        .settings = daemon->settings,
        .state = daemon->state,
        .model = rounds->name,
        .now = model_rows_until(&daemon->catalog),
        .least_rows = (size_t)plan->least_rows,
    };
    supervisor_run(rounds->supervisor, &order);
}

int64_t rounds_held_until(const struct daemon *daemon)
{
    int64_t until = 0;
    for (const struct connection *each = LIST_FIRST(&daemon->connections); each;
         each = LIST_NEXT(each, link)) {
        if (each->importing_since && each->importing_since + LONGEST_HOLD > until)
            until = each->importing_since + LONGEST_HOLD;
    }
    return until > clock_monotonic() ? until : 0;
}

/* The schedule's plan, unless a client has asked for a round or an import is under way. */
static struct schedule_plan plan_for(const struct daemon *daemon, const struct model *model,
                                     int64_t held_until)
{
    if (!STAILQ_EMPTY(&model->waiting))
        return (struct schedule_plan){SCHEDULE_ASKED, INT64_MIN, model->settings->min_rows};
    const struct schedule_data data = model_survey(model, &daemon->catalog);
    struct schedule_plan plan = model_plan(model, &data);
    if (plan.at < held_until)
        plan.at = held_until;
    return plan;
}

static void on_timer(uv_timer_t *timer)
{
    struct rounds *rounds = timer->data;
    const struct daemon *daemon = rounds->daemon;
    rounds->reconsidering = false;
    if (rounds->running)
        return;

    const int64_t held_until = rounds_held_until(daemon);
    struct model *next = NULL;
    struct schedule_plan soonest = {.at = SCHEDULE_NEVER};
    for (size_t i = 0; i < daemon->settings->model_count; i++) {
        const struct schedule_plan plan = plan_for(daemon, daemon->models[i], held_until);
        if (plan.at < soonest.at) {
            soonest = plan;
            next = daemon->models[i];
        }
    }
    const int64_t now = clock_monotonic();
    if (next && soonest.at <= now)
        run_round(rounds, next, &soonest);
    else if (next)
        clock_set_timer(timer, on_timer, soonest.at - now);
}

void rounds_reconsider(struct daemon *daemon)
{
    if (daemon->stopping || daemon->rounds->reconsidering)
        return;
    daemon->rounds->reconsidering = true;
    clock_set_timer(&daemon->rounds->timer, on_timer, RECONSIDER_AFTER);
}

void rounds_end_import(struct daemon *daemon)
{
    for (size_t i = 0; i < daemon->settings->model_count; i++) {
        const struct schedule_data data = model_survey(daemon->models[i], &daemon->catalog);
        schedule_import_ended(&daemon->models[i]->schedule, &data);
    }
}

bool rounds_is_training(const struct daemon *daemon, const struct model *model)
{
    return daemon->rounds->running && name_equal(daemon->rounds->name, model->settings->name);
}

struct backoff *rounds_backoff(const struct daemon *daemon)
{
    return supervisor_backoff(daemon->rounds->supervisor);
}

struct rounds *rounds_start(struct daemon *daemon, struct error *err)
{
    struct rounds *rounds = calloc(1, sizeof *rounds);
    if (!rounds) {
        error_no_memory(err);
        return NULL;
    }
    const struct supervisor_listener listener = {on_result, on_health, rounds};
    rounds->supervisor = supervisor_start(&daemon->loop, &listener, err);
    if (!rounds->supervisor) {
        free(rounds);
        return NULL;
    }
    rounds->daemon = daemon;
    rounds->commit.run = run_commit;
    rounds->commit.done = after_commit;
    STAILQ_INIT(&rounds->calls);
    uv_timer_init(&daemon->loop, &rounds->timer);
    rounds->timer.data = rounds;
    return rounds;
}

static void on_closed(uv_handle_t *timer)
{
    free(timer->data);
}

void rounds_stop(struct rounds *rounds)
{
    if (!rounds)
        return;
    const struct daemon *daemon = rounds->daemon;
    struct error err;
    error_set(&err, ERROR_BUSY, "tanhd is stopping");
    rounds_fail_calls(&rounds->calls, &err);
    for (size_t i = 0; daemon->settings && i < daemon->settings->model_count; i++)
        rounds_fail_calls(&daemon->models[i]->waiting, &err);
    supervisor_stop(rounds->supervisor);
    clear_round(rounds);
    uv_close((uv_handle_t *)&rounds->timer, on_closed);
}

static int start_train(struct call *call, struct error *err)
{
    struct model *model = model_find(call->daemon, call_text(call, "model"), err);
    if (!model)
        return -1;
    STAILQ_INSERT_TAIL(&model->waiting, call, waiting);
    rounds_reconsider(call->daemon);
    return 0;
}

const struct operation train_operation = {
    .name = "train",
    .fields = (const struct field[]){{"model", FIELD_TEXT, true}, {0}},
    .privileged = true,
    .start = start_train,
};

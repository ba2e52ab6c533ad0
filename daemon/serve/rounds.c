#include "serve/rounds.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/names.h"
#include "base/times.h"
#include "loop/clock.h"
#include "loop/log.h"
#include "protocol/message.h"
#include "serve/change.h"
#include "serve/connection.h"
#include "serve/waiting.h"
#include "trainer/supervisor.h"

/* Lets a burst of writes pass before the schedules are looked at. */
#define RECONSIDER_AFTER (50 * MILLISECOND)
/* So that an import which never ends cannot stop all training. */
#define LONGEST_HOLD (10 * MINUTE)

struct rounds {
    struct daemon *daemon;
    struct supervisor *supervisor;
    uv_timer_t timer;
    bool reconsidering;

    /* The running round. Its model goes by name, since a reload may replace or remove it. */
    bool running, committing;
    char name[NAME_SIZE];
    struct schedule_plan plan;
    const char *cause;
    struct schedule_data data;
    json_t *keys;
    json_t *details; /* Of the back end that trained the version which was serving. */
    struct call_queue calls;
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
    json_decref(rounds->details);
    rounds->keys = rounds->details = NULL;
    rounds->running = rounds->committing = false;
    rounds_reconsider(rounds->daemon);
}

/* A new reference. `figures` are the trainer's, or NULL. */
static json_t *start_report(const struct rounds *rounds, json_t *figures)
{
    json_t *report = change_entry(rounds->cause, NULL);
    json_object_update(report, figures);
    return report;
}

static void set_verdict(json_t *report, enum verdict_outcome outcome, const char *reason)
{
    verdict_report(&(struct verdict){.outcome = outcome}, report);
    json_object_set_new(report, "reason", message_text(reason));
}

static void end_with_reply(struct rounds *rounds, json_t *report)
{
    for (struct call *call; (call = STAILQ_FIRST(&rounds->calls));) {
        STAILQ_REMOVE_HEAD(&rounds->calls, waiting);
        call_reply(call, change_reply(rounds->name, report));
    }
    clear_round(rounds);
}

static void end_in_failure(struct rounds *rounds, json_t *report, const struct error *err)
{
    struct model *model = running_model(rounds);
    log_error("model %s: the round failed: %s", rounds->name, err->message);
    set_verdict(report, VERDICT_FAILED, "the round failed");
    json_object_set_new(report, "error", message_error(err));
    if (model) {
        schedule_failed(&model->schedule, &rounds->plan, clock_monotonic());
        model_keep_report(model, report);
    }
    struct error no_memory;
    struct change *note = change_create(rounds->daemon, rounds->name, CHANGE_NOTE, &no_memory);
    if (note) {
        note->entry = json_deep_copy(report);
        change_submit(note);
    }
    rounds_fail_calls(&rounds->calls, err);
    clear_round(rounds);
}

static int64_t rows_of(const json_t *report)
{
    return json_integer_value(json_object_get(report, "rows"));
}

static void end_with_too_few_rows(struct rounds *rounds, json_t *report)
{
    struct model *model = running_model(rounds);
    struct error err = {.code = ERROR_TRAINING};
    waiting_describe_rows(err.message, sizeof err.message, report, rounds->plan.least_rows);
    error_prefix(&err, "too few labelled rows");
    set_verdict(report, VERDICT_FAILED, err.message);
    if (model)
        schedule_looked(&model->schedule, &rounds->plan, rows_of(report), clock_monotonic());
    /* That the rows have not doubled after all is no news. */
    if (model && rounds->plan.cause != SCHEDULE_DOUBLED)
        model_keep_report(model, report);
    rounds_fail_calls(&rounds->calls, &err);
    clear_round(rounds);
}

/* The details name any slower path that a back end had to take, so a change in them is news. */
static void log_verdict(const struct rounds *rounds, const struct change *change)
{
    const json_t *report = change->entry;
    const char *reason = json_string_value(json_object_get(report, "reason"));
    json_t *details = json_object_get(report, "details");
    if (!change->served) {
        log_warning("model %s: the round was refused: %s", rounds->name, reason);
        return;
    }
    log_info("model %s: version %" PRId64 ", from %" PRId64 " rows in %.2f s on %s; %s",
             rounds->name, change->standing.serving, rows_of(report),
             json_number_value(json_object_get(report, "seconds")),
             json_string_value(json_object_get(report, "backend")), reason);
    if (!json_equal(details, rounds->details))
        log_info("model %s: trained with %s", rounds->name, json_string_value(details));
}

/* A reload during the round may have left its result outdated, or given the model a new schedule.
 */
static void reschedule(const struct rounds *rounds, struct model *model,
                       const struct change *change)
{
    if (change->served ? model->outdated : !model->schedule.has_looked)
        model->schedule = (struct schedule){0};
    else if (model->served)
        schedule_trained(&model->schedule, rows_of(change->entry), clock_monotonic());
    else
        schedule_failed(&model->schedule, &rounds->plan, clock_monotonic());
}

static void after_commit(struct change *change, const struct error *failure)
{
    struct rounds *rounds = change->context;
    if (failure) {
        end_in_failure(rounds, change->entry, failure);
        return;
    }
    log_verdict(rounds, change);
    struct model *model = running_model(rounds);
    if (model) {
        model_keep_report(model, change->entry);
        reschedule(rounds, model, change);
    }
    end_with_reply(rounds, change->entry);
}

static void commit_verdict(struct rounds *rounds, json_t *report, const struct round_result *result)
{
    struct error err;
    struct change *change = change_create(rounds->daemon, rounds->name,
                                          result->size ? CHANGE_PROMOTE : CHANGE_NOTE, &err);
    void *file = change ? malloc(result->size + 1) : NULL;
    if (!file) {
        free(change);
        error_no_memory(&err);
        end_in_failure(rounds, report, &err);
        return;
    }
    change->stored = (struct stored_model){
        .round = model_round_record(report, json_incref(rounds->keys), &rounds->data),
        .file = result->size ? memcpy(file, result->file, result->size) : file,
        .size = result->size,
    };
    change->entry = json_deep_copy(report);
    change->done = after_commit;
    change->context = rounds;
    rounds->committing = true;
    change_submit(change);
}

static void on_result(void *context, const struct round_result *result)
{
    struct rounds *rounds = context;
    json_t *report = start_report(rounds, result->report);
    if (result->failure)
        end_in_failure(rounds, report, result->failure);
    else if (json_object_get(report, "verdict"))
        commit_verdict(rounds, report, result);
    else
        end_with_too_few_rows(rounds, report);
    json_decref(report);
}

static void on_health(void *context, enum tanhd_backend backend, const char *reason)
{
    (void)context;
    if (reason)
        log_warning("passing over %s: %s", tanhd_backend_name(backend), reason);
    else
        log_info("%s is working again", tanhd_backend_name(backend));
}

static bool is_forced(const struct call_queue *calls)
{
    const struct call *call = STAILQ_FIRST(calls);
    while (call && !json_is_true(json_object_get(call->request, "force")))
        call = STAILQ_NEXT(call, waiting);
    return call;
}

static void run_round(struct rounds *rounds, struct model *model, const struct schedule_plan *plan)
{
    const struct daemon *daemon = rounds->daemon;
    rounds->running = true;
    snprintf(rounds->name, sizeof rounds->name, "%s", model->settings->name);
    rounds->plan = *plan;
    rounds->cause = plan->cause == SCHEDULE_FIRST && model->served
                        ? "outdated"
                        : schedule_cause_name(plan->cause);
    rounds->data = model_survey(model, &daemon->catalog);
    rounds->keys = model_training_keys(model->settings);
    rounds->details = json_incref(json_object_get(
        model->served ? json_object_get(model->served->round, "report") : NULL, "details"));
    STAILQ_CONCAT(&rounds->calls, &model->waiting);
    schedule_started(&model->schedule, &rounds->data);

    const struct train_request request = {
        .settings = daemon->settings,
        .state = daemon->state,
        .model = rounds->name,
        .now = clock_rows_until(),
        .least_rows = (size_t)plan->least_rows,
        .incumbent = model->served ? model->served->stored.version : 0,
        .forced = is_forced(&rounds->calls),
    };
    supervisor_run(rounds->supervisor, &request);
}

int64_t rounds_held_until(const struct daemon *daemon)
{
    /* Salvage is an import too, and says when it ends. */
    int64_t until = daemon->upkeep.salvage.run ? clock_monotonic() + LONGEST_HOLD : 0;
    for (const struct connection *each = LIST_FIRST(&daemon->clients.all); each;
         each = LIST_NEXT(each, link)) {
        if (each->importing_since && each->importing_since + LONGEST_HOLD > until)
            until = each->importing_since + LONGEST_HOLD;
    }
    return until > clock_monotonic() ? until : 0;
}

/* The schedule's plan, unless a client has asked for a round or for none, or an import is under
 * way. */
static struct schedule_plan plan_for(const struct daemon *daemon, const struct model *model,
                                     int64_t held_until)
{
    if (!STAILQ_EMPTY(&model->waiting))
        return (struct schedule_plan){SCHEDULE_ASKED, INT64_MIN, model->settings->min_rows};
    const struct schedule_data data = model_survey(model, &daemon->catalog);
    struct schedule_plan plan = model_plan(model, &data);
    if (plan.at < held_until)
        plan.at = held_until;
    if (model->paused || model->pinned)
        plan.at = SCHEDULE_NEVER;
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

void rounds_abandon(struct daemon *daemon, struct model *model, const char *reason)
{
    struct rounds *rounds = daemon->rounds;
    if (!rounds_is_training(daemon, model) || rounds->committing)
        return;
    supervisor_abandon(rounds->supervisor);
    schedule_failed(&model->schedule, &rounds->plan, clock_monotonic());
    json_t *report = start_report(rounds, NULL);
    set_verdict(report, VERDICT_REFUSED, reason);
    json_object_set_new(report, "version",
                        json_integer(model->served ? model->served->stored.version : 0));
    end_with_reply(rounds, report);
    json_decref(report);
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

/* After the samples that had come before the request. Their failure is no reason not to train. */
static void queue_call(void *context, const struct error *failure)
{
    (void)failure;
    struct call *call = context;
    struct error err;
    struct model *model = model_find(call->daemon, call_text(call, "model"), &err);
    if (!model) {
        call_fail(call, &err);
        return;
    }
    STAILQ_INSERT_TAIL(&model->waiting, call, waiting);
    rounds_reconsider(call->daemon);
}

static int start_train(struct call *call, struct error *err)
{
    (void)err;
    struct intake *intake = &call->daemon->sources.intake;
    if (intake->pending.count > 0 || intake->committing > 0)
        intake_flush_then(intake, queue_call, call);
    else
        queue_call(call, NULL);
    return 0;
}

const struct operation train_operation = {
    .name = "train",
    .fields =
        (const struct field[]){{"model", FIELD_TEXT, true}, {"force", FIELD_FLAG, false}, {0}},
    .privileged = true,
    .start = start_train,
};

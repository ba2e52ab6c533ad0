#include "trainer/supervisor.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/units.h"
#include "protocol/message.h"
#include "protocol/reports.h"
#include "trainer/child.h"

/* How long the trainer may be silent. A slice on the GPU lasts milliseconds, but opening a back end
 * loads libraries and compiles. On the CPU only a bug hangs, and a starved process must not be
 * taken for one. */
#define HANG_AFTER (30 * SECOND)
#define OPENING_FACTOR 6
#define CPU_HANG_AFTER HOUR

#define FIRST_RETRY_AFTER MINUTE
#define IDLE_EXIT_AFTER (10 * SECOND)

struct supervisor {
    uv_timer_t timer; /* The watchdog in a round, and the idle trainer's time between rounds. */
    struct supervisor_listener listener;
    int64_t hang_after;
    struct backoff *backoff;

    struct child *child;
    bool child_has_trained; /* It may have cached a library's failure. */

    /* The round. `request` is NULL when there is none. */
    json_t *request;
    uint64_t started_at;
    struct runner_reasons left_out, passed_over;
    bool reached_training;
    int backend; /* The one at work, or WIRE_NO_BACKEND. */
    bool opening;
    uint64_t stepping_since; /* In the job at hand... */
    double part_done;        /* ...of which this much is done, or 0 between jobs. */
    uint64_t suspended_at;   /* Or 0. */
};

static void attempt(struct supervisor *supervisor);

static void dismiss_child(struct supervisor *supervisor, bool by_force)
{
    supervisor->suspended_at = 0;
    supervisor->part_done = 0;
    child_dismiss(supervisor->child, by_force);
    supervisor->child = NULL;
    supervisor->child_has_trained = false;
}

static void on_idle(uv_timer_t *timer)
{
    dismiss_child(timer->data, false);
}

static void learn_health(struct supervisor *supervisor, enum tanhd_backend used)
{
    const struct supervisor_listener *listener = &supervisor->listener;
    const struct runner_reasons before = supervisor->backoff->failed;
    backoff_learn(supervisor->backoff, &supervisor->left_out, &supervisor->passed_over, used,
                  (int64_t)uv_hrtime());
    for (enum tanhd_backend i = 0; i < TANHD_BACKENDS; i++) {
        const struct tanhd_error *now = &supervisor->backoff->failed.of[i];
        if (now->code != TANHD_OK && strcmp(now->message, before.of[i].message) != 0)
            listener->on_health(listener->context, i, now->message);
        else if (i == used && before.of[i].code != TANHD_OK)
            listener->on_health(listener->context, i, NULL);
    }
}

static void finish(struct supervisor *supervisor, struct round_result *result,
                   enum tanhd_backend used)
{
    if (supervisor->reached_training) {
        learn_health(supervisor, used);
        struct runner_result backend =
            result->report.backend ? *result->report.backend : (struct runner_result){0};
        backend.passed_over = supervisor->passed_over;
        if (round_report_set_backend(&result->report, &backend, &result->failure))
            result->end = ROUND_FAILED;
    }
    const double milliseconds = (double)(uv_hrtime() - supervisor->started_at) / MILLISECOND;
    result->report.seconds = round(milliseconds) / 1000;
    json_decref(supervisor->request);
    supervisor->request = NULL;
    uv_timer_start(&supervisor->timer, on_idle, IDLE_EXIT_AFTER / MILLISECOND, 0);
    supervisor->listener.on_result(supervisor->listener.context, result);
    round_report_free(&result->report);
}

static void fail(struct supervisor *supervisor, const struct error *err)
{
    struct round_result result = {ROUND_FAILED, *err, .report = ROUND_REPORT_EMPTY};
    dismiss_child(supervisor, true);
    finish(supervisor, &result, TANHD_BACKENDS);
}

static bool is_on_gpu(const struct supervisor *supervisor)
{
    return supervisor->backend != WIRE_NO_BACKEND &&
           tanhd_backend_is_gpu((enum tanhd_backend)supervisor->backend);
}

static void on_death(void *context, const char *how)
{
    struct supervisor *supervisor = context;
    dismiss_child(supervisor, true);
    if (!supervisor->request)
        return;
    /* A back end is blamed once in a round, so the attempts come to an end. */
    if (!is_on_gpu(supervisor) || supervisor->passed_over.of[supervisor->backend].code) {
        struct error err;
        error_set(&err, ERROR_TRAINING, "the trainer %s", how);
        fail(supervisor, &err);
        return;
    }
    struct tanhd_error *reason = &supervisor->passed_over.of[supervisor->backend];
    reason->code = TANHD_FAULT;
    snprintf(reason->message, sizeof reason->message,
             "the trainer %s while %s; if this repeats, look for GPU errors in dmesg and run "
             "\"tanhctl doctor\"",
             how, supervisor->opening ? "starting this back end" : "training on this back end");
    attempt(supervisor);
}

static int64_t allowed_silence(const struct supervisor *supervisor)
{
    if (!is_on_gpu(supervisor))
        return CPU_HANG_AFTER;
    return supervisor->hang_after * (supervisor->opening ? OPENING_FACTOR : 1);
}

static void on_silence(uv_timer_t *timer)
{
    char duration[UNITS_TEXT_SIZE], how[2 * UNITS_TEXT_SIZE];
    snprintf(how, sizeof how, "hung for %s",
             duration_format(allowed_silence(timer->data), duration));
    on_death(timer->data, how);
}

static void watch(struct supervisor *supervisor)
{
    uv_update_time(supervisor->timer.loop);
    uv_timer_start(&supervisor->timer, on_silence,
                   (uint64_t)(allowed_silence(supervisor) / MILLISECOND), 0);
}

static bool has_new_fault(const struct supervisor *supervisor)
{
    for (size_t i = 0; i < TANHD_BACKENDS; i++) {
        if (supervisor->passed_over.of[i].code == TANHD_FAULT &&
            supervisor->left_out.of[i].code == TANHD_OK)
            return true;
    }
    return false;
}

static void on_message(void *context, json_t *message, const struct line *bytes)
{
    struct supervisor *supervisor = context;
    if (!supervisor->request)
        return;
    if (supervisor->reached_training || !json_object_get(message, "ok"))
        wire_read_reasons(message, &supervisor->passed_over);
    const int backend = (int)json_integer_value(json_object_get(message, "backend"));
    if (!json_object_get(message, "ok")) {
        supervisor->reached_training = supervisor->child_has_trained = true;
        supervisor->backend = backend;
        if (supervisor->opening)
            supervisor->stepping_since = uv_hrtime();
        supervisor->opening = json_is_true(json_object_get(message, "opening"));
        supervisor->part_done =
            backend == WIRE_NO_BACKEND ? 0 : json_real_value(json_object_get(message, "done"));
        if (!supervisor->suspended_at)
            watch(supervisor);
        return;
    }
    struct round_result result = {.file = bytes->text, .size = bytes->size};
    if (round_report_from_json(&result.report, json_object_get(message, "report"),
                               &result.failure) ||
        message_check(message, &result.failure))
        result.end = ROUND_FAILED;
    else
        result.end =
            json_is_true(json_object_get(message, "judged")) ? ROUND_JUDGED : ROUND_TOO_FEW_ROWS;
    supervisor_suspend(supervisor, false); /* Its result may have been on the way. */
    supervisor->part_done = 0;
    if (has_new_fault(supervisor))
        dismiss_child(supervisor, true);
    const bool trained = result.end != ROUND_FAILED && supervisor->reached_training;
    finish(supervisor, &result, trained ? (enum tanhd_backend)backend : TANHD_BACKENDS);
}

static void attempt(struct supervisor *supervisor)
{
    const struct child_listener listener = {on_message, on_death, supervisor};
    struct error err;
    supervisor->backend = WIRE_NO_BACKEND;
    wire_write_reasons(supervisor->request, &supervisor->passed_over);
    if (!supervisor->child)
        supervisor->child = child_start(supervisor->timer.loop, &listener, &err);
    if (!supervisor->child || child_send(supervisor->child, supervisor->request, &err))
        fail(supervisor, &err);
    else
        watch(supervisor);
}

void supervisor_run(struct supervisor *supervisor, const struct train_request *request)
{
    supervisor->started_at = uv_hrtime();
    const bool retries = backoff_leave_out(supervisor->backoff, (int64_t)supervisor->started_at,
                                           &supervisor->left_out);
    if (retries && supervisor->child_has_trained)
        dismiss_child(supervisor, false);
    supervisor->passed_over = supervisor->left_out;
    supervisor->reached_training = false;
    supervisor->request = wire_write_request(request);
    attempt(supervisor);
}

struct round_progress supervisor_progress(const struct supervisor *supervisor)
{
    const uint64_t now = supervisor->suspended_at ? supervisor->suspended_at : uv_hrtime();
    struct round_progress progress = {.elapsed = (int64_t)(now - supervisor->started_at)};
    if (supervisor->part_done > 0 && now > supervisor->stepping_since)
        progress.remaining = (int64_t)fmin((double)(now - supervisor->stepping_since) *
                                               (1 / supervisor->part_done - 1),
                                           36500.0 * DAY);
    return progress;
}

void supervisor_suspend(struct supervisor *supervisor, bool suspends)
{
    if (!supervisor->child || suspends == (supervisor->suspended_at != 0))
        return;
    child_suspend(supervisor->child, suspends);
    if (suspends) {
        supervisor->suspended_at = uv_hrtime();
        uv_timer_stop(&supervisor->timer);
        return;
    }
    supervisor->started_at += uv_hrtime() - supervisor->suspended_at;
    supervisor->stepping_since += uv_hrtime() - supervisor->suspended_at;
    supervisor->suspended_at = 0;
    watch(supervisor);
}

void supervisor_abandon(struct supervisor *supervisor)
{
    dismiss_child(supervisor, true);
    json_decref(supervisor->request);
    supervisor->request = NULL;
    uv_timer_stop(&supervisor->timer);
}

/* The environment can shorten a duration, so that tests need not wait for it. */
static int64_t shortened(const char *variable, int64_t duration)
{
    const char *text = getenv(variable);
    double seconds;
    if (!text || !number_parse(text, &seconds) || seconds < 0.001)
        return duration;
    return (int64_t)fmin(round(seconds * 1000) * MILLISECOND, (double)duration);
}

struct supervisor *supervisor_start(uv_loop_t *loop, const struct supervisor_listener *listener,
                                    struct backoff *backoff, struct error *err)
{
    struct supervisor *supervisor = calloc(1, sizeof *supervisor);
    if (!supervisor) {
        error_no_memory(err);
        return NULL;
    }
    supervisor->listener = *listener;
    supervisor->backoff = backoff;
    supervisor->hang_after = shortened("TANHD_HANG_SECONDS", HANG_AFTER);
    supervisor->backoff->first_delay = shortened("TANHD_RETRY_SECONDS", FIRST_RETRY_AFTER);
    uv_timer_init(loop, &supervisor->timer);
    supervisor->timer.data = supervisor;
    return supervisor;
}

static void on_closed(uv_handle_t *timer)
{
    free(timer->data);
}

void supervisor_stop(struct supervisor *supervisor)
{
    if (!supervisor)
        return;
    dismiss_child(supervisor, true);
    child_abandon_all(supervisor->timer.loop);
    json_decref(supervisor->request);
    uv_close((uv_handle_t *)&supervisor->timer, on_closed);
}

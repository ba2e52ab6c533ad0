#include "trainer/supervisor.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/queue.h>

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

/* For each of the CPU's threads. One round has the thread while the other waits for the GPU. */
#define ROUNDS_A_THREAD 2

struct round {
    TAILQ_ENTRY(round) link;
    void *context; /* NULL once it has been abandoned. */
    int64_t number;
    json_t *request;
    bool is_sent;
    bool goes_alone; /* It has been in a process that died for no clear reason. */

    uint64_t started_at, heard_at;
    struct runner_reasons left_out, passed_over;
    bool reached_training;
    int backend; /* The one at work, or WIRE_NO_BACKEND. */
    bool opening;
    uint64_t stepping_since; /* In the job at hand... */
    double part_done;        /* ...of which this much is done, or 0 between jobs. */
};

struct supervisor {
    uv_timer_t timer; /* The watchdog in a round, and the idle trainer's time between rounds. */
    struct supervisor_listener listener;
    int64_t hang_after, keep_warm;
    struct backoff *backoff;
    size_t most_rounds;

    TAILQ_HEAD(, round) rounds; /* Oldest first. */
    size_t count;
    int64_t last_number;

    struct process {
        struct child *child;   /* Or NULL. */
        bool has_met_gpu;      /* It may have cached a library's failure. */
        bool is_waking;        /* It may be starting the driver, unseen by any round. */
        bool is_on_gpu;        /* The last steps that it took were there. */
        bool is_spoilt;        /* By a fault of the GPU, which lasts as long as it does. */
        uint64_t suspended_at; /* Or 0. */
    } process;
};

static void carry_on(struct supervisor *supervisor);

static void remove_round(struct supervisor *supervisor, struct round *round)
{
    TAILQ_REMOVE(&supervisor->rounds, round, link);
    supervisor->count--;
    json_decref(round->request);
    free(round);
}

static void dismiss_child(struct supervisor *supervisor, bool by_force)
{
    child_dismiss(supervisor->process.child, by_force);
    supervisor->process = (struct process){0};
    for (struct round *round = TAILQ_FIRST(&supervisor->rounds), *next; round; round = next) {
        next = TAILQ_NEXT(round, link);
        round->is_sent = false;
        round->part_done = 0;
        if (!round->context)
            remove_round(supervisor, round);
    }
}

static void on_idle(uv_timer_t *timer)
{
    dismiss_child(timer->data, false);
}

static void learn_health(struct supervisor *supervisor, const struct round *round,
                         enum tanhd_backend used)
{
    const struct runner_reasons before = supervisor->backoff->failed;
    backoff_learn(supervisor->backoff, &round->left_out, &round->passed_over, used,
                  (int64_t)uv_hrtime());
    for (enum tanhd_backend i = 0; i < TANHD_BACKENDS; i++) {
        const struct tanhd_error *now = &supervisor->backoff->failed.of[i];
        if (now->code != TANHD_OK && strcmp(now->message, before.of[i].message) != 0)
            supervisor->listener.on_health(i, now->message);
        else if (i == used && before.of[i].code != TANHD_OK)
            supervisor->listener.on_health(i, NULL);
    }
}

static void finish(struct supervisor *supervisor, struct round *round, struct round_result *result,
                   enum tanhd_backend used)
{
    if (round->reached_training) {
        learn_health(supervisor, round, used);
        struct runner_result backend =
            result->report.backend ? *result->report.backend : (struct runner_result){0};
        backend.passed_over = round->passed_over;
        if (round_report_set_backend(&result->report, &backend, &result->failure))
            result->end = ROUND_FAILED;
    }
    const double milliseconds = (double)(uv_hrtime() - round->started_at) / MILLISECOND;
    result->report.seconds = rint(milliseconds) / 1000;
    void *context = round->context;
    remove_round(supervisor, round);
    if (context)
        supervisor->listener.on_result(context, result);
    round_report_free(&result->report);
}

static void fail(struct supervisor *supervisor, struct round *round, const struct error *err)
{
    struct round_result result = {ROUND_FAILED, *err, .report = ROUND_REPORT_EMPTY};
    finish(supervisor, round, &result, TANHD_BACKENDS);
}

static bool is_on_gpu(const struct round *round)
{
    return round->backend != WIRE_NO_BACKEND &&
           tanhd_backend_is_gpu((enum tanhd_backend)round->backend);
}

/* A back end is blamed once in a round, so the attempts come to an end. */
static void blame(struct supervisor *supervisor, struct round *round, const char *how)
{
    if (!is_on_gpu(round) || round->passed_over.of[round->backend].code) {
        struct error err;
        error_set(&err, ERROR_TRAINING, "the trainer %s", how);
        fail(supervisor, round, &err);
        return;
    }
    struct tanhd_error *reason = &round->passed_over.of[round->backend];
    reason->code = TANHD_FAULT;
    snprintf(reason->message, sizeof reason->message,
             "the trainer %s while %s; if this repeats, look for GPU errors in dmesg and run "
             "\"tanhctl doctor\"",
             how, round->opening ? "starting this back end" : "training on this back end");
}

static void on_death(void *context, const char *how)
{
    struct supervisor *supervisor = context;
    size_t suspects = supervisor->process.is_waking;
    struct round *round;
    TAILQ_FOREACH (round, &supervisor->rounds, link) {
        suspects += round->is_sent;
        round->goes_alone = true;
    }
    dismiss_child(supervisor, true);
    if (suspects == 1 && supervisor->count > 0)
        blame(supervisor, TAILQ_FIRST(&supervisor->rounds), how);
    carry_on(supervisor);
}

static int64_t allowed_silence(const struct supervisor *supervisor, const struct round *round)
{
    if (!is_on_gpu(round))
        return CPU_HANG_AFTER;
    return supervisor->hang_after * (round->opening ? OPENING_FACTOR : 1);
}

static uint64_t deadline_of(const struct supervisor *supervisor, const struct round *round)
{
    return round->is_sent ? round->heard_at + (uint64_t)allowed_silence(supervisor, round)
                          : UINT64_MAX;
}

static const struct round *most_overdue(const struct supervisor *supervisor)
{
    const struct round *found = TAILQ_FIRST(&supervisor->rounds);
    struct round *round;
    TAILQ_FOREACH (round, &supervisor->rounds, link)
        found = deadline_of(supervisor, round) < deadline_of(supervisor, found) ? round : found;
    return found;
}

static void on_silence(uv_timer_t *timer)
{
    struct supervisor *supervisor = timer->data;
    char duration[UNITS_TEXT_SIZE], how[2 * UNITS_TEXT_SIZE];
    snprintf(how, sizeof how, "hung for %s",
             duration_format(allowed_silence(supervisor, most_overdue(supervisor)), duration));
    on_death(supervisor, how);
}

static void set_timer(struct supervisor *supervisor)
{
    const uint64_t now = uv_hrtime();
    uv_update_time(supervisor->timer.loop);
    if (!supervisor->process.child || supervisor->process.suspended_at) {
        uv_timer_stop(&supervisor->timer);
    } else if (supervisor->count == 0) {
        uv_timer_start(&supervisor->timer, on_idle, (uint64_t)(supervisor->keep_warm / MILLISECOND),
                       0);
    } else {
        const uint64_t deadline = deadline_of(supervisor, most_overdue(supervisor));
        uv_timer_start(&supervisor->timer, on_silence,
                       deadline > now ? (deadline - now) / MILLISECOND : 0, 0);
    }
}

static bool has_new_fault(const struct round *round)
{
    for (size_t i = 0; i < TANHD_BACKENDS; i++)
        if (round->passed_over.of[i].code == TANHD_FAULT && round->left_out.of[i].code == TANHD_OK)
            return true;
    return false;
}

static void take_progress(struct supervisor *supervisor, struct round *round, const json_t *message)
{
    struct process *process = &supervisor->process;
    wire_read_reasons(message, &round->passed_over);
    round->reached_training = process->has_met_gpu = true;
    round->heard_at = uv_hrtime();
    if (round->opening)
        round->stepping_since = round->heard_at;
    round->backend = (int)json_integer_value(json_object_get(message, "backend"));
    round->opening = json_is_true(json_object_get(message, "opening"));
    round->part_done =
        round->backend == WIRE_NO_BACKEND ? 0 : json_real_value(json_object_get(message, "done"));
    process->is_waking = false;
    process->is_spoilt |= has_new_fault(round);
    if (round->backend != WIRE_NO_BACKEND && (!round->opening || !is_on_gpu(round)))
        process->is_on_gpu = is_on_gpu(round);
}

static void take_result(struct supervisor *supervisor, struct round *round, const json_t *message,
                        const struct line *bytes)
{
    if (round->reached_training)
        wire_read_reasons(message, &round->passed_over);
    struct round_result result = {.file = bytes->text, .size = bytes->size};
    if (round_report_from_json(&result.report, json_object_get(message, "report"),
                               &result.failure) ||
        message_check(message, &result.failure))
        result.end = ROUND_FAILED;
    else
        result.end =
            json_is_true(json_object_get(message, "judged")) ? ROUND_JUDGED : ROUND_TOO_FEW_ROWS;
    supervisor_suspend(supervisor, false); /* Its result may have been on the way. */
    supervisor->process.is_spoilt |= has_new_fault(round);
    const bool trained = result.end != ROUND_FAILED && round->reached_training;
    const json_int_t used = json_integer_value(json_object_get(message, "backend"));
    finish(supervisor, round, &result, trained ? (enum tanhd_backend)used : TANHD_BACKENDS);
}

static void on_message(void *context, json_t *message, const struct line *bytes)
{
    struct supervisor *supervisor = context;
    const json_int_t number = json_integer_value(json_object_get(message, "round"));
    struct round *round = TAILQ_FIRST(&supervisor->rounds);
    while (round && round->number != number)
        round = TAILQ_NEXT(round, link);
    if (round && json_object_get(message, "ok"))
        take_result(supervisor, round, message, bytes);
    else if (round)
        take_progress(supervisor, round, message);
    carry_on(supervisor);
}

static int send_request(struct supervisor *supervisor, json_t *request, struct error *err)
{
    struct process *process = &supervisor->process;
    const struct child_listener listener = {on_message, on_death, supervisor};
    if (!process->child)
        process->child = child_start(supervisor->timer.loop, &listener, err);
    if (!process->child || child_send(process->child, request, err))
        return -1;
    if (json_is_true(json_object_get(request, "wakes_gpu")) && !process->has_met_gpu)
        process->is_waking = process->has_met_gpu = true;
    return 0;
}

/* While it waited for its turn, another round may have found a back end at fault. */
static void send_round(struct supervisor *supervisor, struct round *round)
{
    backoff_leave_out(supervisor->backoff, (int64_t)round->started_at, &round->left_out);
    for (size_t i = 0; i < TANHD_BACKENDS; i++)
        if (round->left_out.of[i].code != TANHD_OK)
            round->passed_over.of[i] = round->left_out.of[i];
    round->backend = WIRE_NO_BACKEND;
    round->heard_at = uv_hrtime();
    wire_write_reasons(round->request, &round->passed_over);
    if (round->goes_alone)
        json_object_del(round->request, "wakes_gpu");
    struct error err;
    round->is_sent = send_request(supervisor, round->request, &err) == 0;
    if (!round->is_sent)
        fail(supervisor, round, &err);
}

/* After any change: gives up a process that is of no more use, and sends what may go now. */
static void carry_on(struct supervisor *supervisor)
{
    size_t sent = 0, wanted = 0;
    struct round *round;
    TAILQ_FOREACH (round, &supervisor->rounds, link) {
        // NOLINTNEXTLINE(clang-analyzer-unix.Malloc): it cannot follow TAILQ_REMOVE.
        sent += round->is_sent;
        wanted += round->is_sent && round->context;
    }
    if (wanted == 0 && (sent > 0 || supervisor->process.is_spoilt))
        dismiss_child(supervisor, true);
    while (supervisor->count > 0 && !TAILQ_FIRST(&supervisor->rounds)->is_sent)
        send_round(supervisor, TAILQ_FIRST(&supervisor->rounds));
    set_timer(supervisor);
}

bool supervisor_is_idle(const struct supervisor *supervisor)
{
    return supervisor->count == 0;
}

static bool retries_a_backend(const struct supervisor *supervisor)
{
    struct runner_reasons left_out;
    return backoff_leave_out(supervisor->backoff, (int64_t)uv_hrtime(), &left_out);
}

bool supervisor_has_room(const struct supervisor *supervisor)
{
    const struct process *process = &supervisor->process;
    struct round *round;
    TAILQ_FOREACH (round, &supervisor->rounds, link)
        if (round->goes_alone || !round->context)
            return false;
    return supervisor->count == 0 ||
           (supervisor->count < supervisor->most_rounds && process->is_on_gpu &&
            !process->is_spoilt && !process->suspended_at && !retries_a_backend(supervisor));
}

void supervisor_run(struct supervisor *supervisor, const struct train_request *request,
                    void *context)
{
    struct round *round = calloc(1, sizeof *round);
    if (!round) {
        struct round_result result = {ROUND_FAILED, .report = ROUND_REPORT_EMPTY};
        error_no_memory(&result.failure);
        supervisor->listener.on_result(context, &result);
        return;
    }
    if (supervisor->count == 0 && supervisor->process.has_met_gpu && retries_a_backend(supervisor))
        dismiss_child(supervisor, false);
    const size_t most = ROUNDS_A_THREAD * (size_t)request->settings->threads;
    supervisor->most_rounds = most < SUPERVISOR_MOST_ROUNDS ? most : SUPERVISOR_MOST_ROUNDS;
    supervisor->keep_warm = request->settings->keep_warm;
    round->context = context;
    round->number = ++supervisor->last_number;
    round->request = wire_write_request(request, round->number);
    round->started_at = uv_hrtime();
    TAILQ_INSERT_TAIL(&supervisor->rounds, round, link);
    supervisor->count++;
    send_round(supervisor, round);
    carry_on(supervisor);
}

void supervisor_warm_up(struct supervisor *supervisor, const struct train_request *request)
{
    const struct settings *settings = request->settings;
    if (supervisor->count > 0 || settings->device == RUNNER_CPU || settings->keep_warm == 0 ||
        supervisor->backoff->failed.of[TANHD_CUDA_FUSED].code != TANHD_OK)
        return;
    if (!supervisor->process.has_met_gpu) {
        struct error ignored; /* The round will meet it too. */
        json_t *message = wire_write_request(
            &(struct train_request){settings, request->state, "", .wakes_gpu = true},
            WIRE_NO_ROUND);
        send_request(supervisor, message, &ignored);
        json_decref(message);
    }
    supervisor->keep_warm = settings->keep_warm;
    set_timer(supervisor);
}

static struct round *find_round(const struct supervisor *supervisor, const void *context)
{
    struct round *round = TAILQ_FIRST(&supervisor->rounds);
    while (round->context != context)
        round = TAILQ_NEXT(round, link);
    return round;
}

struct round_progress supervisor_progress(const struct supervisor *supervisor, const void *context)
{
    const struct round *round = find_round(supervisor, context);
    const uint64_t held = supervisor->process.suspended_at, now = held ? held : uv_hrtime();
    struct round_progress progress = {.elapsed = (int64_t)(now - round->started_at)};
    if (round->part_done > 0 && now > round->stepping_since)
        progress.remaining = (int64_t)fmin(
            (double)(now - round->stepping_since) * (1 / round->part_done - 1), 36500.0 * DAY);
    return progress;
}

void supervisor_suspend(struct supervisor *supervisor, bool suspends)
{
    struct process *process = &supervisor->process;
    if (!process->child || suspends == (process->suspended_at != 0))
        return;
    child_suspend(process->child, suspends);
    const uint64_t now = uv_hrtime(), held = suspends ? 0 : now - process->suspended_at;
    struct round *round;
    TAILQ_FOREACH (round, &supervisor->rounds, link) {
        round->started_at += held;
        round->stepping_since += held;
        round->heard_at = now;
    }
    process->suspended_at = suspends ? now : 0;
    set_timer(supervisor);
}

void supervisor_abandon(struct supervisor *supervisor, const void *context)
{
    struct round *round = find_round(supervisor, context);
    round->context = NULL;
    if (!round->is_sent)
        remove_round(supervisor, round);
    carry_on(supervisor);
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
    TAILQ_INIT(&supervisor->rounds);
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

void supervisors_stop(struct supervisor *const *supervisors, size_t count, uv_loop_t *loop)
{
    for (size_t i = 0; i < count && supervisors[i]; i++) {
        struct round *round;
        TAILQ_FOREACH (round, &supervisors[i]->rounds, link)
            round->context = NULL;
        dismiss_child(supervisors[i], true);
        uv_close((uv_handle_t *)&supervisors[i]->timer, on_closed);
    }
    child_abandon_all(loop);
}

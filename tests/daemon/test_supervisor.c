/* The supervisor starts its own program as the trainer. Here that is this test, which then plays a
 * trainer whose GPU back ends misbehave as the order's model name says. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "config/load.h"
#include "protocol/client.h"
#include "protocol/message.h"
#include "protocol/reports.h"
#include "trainer/supervisor.h"

static json_int_t round_number; /* Of the request that the stand-in trainer is at. */

static void send_line(struct stream *daemon, json_t *message, const struct runner_reasons *reasons)
{
    struct error err;
    json_object_set_new(message, "round", json_integer(round_number));
    wire_write_reasons(message, reasons);
    stream_send(daemon, message, &err);
    json_decref(message);
}

/* The stand-in trainer passes these two in fields of its report. */
#define BACKEND_USED "steps"
#define TRAINER_PID "rows"

/* The script has a letter for each back end: works, crashes, hangs, reports a fault, declines. */
static int act_out(struct stream *daemon, const char *script, struct runner_reasons *reasons)
{
    for (int i = 0; i < TANHD_BACKENDS; i++) {
        if (reasons->of[i].code != TANHD_OK)
            continue;
        send_line(daemon, json_pack("{s:i, s:b}", "backend", i, "opening", false), reasons);
        if (script[i] == 'w')
            return i;
        if (script[i] == 'c')
            raise(SIGKILL);
        if (script[i] == 'h')
            pause();
        reasons->of[i] =
            (struct tanhd_error){script[i] == 'f' ? TANHD_FAULT : TANHD_DECLINED, "scripted"};
    }
    abort();
}

static int play_trainer(void)
{
    struct stream daemon = stream_open(WIRE_SOCKET);
    struct error err;
    struct train_request request;
    for (json_t *message; (message = stream_receive(&daemon, &err)); json_decref(message)) {
        struct runner_reasons reasons = {0};
        round_number = json_integer_value(json_object_get(message, "round"));
        wire_read_reasons(message, &reasons);
        if (wire_read_request(message, &request, &err))
            abort();
        const int used = act_out(&daemon, request.model, &reasons);
        send_line(&daemon,
                  json_pack("{s:b, s:i, s:i, s:{s:i, s:i}}", "ok", true, "backend", used, "size", 3,
                            "report", BACKEND_USED, used, TRAINER_PID, (int)getpid()),
                  &reasons);
        stream_send_bytes(&daemon, "a\nb", 3, &err);
        wire_free_request(&request);
    }
    stream_close(&daemon);
    return 0;
}

static struct {
    uv_loop_t loop;
    struct settings *settings;
    struct supervisor *supervisor;
    struct backoff backoff;
    json_t *report;
    struct error failure;
    int failures_logged, recoveries_logged;
} rig;

static void on_result(void *context, struct round_result *result)
{
    if (context != &rig) {
        *(int *)context = result->end == ROUND_FAILED ? -1 : 1;
        return;
    }
    rig.report = round_report_to_json(&result->report);
    rig.failure = result->end == ROUND_FAILED ? result->failure : (struct error){0};
    if (result->end != ROUND_FAILED)
        assert_memory_equal(result->file, "a\nb", 3);
}

static void on_health(enum tanhd_backend backend, const char *reason)
{
    (void)backend;
    ++*(reason ? &rig.failures_logged : &rig.recoveries_logged);
}

static int set_up(void **state)
{
    (void)state;
    static const struct supervisor_listener listener = {on_result, on_health};
    memset(&rig, 0, sizeof rig);
    uv_loop_init(&rig.loop);
    rig.settings = settings_parse("", "test", "/", NULL, &rig.failure);
    rig.supervisor = supervisor_start(&rig.loop, &listener, &rig.backoff, &rig.failure);
    return 0;
}

static int set_up_impatient(void **state)
{
    setenv("TANHD_HANG_SECONDS", "0.2", 1);
    set_up(state);
    return unsetenv("TANHD_HANG_SECONDS");
}

static int tear_down(void **state)
{
    (void)state;
    supervisors_stop(&rig.supervisor, 1, &rig.loop);
    uv_run(&rig.loop, UV_RUN_DEFAULT);
    json_decref(rig.report);
    settings_free(rig.settings);
    return uv_loop_close(&rig.loop);
}

static json_int_t reported(const char *key)
{
    return json_integer_value(json_object_get(rig.report, key));
}

/* Returns the back end that finished the round. */
static json_int_t run_round(const char *script)
{
    json_decref(rig.report);
    rig.report = NULL;
    supervisor_run(rig.supervisor, &(struct train_request){rig.settings, "/", .model = script},
                   &rig);
    while (!rig.report)
        uv_run(&rig.loop, UV_RUN_ONCE);
    return reported(BACKEND_USED);
}

static void check_reason(size_t index, const char *words)
{
    const json_t *entry = json_array_get(json_object_get(rig.report, "passed_over"), index);
    assert_non_null(strstr(json_string_value(json_object_get(entry, "reason")), words));
}

static void a_crash_on_the_gpu_is_redone_on_the_next_back_end(void **state)
{
    (void)state;
    assert_int_equal(run_round("ccww"), TANHD_CPU_VECTOR);
    check_reason(0, "killed by signal 9");
    check_reason(1, "killed by signal 9");
}

static void a_hang_on_the_gpu_is_redone_with_the_earlier_reasons_kept(void **state)
{
    (void)state;
    assert_int_equal(run_round("dhww"), TANHD_CPU_VECTOR);
    check_reason(1, "hung for 200ms");
}

static void a_crash_on_the_cpu_fails_the_round_but_not_the_next(void **state)
{
    (void)state;
    run_round("ddcw");
    assert_int_equal(rig.failure.code, ERROR_TRAINING);
    assert_int_equal(run_round("ddww"), TANHD_CPU_VECTOR);
}

static void a_back_end_that_declines_is_asked_again_in_the_same_process(void **state)
{
    (void)state;
    assert_int_equal(run_round("dwww"), TANHD_CUDA_BLAS);
    const json_int_t pid = reported(TRAINER_PID);
    assert_int_equal(run_round("wwww"), TANHD_CUDA_FUSED);
    assert_int_equal(reported(TRAINER_PID), pid);
    assert_int_equal(rig.failures_logged, 0);
}

static void a_fault_is_left_out_until_its_retry_each_time_in_a_new_process(void **state)
{
    (void)state;
    assert_int_equal(run_round("fwww"), TANHD_CUDA_BLAS);
    json_int_t pid = reported(TRAINER_PID);
    assert_int_equal(run_round("wwww"), TANHD_CUDA_BLAS);
    check_reason(0, "scripted");
    assert_int_not_equal(reported(TRAINER_PID), pid);

    pid = reported(TRAINER_PID);
    backoff_reset(&rig.backoff, RUNNER_AUTO);
    assert_int_equal(run_round("fwww"), TANHD_CUDA_BLAS);
    assert_int_not_equal(reported(TRAINER_PID), pid);
    backoff_reset(&rig.backoff, RUNNER_AUTO);
    assert_int_equal(run_round("wwww"), TANHD_CUDA_FUSED);
    assert_int_equal(rig.failures_logged, 1);
    assert_int_equal(rig.recoveries_logged, 1);
}

static void start_beside(const char *script, int *outcome)
{
    assert_true(supervisor_has_room(rig.supervisor));
    supervisor_run(rig.supervisor, &(struct train_request){rig.settings, "/", .model = script},
                   outcome);
}

static void run_until_idle(void)
{
    while (!supervisor_is_idle(rig.supervisor))
        uv_run(&rig.loop, UV_RUN_ONCE);
}

static void a_crash_in_company_fails_only_the_round_that_caused_it(void **state)
{
    (void)state;
    int outcomes[3] = {0};
    run_round("wwww");
    start_beside("ddcw", &outcomes[0]);
    start_beside("wwww", &outcomes[1]);
    start_beside("wwww", &outcomes[2]);
    run_until_idle();
    assert_memory_equal(outcomes, ((int[]){-1, 1, 1}), sizeof outcomes);
    assert_int_equal(rig.failures_logged, 0);
}

static void an_abandoned_round_gives_no_result_and_spares_the_others(void **state)
{
    (void)state;
    int outcomes[2] = {0};
    run_round("wwww");
    start_beside("wwww", &outcomes[0]);
    start_beside("hwww", &outcomes[1]);
    supervisor_abandon(rig.supervisor, &outcomes[1]);
    run_until_idle();
    assert_memory_equal(outcomes, ((int[]){1, 0}), sizeof outcomes);
    assert_int_equal(rig.failures_logged, 0);
}

static void rounds_on_the_cpu_go_one_at_a_time(void **state)
{
    (void)state;
    int outcome;
    run_round("ddww");
    start_beside("ddww", &outcome);
    assert_false(supervisor_has_room(rig.supervisor));
}

static void the_delay_doubles_up_to_a_limit_and_starts_again_after_a_success(void **state)
{
    (void)state;
    struct backoff backoff = {.first_delay = MINUTE};
    const struct runner_reasons none = {0}, failed = {{{TANHD_UNAVAILABLE, "no driver"}}};
    struct runner_reasons left_out;
    int64_t now = 0, retry_at;
    for (int i = 0; i < 12; i++, now = retry_at) {
        backoff_learn(&backoff, &none, &failed, TANHD_CPU_VECTOR, now);
        assert_true(backoff_gpu_retry(&backoff, &retry_at));
        assert_int_equal(retry_at - now, i < 8 ? MINUTE << i : BACKOFF_LONGEST);
        assert_false(backoff_leave_out(&backoff, retry_at - 1, &left_out));
        backoff_learn(&backoff, &left_out, &left_out, TANHD_CPU_VECTOR, retry_at - 1);
        assert_true(backoff_leave_out(&backoff, retry_at, &left_out));
    }
    backoff_learn(&backoff, &none, &none, TANHD_CUDA_FUSED, now);
    assert_false(backoff_gpu_retry(&backoff, &retry_at));
    backoff_learn(&backoff, &none, &failed, TANHD_CPU_VECTOR, now);
    assert_int_equal(backoff.retry_at[TANHD_CUDA_FUSED], now + MINUTE);
}

#define round_test(test) cmocka_unit_test_setup_teardown(test, set_up, tear_down)

int main(int argc, char **argv)
{
    if (argc == 2 && strcmp(argv[1], WIRE_FLAG) == 0)
        return play_trainer();
    const struct CMUnitTest tests[] = {
        round_test(a_crash_on_the_gpu_is_redone_on_the_next_back_end),
        cmocka_unit_test_setup_teardown(a_hang_on_the_gpu_is_redone_with_the_earlier_reasons_kept,
                                        set_up_impatient, tear_down),
        round_test(a_crash_on_the_cpu_fails_the_round_but_not_the_next),
        round_test(a_back_end_that_declines_is_asked_again_in_the_same_process),
        round_test(a_fault_is_left_out_until_its_retry_each_time_in_a_new_process),
        round_test(a_crash_in_company_fails_only_the_round_that_caused_it),
        round_test(an_abandoned_round_gives_no_result_and_spares_the_others),
        round_test(rounds_on_the_cpu_go_one_at_a_time),
        cmocka_unit_test(the_delay_doubles_up_to_a_limit_and_starts_again_after_a_success),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

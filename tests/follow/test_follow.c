/* libtanhd-follow, the very library that is installed, against a stand-in for the daemon. */
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>

#include <tanhd/follow.h>

#include "expect.h"
#include "guard.h"
#include "publisher.h"

#define OK "{\"ok\":true}\n"
#define DEADLINE_SECONDS 120 /* Only a failing test waits this long. */
#define VERSIONS 300

/* With these, version n predicts y = 21 n from a and b. */
static const char *const feature_names[] = {"spare", "B", "a"}, *const output_names[] = {"z", "y"};
static const double features[] = {3, 2, 1};

static struct publisher publisher;
static struct tanhd_follower *follower;
static struct tanhd_error err;

static struct tanhd_follow_options usual_options(void)
{
    return (struct tanhd_follow_options){
        publisher.address.sun_path, "m", feature_names, 3, output_names, 2};
}

static int start(void **unused)
{
    (void)unused;
    publisher_open(&publisher);
    const struct tanhd_follow_options options = usual_options();
    follower = tanhd_follow(&options, &err);
    return follower ? 0 : -1;
}

static int start_connected(void **unused)
{
    const int result = start(unused);
    publisher_listen(&publisher, 1);
    publisher_accept(&publisher, OK);
    return result;
}

static int stop(void **unused)
{
    (void)unused;
    tanhd_follower_close(follower);
    publisher_close(&publisher);
    return 0;
}

/* "" waits for there to be no problem. */
static void await_status(bool connected, int64_t version, const char *problem)
{
    for (;; usleep(500)) {
        struct tanhd_follower_status status;
        tanhd_follower_status(follower, &status);
        if (status.connected == connected && status.version == version &&
            (*problem ? strstr(status.problem, problem) != NULL : !*status.problem))
            return;
    }
}

static void expect_prediction(int64_t version, double y)
{
    double outputs[2];
    assert_int_equal(tanhd_follower_predict(follower, features, outputs), version);
    expect_near(outputs[0], -y);
    expect_near(outputs[1], y);
}

static void it_waits_for_the_daemon_then_the_model_then_a_version(void **unused)
{
    (void)unused;
    await_status(false, TANHD_NO_VERSION, "is tanhd running?");
    publisher_listen(&publisher, 1);
    publisher_accept(&publisher, "{\"ok\":false,\"error\":{\"message\":\"no model m\"}}\n");
    await_status(false, TANHD_NO_VERSION, "no model m");
    publisher_accept(&publisher, OK);
    await_status(true, TANHD_NO_VERSION, "no version yet");
    assert_int_equal(tanhd_follower_wait(follower, 1, &err), -1);
    assert_int_equal(err.code, TANHD_UNAVAILABLE);
    expect_text_has(err.message, "no version yet");
    assert_int_equal(tanhd_follower_predict(follower, features, NULL), TANHD_NO_VERSION);

    publisher_send_version(&publisher, 7, "a", "b");
    assert_int_equal(tanhd_follower_wait(follower, 1000 * DEADLINE_SECONDS, &err), 0);
    expect_prediction(7, 147);
}

static void columns_go_by_name_and_a_version_that_does_not_fit_is_passed_over(void **unused)
{
    (void)unused;
    publisher_send_version(&publisher, 1, "a", "spares");
    assert_int_equal(tanhd_follower_wait(follower, 1000 * DEADLINE_SECONDS, &err), -1);
    assert_int_equal(err.code, TANHD_INVALID);
    assert_string_equal(err.message, "passing over version 1 of m: this program gives no feature "
                                     "\"spares\"; the nearest is \"spare\"");
    publisher_send_version(&publisher, 2, "b", "spare");
    await_status(true, 2, "");
    expect_prediction(2, 64);
    publisher_send_version(&publisher, 3, "a", "c");
    await_status(true, 2, "passing over version 3");
    expect_prediction(2, 64);
}

static void the_last_good_version_outlasts_bad_events_and_lost_connections(void **unused)
{
    (void)unused;
    publisher_send_version(&publisher, 5, "a", "b");
    publisher_send(&publisher, "{\"event\":\"model\",\"version\":6,\"data\":\"AAAA\"}\n");
    await_status(true, 5, "passing over version 6");
    publisher_send(&publisher, "{\"event\":\"model\",\"version\":7}\n");
    await_status(true, 5, "lacks its version or its data");
    publisher_send(&publisher, "not JSON\n");
    await_status(false, 5, "bad JSON");
    publisher_accept(&publisher, OK "{\"event\":\"model\",\"version\":8,\"da");
    expect_prediction(5, 105);

    publisher_accept(&publisher, OK);
    publisher_send_version(&publisher, 4, "a", "b");
    await_status(true, 4, "");
    expect_prediction(4, 84);
}

static void numbers_that_are_not_finite_give_no_prediction(void **unused)
{
    (void)unused;
    publisher_send_version(&publisher, 1, "a", "b");
    await_status(true, 1, "");
    double outputs[2] = {5, 5};
    assert_true(tanhd_follower_predict(follower, (double[]){0, NAN, 0}, outputs) ==
                TANHD_NOT_FINITE);
    assert_true(tanhd_follower_predict(follower, (double[]){0, 1e38, 0}, outputs) ==
                TANHD_NOT_FINITE);
    expect_near(outputs[0], 5);
    assert_int_equal(tanhd_follower_predict(follower, (double[]){NAN, 2, 1}, outputs), 1);
}

static void expect_refusal(struct tanhd_follow_options options, const char *message)
{
    assert_null(tanhd_follow(&options, &err));
    assert_int_equal(err.code, TANHD_INVALID);
    expect_text_has(err.message, message);
}

static void bad_options_are_refused(void **unused)
{
    (void)unused;
    struct tanhd_follow_options options = usual_options();
    options.outputs = (const char *[]){"y", " Y"};
    expect_refusal(options, "the output \"y\" is named twice");
    options.outputs = (const char *[]){"y", NULL};
    expect_refusal(options, "output 1: ");
    options.feature_count = 0;
    expect_refusal(options, "name at least one feature");
    options.model = NULL;
    expect_refusal(options, "the model: ");
}

/* As when systemd holds the socket of a daemon that does not start. stop() must return. */
static void closing_does_not_wait_for_a_full_backlog(void **unused)
{
    (void)unused;
    publisher_listen(&publisher, 0);
    const struct tanhd_follow_options options = usual_options();
    struct tanhd_follower *other = tanhd_follow(&options, &err);
    for (struct tanhd_follower_status a = {0}, b = {0};
         !strstr(a.problem, "temporarily") && !strstr(b.problem, "temporarily"); usleep(500)) {
        tanhd_follower_status(follower, &a);
        tanhd_follower_status(other, &b);
    }
    tanhd_follower_close(other);
}

struct loop {
    _Atomic int64_t version;
    size_t swaps, mistakes;
};

static void predict_until_the_last_version(void *context)
{
    struct loop *loop = context;
    while (loop->version < VERSIONS) {
        double outputs[2] = {0, 0};
        const int64_t version = tanhd_follower_predict(follower, features, outputs);
        const double y = 21 * (double)version;
        loop->mistakes += version < loop->version || outputs[0] != -y || outputs[1] != y;
        loop->swaps += version != loop->version;
        loop->version = version;
    }
}

static void skip_if_unguarded(const struct guard *guard)
{
    if (!guard->unguarded)
        return;
    print_message("skipped: %s\n", guard->unguarded);
    skip();
}

static void versions_change_with_no_allocation_lock_or_system_call(void **unused)
{
    (void)unused;
    struct loop loop = {0};
    struct guard guard = {.work = predict_until_the_last_version, .context = &loop};
    guard_start(&guard);
    for (int version = 1; version <= VERSIONS; version++) {
        if (version % 100 == 50)
            publisher_accept(&publisher, OK);
        publisher_send_version(&publisher, version, "a", "b");
        while (version % 10 == 0 && loop.version < version)
            usleep(500);
    }
    guard_join(&guard);
    assert_int_equal(loop.mistakes, 0);
    assert_in_range(loop.swaps, VERSIONS / 10, VERSIONS);
    skip_if_unguarded(&guard);
    assert_int_equal(guard.allocations, 0);
    assert_int_equal(guard.locks, 0);
    assert_int_equal(guard.system_calls, 0);
}

/* Each happens inside a shared library, as it would in a prediction. */
static void misbehave(void *unused)
{
    (void)unused;
    struct tanhd_follower_status status;
    tanhd_follower_status(follower, &status);
    json_decref(json_integer(1));
    sched_yield();
}

static void the_guard_notices_all_three(void **unused)
{
    (void)unused;
    struct guard guard = {.work = misbehave};
    guard_start(&guard);
    guard_join(&guard);
    skip_if_unguarded(&guard);
    assert_true(guard.allocations > 0 && guard.locks > 0 && guard.system_calls > 0);
}

#define FROM(setup, test) cmocka_unit_test_setup_teardown(test, setup, stop)

int main(void)
{
    alarm(DEADLINE_SECONDS);
    const struct CMUnitTest tests[] = {
        FROM(start_connected, versions_change_with_no_allocation_lock_or_system_call),
        FROM(start_connected, the_guard_notices_all_three),
        FROM(start, it_waits_for_the_daemon_then_the_model_then_a_version),
        FROM(start_connected, columns_go_by_name_and_a_version_that_does_not_fit_is_passed_over),
        FROM(start_connected, the_last_good_version_outlasts_bad_events_and_lost_connections),
        FROM(start_connected, numbers_that_are_not_finite_give_no_prediction),
        FROM(start, bad_options_are_refused),
        FROM(start, closing_does_not_wait_for_a_full_backlog),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

/* tanhctl doctor */
#include <getopt.h>
#include <stdio.h>

#include <sqlite3.h>
#include <uv.h>

#include "bench/selftest.h"
#include "commands/command.h"
#include "commands/devices.h"
#include "protocol/message.h"

static json_t *describe(enum tanhd_backend backend, const struct selftest *test)
{
    const bool usable = test->problem.code == TANHD_OK;
    return json_pack("{ss sb so* so* so* so*}", "backend", tanhd_backend_name(backend), "usable",
                     usable, "reason", usable ? NULL : message_text(test->problem.message),
                     "details", *test->details ? message_text(test->details) : NULL, "tanh_error",
                     json_real(test->tanh_error), "loss", json_real(test->loss));
}

static void show(enum tanhd_backend backend, const struct selftest *test)
{
    if (test->problem.code == TANHD_OK)
        ctl_say("%-14s works: tanh within %.1e, and a sine learned to a loss of %.1e",
                tanhd_backend_name(backend), test->tanh_error, test->loss);
    else
        ctl_say("%-14s cannot be used: %s", tanhd_backend_name(backend), test->problem.message);
    if (*test->details)
        ctl_say("%-14s %s", "", test->details);
    fflush(stdout);
}

/* A machine with no GPU is healthy; one whose GPU misbehaves, or that cannot train, is not. */
static int run_doctor(const struct ctl *ctl, int argc, char **argv)
{
    static const struct option flags[] = {{"quick", no_argument, NULL, 'q'}, {0}};
    bool is_quick = false;
    for (int option; (option = getopt_long(argc, argv, "", flags, NULL)) != -1; is_quick = true)
        if (option != 'q')
            return ctl_bad_option(ctl);
    if (optind < argc)
        return ctl_usage(ctl, "unexpected \"%s\"", argv[optind]);
    if (!ctl->json)
        ctl_say("tanhd %s, with SQLite %s, libuv %s and Jansson %s", TANHD_VERSION,
                sqlite3_libversion(), uv_version_string(), JANSSON_VERSION);
    const struct tanhd_options options = {.kernel_cache = user_kernel_cache()};
    json_t *backends = json_array();
    const char *first = NULL;
    bool faulty = false, has_gpu = false;
    for (enum tanhd_backend backend = 0; backend < TANHD_BACKENDS; backend++) {
        struct selftest test;
        selftest_run(backend, &options, &test);
        json_array_append_new(backends, describe(backend, &test));
        if (!ctl->json)
            show(backend, &test);
        if (!first && test.problem.code == TANHD_OK)
            first = tanhd_backend_name(backend);
        has_gpu |= tanhd_backend_is_gpu(backend) && test.problem.code == TANHD_OK;
        faulty |= test.problem.code == TANHD_FAULT;
    }
    const bool healthy = first && !faulty;
    json_t *report =
        json_pack("{sb ss? so s{ss ss ss ss}}", "ok", healthy, "backend", first, "backends",
                  backends, "versions", "tanhd", TANHD_VERSION, "sqlite", sqlite3_libversion(),
                  "libuv", uv_version_string(), "jansson", JANSSON_VERSION);
    if (healthy && !is_quick)
        devices_compare(ctl, has_gpu, true, report);
    if (ctl->json)
        ctl_print_json(report);
    else if (first)
        ctl_say("As this user, small networks train on %s.", first);
    json_decref(report);
    return healthy ? EXIT_DONE : EXIT_FAILED;
}

const struct command doctor_command = {
    .name = "doctor",
    .arguments = "[--quick]",
    .summary = "Test every back end, time a round on each device, and say what to fix",
    .help = "  --quick  do not time the rounds\n"
            "\n"
            "Access to the GPU depends on the user, so run it as the daemon's:\n"
            "\n"
            "  sudo -u tanhd tanhctl doctor\n",
    .run = run_doctor,
};

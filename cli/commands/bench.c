/* tanhctl bench */
#include <getopt.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/units.h"
#include "bench/workload.h"
#include "commands/command.h"
#include "commands/devices.h"
#include "commands/remote.h"
#include "protocol/message.h"

#define ROUND "round" /* Named as a workload is. */

enum {
    PREDICTING_MEMBERS = 8
};

struct bench {
    const struct ctl *ctl;
    struct runner runner; /* What each run starts from. */
    bool wanted[TANHD_BACKENDS], any_named;
    uint32_t steps;
    double seconds;

    json_t *report, *results, *passed_over;
    bool broken[TANHD_BACKENDS];
    char details[TANHD_BACKENDS][TANHD_MESSAGE_SIZE];
};

static int want_backend(struct bench *bench, const char *name, struct error *err)
{
    enum tanhd_backend backend;
    if (runner_find_backend(name, &backend, err) < 0)
        return -1;
    bench->wanted[backend] = bench->any_named = true;
    return 0;
}

static int read_amount(const char *text, double low, double high, double *amount, struct error *err)
{
    if (number_parse(text, amount) && *amount >= low && *amount <= high)
        return 0;
    return error_set(err, ERROR_CONFIG, "\"%s\" is not a number from %g to %g", text, low, high);
}

static int read_option(struct bench *bench, int option, const char *text, struct error *err)
{
    double amount = 0;
    int64_t bytes = 0;
    switch (option) {
    case 'b':
        return want_backend(bench, text, err);
    case 'f':
        bench->runner.engine.fp32 = true;
        return 0;
    case 's':
        return read_amount(text, 0.001, 60, &bench->seconds, err);
    case 'n':
        if (read_amount(text, 1, 1e9, &amount, err))
            return -1;
        bench->steps = (uint32_t)amount;
        return 0;
    case 't':
        if (read_amount(text, 1, TANHD_MAX_MEMBERS, &amount, err))
            return -1;
        bench->runner.engine.threads = (unsigned)amount;
        return 0;
    default:
        if (size_parse(text, &bytes, err))
            return -1;
        bench->runner.engine.max_shared_memory = (size_t)bytes;
        return 0;
    }
}

static int read_arguments(struct bench *bench, int argc, char **argv)
{
    static const struct option options[] = {
        {"backend", required_argument, NULL, 'b'},
        {"fp32", no_argument, NULL, 'f'},
        {"seconds", required_argument, NULL, 's'},
        {"steps", required_argument, NULL, 'n'},
        {"threads", required_argument, NULL, 't'},
        {"shared-memory", required_argument, NULL, 'm'},
        {0},
    };
    struct error err;
    for (int option, index; (option = getopt_long(argc, argv, "", options, &index)) != -1;) {
        if (option == '?')
            return ctl_bad_option(bench->ctl);
        if (read_option(bench, option, optarg, &err) < 0)
            return ctl_usage(bench->ctl, "--%s: %s", options[index].name, err.message);
    }
    const char *forced = getenv("TANHD_BACKEND");
    if (!bench->any_named && forced && *forced && want_backend(bench, forced, &err) < 0)
        return ctl_usage(bench->ctl, "TANHD_BACKEND: %s", err.message);
    unsetenv("TANHD_BACKEND");
    for (int i = optind; i < argc; i++)
        if (!workload_find(argv[i]) && strcmp(argv[i], ROUND) != 0)
            return ctl_usage(bench->ctl, "no workload \"%s\"", argv[i]);
    return EXIT_DONE;
}

static void note_timing(struct bench *bench, const struct workload *workload,
                        const struct runner *runner, const struct workload_timing *timing)
{
    const char *name = tanhd_backend_name(runner->result.used);
    json_array_append_new(
        bench->results,
        json_pack("{ss ss sI sI sI sI ss so sI sf so?}", "workload", workload->name, "layers",
                  workload->layers, "inputs", (json_int_t)workload->inputs, "batch",
                  (json_int_t)workload->batch, "rows", (json_int_t)workload->rows, "members",
                  (json_int_t)timing->members, "backend", name, "details",
                  message_text(runner->result.details), "steps", (json_int_t)timing->steps,
                  "microseconds", timing->step_seconds * 1e6, "loss", json_real(timing->loss)));
    if (!*bench->details[runner->result.used])
        memcpy(bench->details[runner->result.used], runner->result.details,
               sizeof runner->result.details);
    if (!bench->ctl->json)
        ctl_say("%-12s %-14s %12.2f %10u %9.1e", workload->name, name, timing->step_seconds * 1e6,
                timing->steps, timing->loss);
}

static void time_on(struct bench *bench, const struct workload *workload,
                    enum tanhd_backend backend)
{
    struct runner runner = bench->runner;
    for (enum tanhd_backend other = 0; other < TANHD_BACKENDS; other++)
        runner.result.passed_over.of[other].code = other == backend ? TANHD_OK : TANHD_DECLINED;
    struct workload_timing timing;
    struct error err;
    if (workload_time(workload, &runner, bench->steps, bench->seconds, &timing, &err) == 0) {
        note_timing(bench, workload, &runner, &timing);
        return;
    }
    const struct tanhd_error *reason = &runner.result.passed_over.of[backend];
    const char *name = tanhd_backend_name(backend),
               *why = reason->code ? reason->message : err.message;
    json_array_append_new(bench->passed_over,
                          json_pack("{ss ss so}", "workload", workload->name, "backend", name,
                                    "reason", message_text(why)));
    if (!bench->ctl->json)
        ctl_say("%-12s %-14s %s", workload->name, name, why);
    bench->broken[backend] = reason->code == TANHD_UNAVAILABLE || reason->code == TANHD_FAULT;
}

static void time_everywhere(struct bench *bench, const struct workload *workload)
{
    for (enum tanhd_backend backend = 0; backend < TANHD_BACKENDS; backend++) {
        if (!bench->broken[backend] && (bench->wanted[backend] || !bench->any_named))
            time_on(bench, workload, backend);
        fflush(stdout);
    }
}

static int finish(const struct bench *bench)
{
    struct error err;
    double prediction;
    if (workload_time_prediction(workload_find("sensor"), PREDICTING_MEMBERS, &prediction, &err) <
        0)
        return ctl_fail(bench->ctl, &err);
    const double peak = 2e-9 * peak_multiply_adds();
    bool has_timed = json_array_size(bench->results) > 0;
    const json_t *rounds = json_object_get(bench->report, "rounds");
    for (size_t i = 0; i < json_array_size(rounds); i++)
        has_timed |= json_object_get(json_array_get(rounds, i), "backend") != NULL;
    const int status = has_timed ? EXIT_DONE : EXIT_FAILED;
    if (bench->ctl->json) {
        json_t *report = json_pack(
            "{sb sO sO sf sf}", "ok", status == EXIT_DONE, "results", bench->results, "passed_over",
            bench->passed_over, "prediction_microseconds", prediction * 1e6, "peak_gflops", peak);
        json_object_update(report, bench->report);
        return remote_show(bench->ctl, report, NULL) == EXIT_DONE ? status : EXIT_FAILED;
    }
    ctl_say("%s", "");
    for (enum tanhd_backend backend = 0; backend < TANHD_BACKENDS; backend++)
        if (*bench->details[backend])
            ctl_say("%-14s %s", tanhd_backend_name(backend), bench->details[backend]);
    ctl_say("One prediction of sensor with %d members takes %.2f µs.", PREDICTING_MEMBERS,
            prediction * 1e6);
    ctl_say("One core's multiply-add peak is %.1f GFLOP/s.", peak);
    return status;
}

static bool wants_device(const struct bench *bench, bool is_gpu)
{
    bool is_wanted = !bench->any_named;
    for (enum tanhd_backend backend = 0; backend < TANHD_BACKENDS; backend++)
        is_wanted |= bench->wanted[backend] && tanhd_backend_is_gpu(backend) == is_gpu;
    return is_wanted;
}

static int run_bench(const struct ctl *ctl, int argc, char **argv)
{
    struct bench bench = {
        .ctl = ctl,
        .runner = {.gpu_share = 1, .engine.kernel_cache = user_kernel_cache()},
        .seconds = 0.25,
    };
    int status = read_arguments(&bench, argc, argv);
    if (status != EXIT_DONE)
        return status;
    bench.results = json_array();
    bench.passed_over = json_array();
    bench.report = json_object();
    int rounds_named = 0;
    for (int i = optind; i < argc; i++)
        rounds_named += strcmp(argv[i], ROUND) == 0;
    if (rounds_named || (optind == argc && !bench.steps)) /* First, while the GPU is untouched. */
        devices_compare(ctl, wants_device(&bench, true), wants_device(&bench, false), bench.report);
    if (!ctl->json && (optind == argc || rounds_named < argc - optind))
        ctl_say("%-12s %-14s %13s %10s %9s", "workload", "back end", "µs each", "iterations",
                "loss");
    for (size_t i = 0; optind == argc && i < workload_count; i++)
        time_everywhere(&bench, &workloads[i]);
    for (int i = optind; i < argc; i++)
        if (workload_find(argv[i]))
            time_everywhere(&bench, workload_find(argv[i]));
    status = finish(&bench);
    json_decref(bench.report);
    json_decref(bench.results);
    json_decref(bench.passed_over);
    return status;
}

const struct command bench_command = {
    .name = "bench",
    .arguments = "[OPTION...] [WORKLOAD...]",
    .summary = "Time training on every back end that works here",
    .help = "Workloads: sine, sensor, sensor-x128, sensor-256, lagged, crowd, tall, wide, conv,\n"
            "tanks; and round, which is a whole round on each device. By default all.\n"
            "\n"
            "  --backend NAME        only this back end; may be repeated\n"
            "  --fp32                do not use TF32 on the GPU\n"
            "  --seconds S           the length of each of the three timed runs (0.25)\n"
            "  --steps N             do this many iterations instead\n"
            "  --threads N           CPU threads for a population (1)\n"
            "  --shared-memory SIZE  use no more in a GPU block, such as 163KiB\n"
            "\n"
            "  tanhctl bench --backend cpu-reference --steps 100 sine\n"
            "  tanhctl bench --backend cuda-fused sensor lagged\n",
    .run = run_bench,
};

#include "bench/round_timing.h"

#include <errno.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>

#include "bench/isolation.h"
#include "config/load.h"
#include "features/sample_set.h"
#include "train/round.h"

#define CONFIG "[model m]\ninputs = x{1-%d}\ntarget = y\nstep = 1h\nwindow = %d\n%s"

/* Each warm round finds this many new rows. */
#define NEW_ROWS 100
#define MOST_WARM_ROUNDS 5
#define ENOUGH_SECONDS 0.5

struct trial {
    enum runner_device device;
    const char *kernel_cache;
    bool only_compiles;
    struct round_timing timing;
};

/* Each input is a sum of two waves, and the target a curved function of all, with noise. */
static int invent_samples(struct sample_set *samples, struct error *err)
{
    unsigned short seed[3] = {0};
    for (int row = 1; row <= ROUND_TIMING_ROWS + MOST_WARM_ROUNDS * NEW_ROWS; row++) {
        struct sample sample = {.time = row * HOUR, .kind = SAMPLE_NUMBER};
        double sum = 0;
        for (int input = 1; input <= ROUND_TIMING_INPUTS; input++) {
            char name[16];
            snprintf(name, sizeof name, "x%d", input);
            sum += sample.number = sin(row / (3.0 + input)) + cos(row / (40.0 + 7 * input));
            if (sample_set_add(samples, name, &sample, err))
                return -1;
        }
        sample.number = sin(sum / 3) + erand48(seed) / 10;
        if (sample_set_add(samples, "y", &sample, err))
            return -1;
    }
    return 0;
}

/* Replaces *incumbent by the version that the round gives. */
static int run_round(const struct model_settings *model, const struct sample_source *source,
                     int64_t now, struct runner *runner, struct model_bundle **incumbent,
                     struct error *err)
{
    struct dataset dataset = {0};
    struct round_report report = ROUND_REPORT_EMPTY;
    struct tanhd_model *learned = NULL;
    const struct round_task task = {&model->train,  model->spec,
                                    &dataset,       *incumbent,
                                    .forced = true, .trainer = {runner_train, runner}};
    if (dataset_build(&dataset, model->spec, &model->window, source, now, err) == 0 &&
        round_run(&task, &learned, &report, err) == 0 && !learned)
        error_set(err, ERROR_TRAINING, "%s", report.verdict.reason);
    dataset_free(&dataset);
    round_report_free(&report);
    model_bundle_free(*incumbent);
    *incumbent = learned ? model_bundle_open(learned, err) : NULL;
    return *incumbent ? 0 : -1;
}

static int time_rounds(struct trial *trial, const struct settings *settings,
                       struct sample_set *samples, struct error *err)
{
    const struct sample_source source = sample_set_source(samples);
    struct round_timing *timing = &trial->timing;
    struct runner runner = settings_runner(settings, trial->kernel_cache);
    struct model_bundle *incumbent = NULL;
    runner.device = trial->device;
    double spent = 0;
    int result = 0;
    for (int round = 0; result == 0 && round <= MOST_WARM_ROUNDS; round++) {
        const double start = runner_clock();
        runner_wake_gpu(&runner);
        result = run_round(settings->models, &source, (ROUND_TIMING_ROWS + round * NEW_ROWS) * HOUR,
                           &runner, &incumbent, err);
        const double seconds = runner_clock() - start;
        if (round == 0)
            timing->cold_seconds = seconds;
        else
            timing->warm_seconds = (spent += seconds) / round;
        if (trial->only_compiles || spent > ENOUGH_SECONDS)
            break;
    }
    model_bundle_free(incumbent);
    runner_await_gpu();
    timing->backend = runner.result.used;
    return result;
}

static void run_trial(void *data)
{
    struct trial *trial = data;
    struct error err;
    char config[256];
    snprintf(config, sizeof config, CONFIG, ROUND_TIMING_INPUTS, ROUND_TIMING_ROWS,
             trial->only_compiles ? "steps = 2\n" : "");
    unsetenv("TANHD_BACKEND");
    struct settings *settings = settings_parse(config, "the benchmark", "/", NULL, &err);
    struct sample_set *samples = settings ? sample_set_create(&err) : NULL;
    if (!samples || invent_samples(samples, &err) || time_rounds(trial, settings, samples, &err))
        trial->timing.failure = err;
    struct rusage usage;
    getrusage(RUSAGE_SELF, &usage);
    trial->timing.memory = (int64_t)usage.ru_maxrss * 1024;
    sample_set_free(samples);
    settings_free(settings);
}

void round_time(struct round_timing *timing, enum runner_device device, const char *kernel_cache)
{
    struct trial trial = {device, kernel_cache, .only_compiles = true};
    enum isolation_end end =
        device == RUNNER_GPU ? isolate(run_trial, &trial, sizeof trial) : ISOLATION_RETURNED;
    trial.only_compiles = false;
    if (end == ISOLATION_RETURNED && trial.timing.failure.code == ERROR_NONE)
        end = isolate(run_trial, &trial, sizeof trial);
    *timing = trial.timing;
    if (end == ISOLATION_NOT_STARTED)
        error_set(&timing->failure, ERROR_SYSTEM, "start a process for the round: %s",
                  strerror(errno));
    else if (end != ISOLATION_RETURNED)
        error_set(&timing->failure, ERROR_TRAINING, "the round %s",
                  end == ISOLATION_HUNG ? "hung" : "crashed");
}

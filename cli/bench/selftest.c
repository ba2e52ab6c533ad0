/* Two self-tests for a back end, since a mismatched driver may load well and compute wrongly.
 *
 * 1. A known-answer test of tanh, over magnitudes from 0.002 to 15 and both infinities. The largest
 *    error must be within what the back end's arithmetic allows.
 * 2. A smoke test of training: STEPS steps on ROWS points of a sine must bring the loss below
 *    MAX_LOSS. */
#include "bench/selftest.h"

#include <errno.h>
#include <math.h>
#include <stdio.h>
#include <string.h>

#include "bench/isolation.h"

#define LAYERS "dense(32, tanh), dense(1)"
#define REINSTALL "reinstall the driver and CUDA libraries from one release, or set device = cpu"

/* TF32 keeps 11 bits. */
#define MAX_TANH_ERROR_FP32 1e-6
#define MAX_TANH_ERROR_TF32 6e-4
#define MAX_LOSS 5e-3

enum {
    WIDTH = 32,
    SIZE = 3 * WIDTH + 1, /* The parameters of LAYERS. */
    ROWS = 64,
    STEPS = 1000
};

static void set_fault(struct selftest *result, const char *cause)
{
    result->problem.code = TANHD_FAULT;
    snprintf(result->problem.message, sizeof result->problem.message, "%s; " REINSTALL, cause);
}

static struct tanhd_run *open_run(const struct tanhd_job *job, enum tanhd_backend backend,
                                  const struct tanhd_options *options, struct selftest *result)
{
    struct tanhd_run *run = tanhd_run_open(job, backend, options, &result->problem);
    if (run)
        snprintf(result->details, sizeof result->details, "%s", tanhd_run_details(run));
    return run;
}

/* With zero weights the hidden layer is the tanh of its biases, and the output is 0. Against a
 * label of -5 for one row, the mean of the last weights' gradient is then that layer itself. */
static void test_tanh(struct tanhd_run *run, struct selftest *result)
{
    float x[WIDTH] = {-INFINITY, INFINITY}, parameters[SIZE] = {0}, mean[SIZE];
    for (int i = 2; i < WIDTH; i++)
        x[i] = powf(-1.35F, (float)(i - 22));
    memcpy(parameters + WIDTH, x, sizeof x);
    struct tanhd_error *err = &result->problem;
    if (tanhd_run_set(run, 0, &(struct tanhd_state){.parameters = parameters}, err) < 0 ||
        tanhd_run_advance(run, 1, err) < 0 ||
        tanhd_run_get(run, 0, &(struct tanhd_state){parameters, mean, NULL}, err) < 0)
        return;
    result->tanh_error = 0;
    for (int i = 0; i < WIDTH; i++) {
        const double off = fabs(mean[2 * WIDTH + i] - tanh((double)x[i]));
        result->tanh_error = isnan(off) ? INFINITY : fmax(result->tanh_error, off);
    }
    const bool tf32 = strstr(result->details, "TF32") != NULL;
    if (result->tanh_error > (tf32 ? MAX_TANH_ERROR_TF32 : MAX_TANH_ERROR_FP32))
        set_fault(result, "its tanh is wrong");
}

static void test_training(struct tanhd_run *run, const struct tanhd_job *job,
                          struct selftest *result)
{
    if (tanhd_run_advance(run, STEPS, &result->problem) < 0 ||
        tanhd_run_score(run, &job->features, &job->labels, &result->loss, &result->problem) < 0)
        return;
    if (!(result->loss <= MAX_LOSS))
        set_fault(result, "it does not learn a sine");
}

struct trial {
    enum tanhd_backend backend;
    const struct tanhd_options *options;
    struct selftest result;
};

static void run_tests(void *data)
{
    struct trial *trial = data;
    const enum tanhd_backend backend = trial->backend;
    const struct tanhd_options *options = trial->options;
    struct selftest *result = &trial->result;
    struct tanhd_graph *graph = tanhd_graph_parse(LAYERS, 1, &result->problem);
    float x[ROWS] = {0}, y[ROWS] = {-5};
    const struct tanhd_member member = {.rate = 0.03F, .steps = STEPS};
    struct tanhd_job job = {graph, {x, 1, 1, 1, 1}, {y, 1, 1, 1, 1}, TANHD_SQUARED, 16, &member, 1};
    struct tanhd_run *run = graph ? open_run(&job, backend, options, result) : NULL;
    if (run)
        test_tanh(run, result);
    tanhd_run_close(run);

    for (int i = 0; i < ROWS; i++) {
        x[i] = 4 * (float)i / ROWS - 2;
        y[i] = sinf(x[i]);
    }
    job.features.rows = job.labels.rows = ROWS;
    run = result->problem.code == TANHD_OK ? open_run(&job, backend, options, result) : NULL;
    if (run)
        test_training(run, &job, result);
    tanhd_run_close(run);
    tanhd_graph_free(graph);
}

void selftest_run(enum tanhd_backend backend, const struct tanhd_options *options,
                  struct selftest *result)
{
    struct trial trial = {backend, options, {.tanh_error = NAN, .loss = NAN}};
    const enum isolation_end end = isolate(run_tests, &trial, sizeof trial);
    *result = trial.result;
    if (end == ISOLATION_NOT_STARTED) {
        result->problem.code = TANHD_NO_MEMORY;
        snprintf(result->problem.message, sizeof result->problem.message,
                 "cannot start a process for the test: %s", strerror(errno));
    } else if (end != ISOLATION_RETURNED) {
        set_fault(result, end == ISOLATION_HUNG ? "it hung" : "it crashed");
    }
}

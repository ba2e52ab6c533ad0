/* Two self-tests for a back end, since a mismatched driver may load well and compute wrongly.
 *
 * 1. A known-answer test of tanh, over magnitudes from 0.002 to 15 and both infinities. The largest
 *    error must be within what the back end's arithmetic allows.
 * 2. A smoke test of training: STEPS steps on ROWS points of a sine must bring the loss below
 *    MAX_LOSS.
 *
 * They run in a child process, which reports through shared memory, so that what it had found
 * outlives a crash. An alarm ends it after TIMEOUT_SECONDS. */
#include "bench/selftest.h"

#include <errno.h>
#include <math.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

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
    STEPS = 1000,
    TIMEOUT_SECONDS = 120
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

static void run_tests(enum tanhd_backend backend, const struct tanhd_options *options,
                      struct selftest *result)
{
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

static int run_in_child(enum tanhd_backend backend, const struct tanhd_options *options,
                        struct selftest *shared)
{
    fflush(NULL);
    const pid_t child = fork();
    if (child == 0) {
        alarm(TIMEOUT_SECONDS);
        run_tests(backend, options, shared);
        _exit(0);
    }
    int status;
    if (child < 0 || waitpid(child, &status, 0) < 0)
        return -1;
    if (status != 0)
        set_fault(shared,
                  WIFSIGNALED(status) && WTERMSIG(status) == SIGALRM ? "it hung" : "it crashed");
    return 0;
}

void selftest_run(enum tanhd_backend backend, const struct tanhd_options *options,
                  struct selftest *result)
{
    *result = (struct selftest){.tanh_error = NAN, .loss = NAN};
    struct selftest *shared =
        mmap(NULL, sizeof *shared, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (shared != MAP_FAILED)
        *shared = *result;
    if (shared != MAP_FAILED && run_in_child(backend, options, shared) == 0) {
        *result = *shared;
    } else {
        result->problem.code = TANHD_NO_MEMORY;
        snprintf(result->problem.message, sizeof result->problem.message,
                 "cannot start a process for the test: %s", strerror(errno));
    }
    if (shared != MAP_FAILED)
        munmap(shared, sizeof *shared);
}

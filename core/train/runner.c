#include "train/runner.h"

#include <math.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "train/run_cache.h"

#define CPU_SLICE_SECONDS 0.05 /* It only has to be long beside starting the threads. */

/* A short slice is mostly overhead and says little about a long one, so slices grow by stages. */
#define MAX_SLICE_GROWTH 16
#define MAX_SLICE 1000000

/* Waking the host takes up to a tenth of a slice. A GPU that gets no rests need not wait for it. */
#define SLICES_IN_A_ROW 8

/* cuda-blas replays this many steps at once more cheaply than it replays them singly. */
#define SLICE_GRAIN 8

static void report(const struct runner *runner, uint32_t done)
{
    if (runner->on_progress)
        runner->on_progress(runner->context, runner->result.used, done, runner->steps);
}

/* Takes `steps` in slices of at most `slice`, and sleeps once. */
static int take_slices(struct tanhd_run *run, uint32_t steps, uint32_t slice,
                       struct tanhd_error *err)
{
    for (; steps > slice; steps -= slice)
        if (tanhd_run_queue(run, slice, err) < 0)
            return -1;
    return tanhd_run_advance(run, steps, err);
}

static uint32_t next_slice(uint32_t slice, double step_seconds, double target)
{
    const double steps =
        fmin(fmin(target / step_seconds, (double)slice * MAX_SLICE_GROWTH), MAX_SLICE);
    return steps > SLICE_GRAIN ? (uint32_t)steps / SLICE_GRAIN * SLICE_GRAIN
                               : (uint32_t)fmax(steps, 1);
}

static int take_steps(struct runner *runner, struct cached_run *taken, struct tanhd_error *err)
{
    const bool on_gpu = tanhd_backend_is_gpu(runner->result.used);
    const bool rests = on_gpu && runner->gpu_share > 0 && runner->gpu_share < 1;
    const double target = on_gpu ? GPU_SLICE_SECONDS : CPU_SLICE_SECONDS, start = runner_clock();
    for (uint32_t done = 0; done < runner->steps;) {
        runner->has_stopped = runner->should_stop && runner->should_stop(runner->context);
        if (runner->has_stopped)
            return -1;
        const uint32_t slice = taken->slice;
        const uint32_t in_a_row = on_gpu && !rests && slice >= SLICE_GRAIN ? SLICES_IN_A_ROW : 1;
        const uint32_t steps = (uint32_t)fmin(slice * in_a_row, runner->steps - done);
        if (rests)
            gpu_share_begin(runner->gpu_share);
        const double before = runner_clock();
        const int result = take_slices(taken->run, steps, slice, err);
        const double busy = runner_clock() - before;
        if (rests)
            gpu_share_end(runner->gpu_share);
        if (result < 0)
            return -1;
        report(runner, done += steps);
        /* What is left over at the end says little, and the next job goes on with this size. */
        if (2 * steps > slice)
            taken->slice = next_slice(slice, busy / steps, target);
    }
    runner->stepping_seconds = runner_clock() - start;
    return 0;
}

static int train_on_backend(struct runner *runner, const struct training *training,
                            struct tanhd_error *err)
{
    const struct tanhd_job *job = training->job;
    float *start = (float *)training->start, *parameters = training->result;
    report(runner, 0);
    struct cached_run taken;
    if (run_cache_take(&taken, job, runner->result.used, &runner->engine, err))
        return -1;
    struct tanhd_run *run = taken.run;
    const size_t size = tanhd_graph_parameters(job->graph);
    int result = training->splits_rows ? tanhd_run_split_rows(run, err) : 0;
    for (size_t i = 0; start && result == 0 && i < job->member_count; i++)
        result = tanhd_run_set(run, i, &(struct tanhd_state){.parameters = start + i * size}, err);
    if (result == 0)
        result = take_steps(runner, &taken, err);
    for (size_t i = 0; result == 0 && i < job->member_count; i++)
        result =
            tanhd_run_get(run, i, &(struct tanhd_state){.parameters = parameters + i * size}, err);
    if (result == 0 && !runner->result.details[0])
        snprintf(runner->result.details, sizeof runner->result.details, "%s",
                 tanhd_run_details(run));
    if (result == 0)
        run_cache_give_back(&taken);
    else
        tanhd_run_close(run);
    return result;
}

int runner_find_backend(const char *name, enum tanhd_backend *backend, struct error *err)
{
    for (*backend = 0; *backend < TANHD_BACKENDS; ++*backend)
        if (strcasecmp(name, tanhd_backend_name(*backend)) == 0)
            return 0;
    return error_set(err, ERROR_CONFIG, "no back end \"%s\"; expected %s, %s, %s or %s", name,
                     tanhd_backend_name(TANHD_CUDA_FUSED), tanhd_backend_name(TANHD_CUDA_BLAS),
                     tanhd_backend_name(TANHD_CPU_VECTOR), tanhd_backend_name(TANHD_CPU_REFERENCE));
}

/* The setting that rules a back end out, or NULL if none does. */
static const char by_variable[] = "TANHD_BACKEND names another back end";
static const char by_cpu[] = "device = cpu", by_gpu[] = "device = gpu";

bool runner_reason_is_setting(const char *reason)
{
    return strcmp(reason, by_variable) == 0 || strcmp(reason, by_cpu) == 0 ||
           strcmp(reason, by_gpu) == 0;
}

static const char *ruled_out_by(const struct runner *runner, enum tanhd_backend backend,
                                enum tanhd_backend forced)
{
    if (forced != TANHD_BACKENDS)
        return backend == forced ? NULL : by_variable;
    if (tanhd_backend_is_gpu(backend))
        return runner->device == RUNNER_CPU ? by_cpu : NULL;
    return runner->device == RUNNER_GPU ? by_gpu : NULL;
}

static int fail_with_reasons(const struct runner *runner, enum tanhd_backend forced,
                             struct error *err)
{
    error_set(err, ERROR_TRAINING, "%s",
              forced != TANHD_BACKENDS       ? "the back end that TANHD_BACKEND names cannot train"
              : runner->device == RUNNER_GPU ? "the GPU cannot train, and device = gpu"
                                             : "no back end can train");
    const char *previous = "";
    for (enum tanhd_backend backend = 0; backend < TANHD_BACKENDS; backend++) {
        const char *reason = runner->result.passed_over.of[backend].message;
        if (ruled_out_by(runner, backend, forced) || strcmp(reason, previous) == 0)
            continue;
        const size_t used = strlen(err->message);
        snprintf(err->message + used, sizeof err->message - used, "%s %s: %s",
                 *previous ? "." : ":", tanhd_backend_name(backend), reason);
        previous = reason;
    }
    return -1;
}

/* TANHD_BACKENDS stands for none. */
static int read_forced(enum tanhd_backend *forced, struct error *err)
{
    const char *name = getenv("TANHD_BACKEND");
    *forced = TANHD_BACKENDS;
    if (name && *name && runner_find_backend(name, forced, err) < 0)
        return error_prefix(err, "TANHD_BACKEND");
    return 0;
}

static pthread_t waker;
static bool has_waker;

static void *wake(void *unused)
{
    tanhd_gpu_wake();
    return unused;
}

void runner_wake_gpu(const struct runner *runner)
{
    struct error ignored; /* Training reports it. */
    enum tanhd_backend forced;
    if (!has_waker && read_forced(&forced, &ignored) == 0 &&
        !ruled_out_by(runner, TANHD_CUDA_FUSED, forced) &&
        runner->result.passed_over.of[TANHD_CUDA_FUSED].code == TANHD_OK)
        has_waker = pthread_create(&waker, NULL, wake, NULL) == 0;
}

void runner_await_gpu(void)
{
    if (has_waker)
        pthread_join(waker, NULL);
    has_waker = false;
}

int runner_train(void *context, const struct training *training, struct error *err)
{
    struct runner *runner = context;
    enum tanhd_backend forced;
    if (read_forced(&forced, err))
        return -1;
    runner->steps = training->steps;
    for (enum tanhd_backend backend = 0; backend < TANHD_BACKENDS; backend++) {
        struct tanhd_error *reason = &runner->result.passed_over.of[backend];
        const char *setting = ruled_out_by(runner, backend, forced);
        if (setting) {
            reason->code = TANHD_DECLINED;
            snprintf(reason->message, sizeof reason->message, "%s", setting);
        }
        if (reason->code != TANHD_OK)
            continue;
        if (backend != runner->result.used)
            runner->result.details[0] = '\0';
        runner->result.used = backend;
        struct tanhd_error cause = {0};
        if (train_on_backend(runner, training, &cause) == 0)
            return 0;
        if (runner->has_stopped)
            return error_set(err, ERROR_TRAINING, "training was stopped");
        if (cause.code == TANHD_INVALID)
            return error_from_engine(err, ERROR_TRAINING, &cause);
        *reason = cause;
    }
    return fail_with_reasons(runner, forced, err);
}

bool runner_result_is_empty(const struct runner_result *result)
{
    return result->details[0] == '\0' && result->used == 0 &&
           result->passed_over.of[result->used].code == TANHD_OK;
}

#include "cpu/backend.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

#include "cpu/device.h"
#include "support/support.h"

struct worker {
    struct cpu_run *run;
    struct cpu_device device;
    pthread_t thread;
};

struct cpu_run {
    const struct task *task;
    char *details;
    float *states; /* [members][state_size] */
    struct worker *workers;
    size_t worker_count, usable_workers;

    /* The slice in hand. */
    uint32_t first, steps;
    atomic_size_t next_member;
};

static float *state_of(const struct cpu_run *run, size_t member)
{
    return run->states + member * state_size(&run->task->graph);
}

static void close_run(void *handle)
{
    struct cpu_run *run = handle;
    for (size_t i = 0; run->workers && i < run->worker_count; i++)
        cpu_device_release(&run->workers[i].device);
    free(run->workers);
    free(run->states);
    free(run);
}

static int allocate(struct cpu_run *run, const struct device_ops *ops, struct tanhd_error *err)
{
    const struct task *task = run->task;
    run->states = new_floats(task->member_count * state_size(&task->graph));
    run->workers = calloc(run->worker_count, sizeof *run->workers);
    if (!run->states || !run->workers)
        return fail_no_memory(err);
    for (size_t i = 0; i < run->worker_count; i++) {
        run->workers[i].run = run;
        if (cpu_device_init(&run->workers[i].device, &task->graph, ops,
                            cpu_pass_rows(&task->graph, task->batch), err) < 0)
            return -1;
    }
    return 0;
}

static void *open_with(const struct device_ops *ops, const struct task *task,
                       const struct tanhd_options *options, char *details, struct tanhd_error *err)
{
    struct cpu_run *run = calloc_or_fail(1, sizeof *run, err);
    if (!run)
        return NULL;
    run->task = task;
    run->details = details;
    run->usable_workers = run->worker_count =
        larger(smaller(options->threads, task->member_count), 1);
    if (allocate(run, ops, err) < 0) {
        close_run(run);
        return NULL;
    }
    add_detail(details, "FP32 on %zu thread%s", run->worker_count,
               run->worker_count == 1 ? "" : "s");
    return run;
}

static void *open_reference(const struct task *task, const struct tanhd_options *options,
                            char *details, struct tanhd_error *err)
{
    return open_with(&cpu_reference_ops, task, options, details, err);
}

static void *open_vector(const struct task *task, const struct tanhd_options *options,
                         char *details, struct tanhd_error *err)
{
    if (cpu_vector_ops())
        return open_with(cpu_vector_ops(), task, options, details, err);
    fail_with(err, TANHD_UNAVAILABLE, "this processor has neither NEON nor AVX2 with FMA");
    return NULL;
}

static int load(void *handle, const struct task *task, struct tanhd_error *err)
{
    (void)err;
    struct cpu_run *run = handle;
    run->task = task;
    return 0;
}

static void *work(void *context)
{
    struct worker *worker = context;
    struct cpu_run *run = worker->run;
    size_t member;
    while ((member = atomic_fetch_add(&run->next_member, 1)) < run->task->member_count)
        cpu_train(&worker->device, run->task, member, state_of(run, member), run->first,
                  run->steps);
    return NULL;
}

static int advance(void *handle, uint32_t first, uint32_t steps, struct tanhd_error *err)
{
    (void)err;
    struct cpu_run *run = handle;
    run->first = first;
    run->steps = steps;
    atomic_store(&run->next_member, 0);
    for (size_t i = 1; i < run->usable_workers; i++) {
        if (pthread_create(&run->workers[i].thread, NULL, work, &run->workers[i]) != 0) {
            run->usable_workers = i;
            add_detail(run->details, "the system allowed only %zu of them", i);
        }
    }
    work(&run->workers[0]);
    for (size_t i = 1; i < run->usable_workers; i++)
        pthread_join(run->workers[i].thread, NULL);
    return 0;
}

static int read_state(void *handle, size_t member, float *state, struct tanhd_error *err)
{
    (void)err;
    const struct cpu_run *run = handle;
    memcpy(state, state_of(run, member), state_size(&run->task->graph) * sizeof *state);
    return 0;
}

static int write_state(void *handle, size_t member, const float *state, struct tanhd_error *err)
{
    (void)err;
    const struct cpu_run *run = handle;
    memcpy(state_of(run, member), state, state_size(&run->task->graph) * sizeof *state);
    return 0;
}

const struct backend cpu_vector_backend = {
    .open = open_vector,
    .close = close_run,
    .load = load,
    .advance = advance,
    .read = read_state,
    .write = write_state,
};

const struct backend cpu_reference_backend = {
    .open = open_reference,
    .close = close_run,
    .load = load,
    .advance = advance,
    .read = read_state,
    .write = write_state,
};

/* The public face of the back ends. */
#include <stdlib.h>
#include <string.h>

#include "cpu/backend.h"
#include "cpu/device.h"
#include "cuda/backend.h"
#include "run/verify.h"
#include "support/support.h"

static const struct {
    const char *name;
    const struct backend *functions;
    bool is_gpu;
} backends[TANHD_BACKENDS] = {
    [TANHD_CUDA_FUSED] = {"cuda-fused", &cuda_fused_backend, true},
    [TANHD_CUDA_BLAS] = {"cuda-blas", &cuda_blas_backend, true},
    [TANHD_CPU_VECTOR] = {CPU_VECTOR_NAME, &cpu_vector_backend, false},
    [TANHD_CPU_REFERENCE] = {"cpu-reference", &cpu_reference_backend, false},
};

struct tanhd_run {
    struct task *task;
    const struct backend *backend;
    void *handle;
    size_t most_rows, most_weightings;
    uint32_t step;
    float *state; /* One member's, on its way in or out. */
    char details[TANHD_MESSAGE_SIZE];
};

size_t tanhd_gpu_multiprocessors(void)
{
    return cuda_multiprocessors();
}

const char *tanhd_backend_name(enum tanhd_backend backend)
{
    return (unsigned)backend < TANHD_BACKENDS ? backends[backend].name : "none";
}

bool tanhd_backend_is_gpu(enum tanhd_backend backend)
{
    return (unsigned)backend < TANHD_BACKENDS && backends[backend].is_gpu;
}

static int load_task(struct tanhd_run *run, const struct tanhd_job *job, struct tanhd_error *err)
{
    run->step = 0;
    if (run->backend->load(run->handle, run->task, err) < 0)
        return -1;
    const struct tanhd_state state = {.parameters = new_floats(job->graph->packed_size)};
    if (!state.parameters)
        return fail_no_memory(err);
    int result = 0;
    for (size_t i = 0; result == 0 && i < job->member_count; i++) {
        tanhd_graph_initialise(job->graph, job->members[i].seed, state.parameters);
        result = tanhd_run_set(run, i, &state, err);
    }
    free(state.parameters);
    return result;
}

static int start(struct tanhd_run *run, const struct tanhd_job *job, enum tanhd_backend backend,
                 const struct tanhd_options *options, struct tanhd_error *err)
{
    if ((unsigned)backend >= TANHD_BACKENDS)
        return fail_with(err, TANHD_INVALID, "unknown back end %d", (int)backend);
    run->backend = backends[backend].functions;
    run->task = task_create(job, err);
    if (!run->task)
        return -1;
    run->most_rows = task_most_rows(run->task);
    run->most_weightings = run->task->weightings;
    if (backend == TANHD_CUDA_BLAS && tanhd_graph_is_dynamic(job->graph))
        run->backend = &cuda_shooting_backend;
    run->state = new_floats(state_size(job->graph));
    if (!run->state)
        return fail_no_memory(err);
    run->handle = run->backend->open(run->task, options, run->details, err);
    if (!run->handle)
        return -1;
    if (backends[backend].is_gpu && verify_backend(run->backend, run->handle, run->task, err) < 0)
        return -1;
    return load_task(run, job, err);
}

struct tanhd_run *tanhd_run_open(const struct tanhd_job *job, enum tanhd_backend backend,
                                 const struct tanhd_options *options, struct tanhd_error *err)
{
    static const struct tanhd_options defaults;
    struct tanhd_run *run = calloc_or_fail(1, sizeof *run, err);
    if (!run)
        return NULL;
    if (start(run, job, backend, options ? options : &defaults, err) < 0) {
        tanhd_run_close(run);
        return NULL;
    }
    return run;
}

void tanhd_run_close(struct tanhd_run *run)
{
    if (!run)
        return;
    if (run->handle)
        run->backend->close(run->handle);
    task_free(run->task);
    free(run->state);
    free(run);
}

/* Equations carry their segments in their graph, so no other job fits their run. */
bool tanhd_run_fits(const struct tanhd_run *run, const struct tanhd_job *job)
{
    const struct task *task = run->task;
    if (!job->graph || !job->members || tanhd_graph_is_dynamic(job->graph) ||
        tanhd_graph_is_dynamic(&task->graph) || job->member_count != task->member_count)
        return false;
    size_t weightings = 0;
    for (size_t i = 0; i < job->member_count; i++)
        weightings += job->members[i].row_weights != NULL;
    return tanhd_graph_same_text(job->graph, &task->graph) && job->loss == task->loss &&
           smaller(job->batch, job->features.rows) == task->batch &&
           job->features.rows <= run->most_rows && weightings <= run->most_weightings;
}

int tanhd_run_restart(struct tanhd_run *run, const struct tanhd_job *job, struct tanhd_error *err)
{
    if (!tanhd_run_fits(run, job))
        return fail_with(err, TANHD_INVALID, "the job does not fit the run");
    struct task *next = task_create(job, err);
    if (!next)
        return -1;
    /* The back end holds the task's address, so the contents change places. */
    const struct task last = *run->task;
    *run->task = *next;
    *next = last;
    task_free(next);
    return load_task(run, job, err);
}

int tanhd_run_split_rows(struct tanhd_run *run, struct tanhd_error *err)
{
    const struct task *task = run->task;
    const size_t rows = task->rows / task->member_count;
    if (rows < task->batch)
        return fail_with(err, TANHD_INVALID, "a part of %zu rows holds no batch of %zu", rows,
                         task->batch);
    if (task->weightings > 0 || tanhd_graph_is_dynamic(&task->graph))
        return fail_with(err, TANHD_INVALID,
                         "rows cannot be split with row weights, or for equations");
    for (size_t i = 0; i < task->member_count; i++) {
        task->members[i].rows = (unsigned)rows;
        task->members[i].first_row = (unsigned)(i * rows);
    }
    return run->backend->load(run->handle, task, err);
}

void tanhd_gpu_wake(void)
{
    cuda_wake();
}

int tanhd_run_queue(struct tanhd_run *run, uint32_t steps, struct tanhd_error *err)
{
    if (steps > UINT32_MAX - run->step)
        return fail_with(err, TANHD_INVALID, "a run cannot pass %u steps", UINT32_MAX);
    if (steps > 0 && run->backend->advance(run->handle, run->step, steps, err) < 0)
        return -1;
    run->step += steps;
    return 0;
}

int tanhd_run_advance(struct tanhd_run *run, uint32_t steps, struct tanhd_error *err)
{
    if (tanhd_run_queue(run, steps, err) < 0)
        return -1;
    return run->backend->wait ? run->backend->wait(run->handle, err) : 0;
}

static int check_state(const struct tanhd_run *run, size_t member, const struct tanhd_state *state,
                       struct tanhd_error *err)
{
    if (member >= run->task->member_count)
        return fail_with(err, TANHD_INVALID, "no member %zu in a run of %zu", member,
                         run->task->member_count);
    return state->parameters ? 0 : fail_with(err, TANHD_INVALID, "a state needs its parameters");
}

int tanhd_run_get(struct tanhd_run *run, size_t member, const struct tanhd_state *state,
                  struct tanhd_error *err)
{
    if (check_state(run, member, state, err) < 0 ||
        run->backend->read(run->handle, member, run->state, err) < 0)
        return -1;
    const struct tanhd_graph *graph = &run->task->graph;
    float *const parts[STATE_PARTS] = {state->parameters, state->mean, state->square};
    for (size_t i = 0; i < STATE_PARTS; i++)
        if (parts[i])
            graph_unpad(graph, run->state + i * graph->padded_size, parts[i]);
    return 0;
}

int tanhd_run_set(struct tanhd_run *run, size_t member, const struct tanhd_state *state,
                  struct tanhd_error *err)
{
    if (check_state(run, member, state, err) < 0)
        return -1;
    const struct tanhd_graph *graph = &run->task->graph;
    const float *const parts[STATE_PARTS] = {state->parameters, state->mean, state->square};
    memset(run->state, 0, state_size(graph) * sizeof *run->state);
    for (size_t i = 0; i < STATE_PARTS; i++)
        if (parts[i])
            graph_pad(graph, parts[i], run->state + i * graph->padded_size);
    return run->backend->write(run->handle, member, run->state, err);
}

uint32_t tanhd_run_step(const struct tanhd_run *run)
{
    return run->step;
}

void tanhd_run_seek(struct tanhd_run *run, uint32_t step)
{
    run->step = step;
}

const char *tanhd_run_details(const struct tanhd_run *run)
{
    return run->details;
}

/* Scoring. A member's loss is worked out on the CPU, as predictions are, whichever back end
 * trained it. */

static double cross_entropy(const float *scores, const float *labels, size_t count)
{
    double top = scores[0], sum = 0, loss = 0;
    for (size_t i = 1; i < count; i++)
        top = fmax(top, scores[i]);
    for (size_t i = 0; i < count; i++)
        sum += exp(scores[i] - top);
    const double log_total = top + log(sum);
    for (size_t i = 0; i < count; i++)
        loss += labels[i] * (log_total - scores[i]);
    return loss;
}

static double row_loss(const struct task *task, size_t member, const float *outputs,
                       const float *labels)
{
    const size_t count = tanhd_graph_outputs(&task->graph);
    if (task->loss == TANHD_CROSS_ENTROPY)
        return cross_entropy(outputs, labels, count);
    const double limit = task->members[member].error_limit;
    double sum = 0;
    for (size_t i = 0; i < count; i++) {
        const double error = fabs((double)outputs[i] - labels[i]);
        sum += error > limit ? limit * (error - limit / 2) : error * error / 2;
    }
    return (task->loss == TANHD_SQUARED ? 2 * sum : sum) / (double)count;
}

/* Starting states belong to the task's own segments, so no others can be scored. */
static int score_segments(const struct task *task, size_t member, const float *parameters,
                          const struct tanhd_matrix *features, double *loss,
                          struct tanhd_error *err)
{
    if (features->rows != task->rows)
        return fail_with(err, TANHD_INVALID, "equations are scored on the stretches of their job");
    struct cpu_device device;
    const int result = cpu_device_init(&device, &task->graph, cpu_fastest_ops(), task->rows, err);
    if (result == 0)
        *loss = cpu_shooting_loss(&device, task, member, parameters);
    cpu_device_release(&device);
    return result;
}

/* `parameters` are padded, and the matrices have passed task_check_shapes(). */
static int score_member(const struct task *task, size_t member, const float *parameters,
                        const struct tanhd_matrix *features, const struct tanhd_matrix *labels,
                        double *loss, struct tanhd_error *err)
{
    if (tanhd_graph_is_dynamic(&task->graph))
        return score_segments(task, member, parameters, features, loss, err);
    struct cpu_device device;
    const int result = cpu_device_init(&device, &task->graph, cpu_fastest_ops(),
                                       smaller(features->rows, PASS_ROWS), err);
    const size_t stride = stride_of(labels->columns);
    double sum = 0;
    for (size_t first = 0; result == 0 && first < features->rows; first += device.workspace.rows) {
        const size_t rows = smaller(device.workspace.rows, features->rows - first);
        float *wanted = device.memory + device.workspace.labels;
        matrix_copy_rows(features, first, rows, cpu_value(&device, 0));
        matrix_copy_rows(labels, first, rows, wanted);
        const float *outputs = cpu_forward(&device, parameters, rows);
        for (size_t r = 0; r < rows; r++)
            sum += row_loss(task, member, outputs + r * stride, wanted + r * stride);
    }
    cpu_device_release(&device);
    *loss = sum / (double)features->rows;
    return result;
}

int tanhd_run_score(struct tanhd_run *run, const struct tanhd_matrix *features,
                    const struct tanhd_matrix *labels, double *losses, struct tanhd_error *err)
{
    if (task_check_shapes(&run->task->graph, features, labels, err) < 0)
        return -1;
    for (size_t i = 0; i < run->task->member_count; i++)
        if (run->backend->read(run->handle, i, run->state, err) < 0 ||
            score_member(run->task, i, run->state, features, labels, &losses[i], err) < 0)
            return -1;
    return 0;
}

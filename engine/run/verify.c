/* A differential self-test. Kernels are compiled on the user's machine, by a compiler and for a GPU
 * that may never have been tried together. So before a run trains, the GPU and the CPU take the
 * same steps from the same state, and must end close together for the distance that they moved. */
#include "run/verify.h"

#include <stdlib.h>
#include <string.h>

#include "cpu/device.h"
#include "support/support.h"

enum {
    FIRST_STEP = 1000, /* Not 0, so that a kernel which ignores the step shows. */
    STEPS = 2,
    SOLVER_STEPS = 2 /* Of each segment, for equations. */
};

/* Far above the square of any gradient here. A step is then in proportion to the gradient, where
 * a first Adam step would turn the rounding of a tiny gradient into a full move either way. */
#define START_SQUARE 100.0F

/* Rows that are the same on every run, and of a scale at which TF32 rounding is harmless. The
 * user's own rows may be neither. */
struct trial_data {
    float *features, *labels, *row_weights;
    struct tanhd_member *members;
};

static void invent_rows(const struct trial_data *data, const struct task *task, size_t rows)
{
    const size_t outputs = tanhd_graph_outputs(&task->graph);
    for (size_t i = 0; i < rows * task->graph.inputs; i++)
        data->features[i] = 0.25F + random_signed(1, i);
    for (size_t r = 0; r < rows; r++) {
        float *labels = data->labels + r * outputs;
        data->row_weights[r] = 1 + random_signed(2, r) / 2;
        if (task->loss == TANHD_CROSS_ENTROPY)
            labels[r % 4 == 3 ? r % outputs : 0] = 1;
        else
            for (size_t o = 0; o < outputs; o++)
                labels[o] = 3 + random_signed(3, r * outputs + o);
    }
}

/* Invented rows could make any equations blow up, so these keep their own. Their segments stand
 * still after a few steps, before an unstable system can make much of a rounding error. */
static void borrow_segments(const struct trial_data *data, const struct task *task)
{
    const struct dynamics *dynamics = &task->graph.dynamics;
    const size_t inputs = task->graph.inputs, outputs = tanhd_graph_outputs(&task->graph);
    for (size_t r = 0; r < task->rows; r++) {
        float *features = memcpy(data->features + r * inputs,
                                 task->features + r * stride_of(inputs), inputs * sizeof(float));
        memcpy(data->labels + r * outputs, task->labels + r * stride_of(outputs),
               outputs * sizeof(float));
        for (int point = SOLVER_STEPS + 1; point <= (int)dynamics->length; point++)
            features[point_at(&dynamics->system, point)] = 0;
        data->row_weights[r] = 1 + random_signed(2, r) / 2;
    }
}

static struct task *trial_from(const struct trial_data *data, const struct task *task, size_t rows,
                               struct tanhd_error *err)
{
    const size_t inputs = task->graph.inputs, outputs = tanhd_graph_outputs(&task->graph);
    if (tanhd_graph_is_dynamic(&task->graph))
        borrow_segments(data, task);
    else
        invent_rows(data, task, rows);
    for (size_t i = 0; i < task->member_count; i++)
        data->members[i] = (struct tanhd_member){
            .seed = i,
            .rate = 0.1F,
            .decay = 0.001F,
            .threshold = 3,
            .row_weights = task->members[i].weighting < 0 ? NULL : data->row_weights,
        };
    const struct tanhd_job job = {
        .graph = &task->graph,
        .features = {data->features, rows, inputs, (ptrdiff_t)inputs, 1},
        .labels = {data->labels, rows, outputs, (ptrdiff_t)outputs, 1},
        .loss = task->loss,
        .batch = task->batch,
        .members = data->members,
        .member_count = task->member_count,
    };
    return task_create(&job, err);
}

static struct task *create_trial(const struct task *task, struct tanhd_error *err)
{
    const size_t rows = tanhd_graph_is_dynamic(&task->graph)
                            ? task->rows
                            : smaller(task->rows, STEPS * task->batch + 1);
    const struct trial_data data = {
        .features = new_floats(rows * task->graph.inputs),
        .labels = new_floats(rows * tanhd_graph_outputs(&task->graph)),
        .row_weights = new_floats(rows),
        .members = calloc(task->member_count, sizeof *data.members),
    };
    struct task *trial = NULL;
    if (data.features && data.labels && data.row_weights && data.members)
        trial = trial_from(&data, task, rows, err);
    else
        fail_no_memory(err);
    free(data.features);
    free(data.labels);
    free(data.row_weights);
    free(data.members);
    return trial;
}

/* One member's state three times over. */
struct states {
    float *start, *cpu, *gpu;
};

static void fill_start(const struct tanhd_graph *graph, const struct states *states)
{
    float *packed = states->cpu;
    tanhd_graph_initialise(graph, 0, packed);
    graph_pad(graph, packed, states->start);
    for (size_t i = 0; i < graph->packed_size; i++)
        packed[i] = START_SQUARE;
    graph_pad(graph, packed, states->start + STATE_SQUARE * graph->padded_size);
}

/* How far the two ends are apart, as a share of the way that the CPU went. NaN if either has one.
 */
static double disagreement(const struct states *states, size_t first, size_t count)
{
    double apart = 0, moved = 1e-30;
    for (size_t i = first; i < first + count; i++) {
        apart += pow(states->gpu[i] - states->cpu[i], 2);
        moved += pow(states->cpu[i] - states->start[i], 2);
    }
    return sqrt(apart / moved);
}

/* Rounding can switch a relu unit that is at its corner, which changes the gradient by a jump.
 * Equations have corners too. */
static double tolerance_for(const struct tanhd_graph *graph)
{
    if (tanhd_graph_is_dynamic(graph))
        return 0.2;
    for (size_t i = 0; i < graph->node_count; i++)
        if (graph->nodes[i].activation == ACTIVATION_RELU)
            return 0.2;
    return 0.02;
}

static int compare_member(const struct task *trial, size_t member, const struct states *states,
                          struct tanhd_error *err)
{
    const struct tanhd_graph *graph = &trial->graph;
    struct cpu_device device;
    int result =
        cpu_device_init(&device, graph, cpu_fastest_ops(), cpu_pass_rows(graph, trial->batch), err);
    if (result == 0) {
        memcpy(states->cpu, states->start, state_size(graph) * sizeof *states->cpu);
        cpu_train(&device, trial, member, states->cpu, FIRST_STEP, STEPS);
    }
    cpu_device_release(&device);
    for (size_t part = STATE_PARAMETERS; result == 0 && part <= STATE_MEAN; part++) {
        const double off = disagreement(states, part * graph->padded_size, graph->padded_size);
        if (!(off <= tolerance_for(graph)))
            result = fail_with(err, TANHD_FAULT,
                               "the GPU gave wrong numbers, %.0f%% off the CPU's in a self-test; "
                               "reinstall the driver and CUDA libraries from one release, or try "
                               "precision = fp32",
                               100 * off);
    }
    return result;
}

static int run_trial(const struct backend *backend, void *handle, const struct task *trial,
                     const struct states *states, struct tanhd_error *err)
{
    fill_start(&trial->graph, states);
    if (backend->load(handle, trial, err) < 0)
        return -1;
    for (size_t i = 0; i < trial->member_count; i++)
        if (backend->write(handle, i, states->start, err) < 0)
            return -1;
    if (backend->advance(handle, FIRST_STEP, STEPS, err) < 0 || backend->wait(handle, err) < 0)
        return -1;
    /* All members run the same code, so the first and the last stand for them. */
    const size_t last = trial->member_count - 1;
    for (size_t member = 0; member <= last; member += larger(last, 1))
        if (backend->read(handle, member, states->gpu, err) < 0 ||
            compare_member(trial, member, states, err) < 0)
            return -1;
    return 0;
}

int verify_backend(const struct backend *backend, void *handle, const struct task *task,
                   struct tanhd_error *err)
{
    const size_t size = state_size(&task->graph);
    float *memory = new_floats(3 * size);
    if (!memory)
        return fail_no_memory(err);
    const struct states states = {memory, memory + size, memory + 2 * size};
    struct task *trial = create_trial(task, err);
    const int result = trial ? run_trial(backend, handle, trial, &states, err) : -1;
    if (result < 0 && err->code == TANHD_FAULT && backend->drop_cache)
        backend->drop_cache(handle);
    task_free(trial);
    free(memory);
    return result;
}

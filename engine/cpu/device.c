/* A CPU device's memory and its drawing of rows, and the operations that the reference and vector
 * kernels share. */
#include "cpu/device.h"

#include <stdlib.h>
#include <string.h>

#include "cpu/solver.h"
#include "support/support.h"

extern const struct device_ops vector_ops;

const struct device_ops *cpu_vector_ops(void)
{
#if defined(__x86_64__)
    return __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") ? &vector_ops : NULL;
#elif defined(__aarch64__)
    return &vector_ops;
#else
    return NULL;
#endif
}

const struct device_ops *cpu_fastest_ops(void)
{
    const struct device_ops *ops = cpu_vector_ops();
    return ops ? ops : &cpu_reference_ops;
}

const struct solver *cpu_fastest_solver(void)
{
#if defined(__x86_64__) || defined(__aarch64__)
    if (cpu_vector_ops())
        return &vector_solver;
#endif
    return &reference_solver;
}

size_t cpu_pass_rows(const struct tanhd_graph *graph, size_t batch)
{
    return graph_has_batchnorm(graph) || tanhd_graph_is_dynamic(graph) ? batch
                                                                       : smaller(batch, PASS_ROWS);
}

static size_t scratch_for(const struct node *node)
{
    const size_t inputs = stride_of(node->inputs), outputs = stride_of(node->outputs);
    switch (node->kind) {
    case NODE_DENSE: /* The weights, transposed. */
        return inputs * outputs;
    case NODE_CONV: /* A group of rows of the source and of the result, transposed. */
        return (inputs + outputs) * PADDING;
    case NODE_BATCHNORM: /* A few rows, of numbers for each column. */
        return PADDING * outputs;
    default:
        return 0;
    }
}

int cpu_device_init(struct cpu_device *device, const struct tanhd_graph *graph,
                    const struct device_ops *ops, size_t rows, struct tanhd_error *err)
{
    *device = (struct cpu_device){.graph = graph, .ops = ops};
    device->workspace =
        tanhd_graph_is_dynamic(graph)
            ? (struct workspace){.rows = rows, .size = solver_memory(&graph->dynamics)}
            : workspace_for(graph, rows);
    size_t scratch = 0, offsets = 0;
    for (const struct node *node = graph->nodes; node < graph->nodes + graph->node_count; node++) {
        scratch = larger(scratch, scratch_for(node));
        if (node->kind == NODE_CONV)
            offsets =
                larger(offsets, stride_of(node->outputs / node->units) + stride_of(node->fan));
    }
    device->memory = new_floats(device->workspace.size);
    device->scratch = new_floats(scratch);
    device->gradient = new_floats(graph->padded_size);
    device->drawn = calloc(3 * rows + offsets, sizeof *device->drawn);
    if (!device->memory || !device->scratch || !device->gradient || !device->drawn)
        return fail_no_memory(err);
    device->picked = device->drawn + rows;
    device->undecided = device->picked + rows;
    device->offsets = device->undecided + rows;
    return 0;
}

void cpu_device_release(struct cpu_device *device)
{
    free(device->memory);
    free(device->scratch);
    free(device->gradient);
    free(device->drawn);
}

float *cpu_forward(struct cpu_device *device, const float *parameters, size_t rows)
{
    const struct executor executor = {device->graph, &device->workspace, device->ops, device};
    device->parameters = parameters;
    device->state = NULL;
    execute_forward(&executor, (struct pass){0, rows});
    return cpu_value(device, device->graph->node_count);
}

/* batch_row() for `count` slots from `first` on. Whether its walk needs another turn is a matter of
 * chance, which a processor would often guess wrongly. So here every slot takes one turn, those
 * that have not reached a row are listed without a branch, and so on until none is left. */
static void walk_to_rows(const struct batch *batch, unsigned first, size_t count, unsigned *rows,
                         unsigned *undecided)
{
    const struct batch own = *batch; /* A copy, which no store can be suspected of changing. */
    size_t left = 0;
    for (unsigned slot = 0; slot < count; slot++) {
        const unsigned row = rows[slot] = batch_turn(&own, own.first + first + slot);
        undecided[left] = slot;
        left += row >= own.rows;
    }
    while (left > 0) {
        count = left;
        left = 0;
        for (size_t i = 0; i < count; i++) {
            const unsigned slot = undecided[i], row = rows[slot] = batch_turn(&own, rows[slot]);
            undecided[left] = slot;
            left += row >= own.rows;
        }
    }
}

size_t cpu_draw_rows(struct cpu_device *device, uint32_t step, size_t first)
{
    const struct task *task = device->task;
    const size_t count = smaller(device->workspace.rows, task->batch - first);
    const struct batch batch = batch_at(device->member, (unsigned)task->batch, step);
    unsigned *rows = device->drawn;
    if (batch.mask == 0) {
        for (size_t r = 0; r < count; r++)
            rows[r] = batch.first_row + (unsigned)(first + r);
        return count;
    }
    walk_to_rows(&batch, (unsigned)first, count, rows, device->undecided);
    const size_t label_stride = stride_of(tanhd_graph_outputs(device->graph));
    for (size_t r = 0; r < count; r++) {
        rows[r] += batch.first_row;
        __builtin_prefetch(task->labels + rows[r] * label_stride, 0, 2);
    }
    return count;
}

size_t cpu_draw_next(struct cpu_device *device, struct pass pass)
{
    const size_t next = pass.first + pass.rows;
    return next < device->task->batch ? cpu_draw_rows(device, device->step, next)
                                      : cpu_draw_rows(device, device->step + 1, 0);
}

/* Rows are short, and copies of a fixed size compile to a few moves instead of a call. */
static void copy_rows(float *to, const float *matrix, size_t width, const unsigned *rows,
                      size_t count)
{
    const size_t stride = stride_of(width);
    for (size_t r = 0; r < count; r++, to += stride) {
        const float *from = matrix + rows[r] * stride;
        size_t i = 0;
        do
            memcpy(to + i, from + i, PADDING * sizeof *to);
        while ((i += PADDING) < width);
    }
}

void cpu_gather_labels(const struct cpu_device *device, size_t count)
{
    const struct task *task = device->task;
    copy_rows(device->memory + device->workspace.labels, task->labels,
              tanhd_graph_outputs(device->graph), device->drawn, count);
    const struct member member = *device->member;
    float *scales = device->memory + device->workspace.row_scales;
    for (size_t r = 0; r < count; r++)
        scales[r] = row_scale(&member, task->row_weights, device->drawn[r]);
}

void cpu_gather(void *context, struct pass pass)
{
    struct cpu_device *device = context;
    const struct task *task = device->task;
    if (pass.rows == task->rows && device->step > device->first_step)
        return; /* All the rows are still there from the step before. */
    const size_t inputs = device->graph->inputs, stride = stride_of(inputs);
    copy_rows(cpu_value(device, 0), task->features, inputs, device->drawn, pass.rows);
    cpu_gather_labels(device, pass.rows);
    const size_t count = cpu_draw_next(device, pass);
    for (size_t r = 0; r < count; r++)
        for (size_t i = 0; i < inputs; i += CACHE_LINE / sizeof(float))
            __builtin_prefetch(task->features + device->drawn[r] * stride + i, 0, 2);
}

void cpu_loss_gradient(void *context, struct pass pass)
{
    const struct cpu_device *device = context;
    const size_t last = device->graph->node_count, width = graph_width(device->graph, last);
    const size_t stride = stride_of(width);
    const float limit = device->member->error_limit;
    const float *labels = device->memory + device->workspace.labels;
    const float *scales = device->memory + device->workspace.row_scales;
    const float *outputs = cpu_value(device, last);
    float *deltas = cpu_delta(device, last);
    if (device->task->loss == TANHD_CROSS_ENTROPY) {
        for (size_t r = 0; r < pass.rows; r++)
            softmax(outputs + r * stride, width, deltas + r * stride);
        outputs = deltas;
    }
    for (size_t o = 0; o < width; o++) {
        for (size_t r = 0, at = o; r < pass.rows; r++, at += stride) {
            float error = outputs[at] - labels[at];
            error = limit < error ? limit : error;
            error = -limit > error ? -limit : error;
            deltas[at] = scales[r] * error;
        }
    }
}

void softmax(const float *scores, size_t count, float *probabilities)
{
    float top = scores[0], sum = 0;
    for (size_t i = 1; i < count; i++)
        top = scores[i] > top ? scores[i] : top;
    for (size_t i = 0; i < count; i++)
        sum += probabilities[i] = expf(scores[i] - top);
    for (size_t i = 0; i < count; i++)
        probabilities[i] /= sum;
}

void cpu_softmax(void *device, const struct node *node, struct pass pass)
{
    const size_t stride = stride_of(node->outputs);
    for (size_t at = 0; at < pass.rows * stride; at += stride)
        softmax(cpu_value(device, node->source) + at, node->outputs,
                cpu_value(device, node->result) + at);
}

void cpu_softmax_gradient(void *device, const struct node *node, struct pass pass)
{
    const size_t stride = stride_of(node->outputs);
    const float *y = cpu_value(device, node->result), *dy = cpu_delta(device, node->result);
    float *dx = cpu_delta(device, node->source);
    for (size_t r = 0; r < pass.rows; r++, y += stride, dy += stride, dx += stride) {
        float mean = 0;
        for (size_t i = 0; i < node->outputs; i++)
            mean += y[i] * dy[i];
        for (size_t i = 0; i < node->outputs; i++)
            dx[i] = y[i] * (dy[i] - mean);
    }
}

void cpu_mix(void *context, struct mix mix, struct pass pass)
{
    const struct cpu_device *device = context;
    const size_t stride = stride_of(mix.width), length = mix.width / mix.runs;
    for (size_t at = 0; at < pass.rows * stride; at += stride) {
        const float *from = device->memory + mix.from + at;
        const float *addend = device->memory + mix.addend + at;
        float *to = device->memory + mix.to + at;
        for (size_t run = 0; run < mix.runs; run++)
            for (size_t i = run; i < mix.runs * length; i += mix.runs)
                to[i] = *from++ + (mix.adds ? addend[i] : 0);
    }
}

void cpu_start_conv_gradient(const struct cpu_device *device, const struct node *node,
                             struct pass pass)
{
    if (pass.first > 0)
        return;
    memset(device->gradient + node->weights, 0, node->units * stride_of(node->fan) * sizeof(float));
    memset(device->gradient + node->biases, 0, node->units * sizeof(float));
}

struct normalisation cpu_normalisation(const struct cpu_device *device, const struct node *node,
                                       size_t channel, struct pass pass)
{
    const float *statistics = (device->state ? device->gradient : device->parameters) + channel;
    const float variance = statistics[node->variances];
    const size_t count = pass.rows * node->outputs / node->units;
    return (struct normalisation){statistics[node->means],
                                  device->state ? batch_inverse_deviation(variance, (float)count)
                                                : 1 / sqrtf(variance + BATCHNORM_EPSILON)};
}

void cpu_update_statistics(const struct cpu_device *device)
{
    for (size_t i = device->graph->first_statistic; i < device->graph->padded_size; i++)
        device->state[i] = running_average(device->state[i], device->gradient[i]);
}

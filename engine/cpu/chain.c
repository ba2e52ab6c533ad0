/* The executor's operations each go through memory once, and in a small network that costs nearly
 * as much as the products. A chain of dense layers is known well enough to fuse them:
 *
 * - The first layer reads its rows where they lie in the task, and prefetches those of the next
 * pass.
 * - Its weights are kept transposed, [inputs][outputs], for a whole slice of steps. That is how the
 *   forward product wants them, and this layer needs no delta of its source. It also spares the
 *   gradient and Adam the padding of the inputs, which is 7 columns of 16 if there are 9.
 * - A tanh layer's delta gets its slope, and is summed into the biases' gradient, as it leaves the
 *   registers. It takes the place of the layer's values, so that less has to fit in the cache.
 * - A last layer with one output, the *head*, does without matrix products, which would be all
 *   padding. */
#include "cpu/chain.h"

#include <assert.h>
#include <string.h>

#include "cpu/activation.h"
#include "cpu/adam.h"
#include "cpu/product.h"
#include "cpu/vec.h"
#include "support/support.h"

/* The floats of a layer's weights as they are stored, and if transposed. */
static size_t stored_size(const struct node *node)
{
    return node->outputs * stride_of(node->inputs);
}

static size_t transposed_size(const struct node *node)
{
    return node->inputs * stride_of(node->outputs);
}

bool chain_accepts(const struct tanhd_graph *graph)
{
    return graph->node_count > 1 && !graph_first_special(graph) &&
           transposed_size(graph->nodes) <= stored_size(graph->nodes);
}

/* Transposes the first layer's weights and their two means, which are now [rows][columns]. */
static void transpose_state(const struct cpu_device *device, size_t rows, size_t columns)
{
    const size_t bytes = stored_size(device->graph->nodes) * sizeof(float);
    for (size_t part = 0; part < STATE_PARTS; part++) {
        float *weights = device->state + part * device->graph->padded_size;
        transpose(weights, rows, columns, memset(device->scratch, 0, bytes));
        memcpy(weights, device->scratch, bytes);
    }
}

static void first_forward(const struct cpu_device *device, struct pass pass)
{
    const struct node *node = device->graph->nodes;
    const bool is_shuffled = device->task->batch < device->task->rows;
    float *y = cpu_value(device, node->result);
    multiply(&(struct product){.rows = pass.rows,
                               .columns = node->outputs,
                               .depth = node->inputs,
                               .c = y,
                               .a = device->task->features,
                               .a_rows = device->picked,
                               .upcoming = is_shuffled ? device->drawn : NULL,
                               .b = device->parameters,
                               .biases = device->parameters + node->biases});
    activate_rows(node, y, pass.rows);
}

static void first_backward(const struct cpu_device *device, const float *delta, struct pass pass)
{
    const struct node *node = device->graph->nodes;
    multiply(&(struct product){.rows = node->inputs,
                               .columns = node->outputs,
                               .depth = pass.rows,
                               .c = device->gradient,
                               .a = device->task->features,
                               .a_rows = device->picked,
                               .a_transposed = true,
                               .b = delta,
                               .adds = pass.first > 0});
}

/* From a later layer's delta, finds its weights' gradient and returns the delta of the layer
 * before. In this file a delta includes the slope, and has been added to the biases' gradient. */
static float *layer_backward(const struct cpu_device *device, const struct node *node,
                             const float *delta, struct pass pass)
{
    const struct node *before = node - 1;
    float *x = cpu_value(device, node->source), *by_weight = device->gradient + node->weights;
    multiply(&(struct product){.rows = node->outputs,
                               .columns = node->inputs,
                               .depth = pass.rows,
                               .c = by_weight,
                               .a = delta,
                               .a_transposed = true,
                               .b = x,
                               .adds = pass.first > 0});
    const bool is_fused = before->activation == ACTIVATION_TANH && node->outputs <= STRIP_DEPTH;
    float *dx = is_fused ? x : cpu_delta(device, node->source);
    float *by_bias = device->gradient + before->biases;
    multiply(&(struct product){.rows = pass.rows,
                               .columns = node->inputs,
                               .depth = node->outputs,
                               .c = dx,
                               .a = delta,
                               .b = device->parameters + node->weights,
                               .column_sums = is_fused ? by_bias : NULL});
    if (!is_fused)
        apply_slopes(before, x, dx, pass.rows, by_bias);
    return dx;
}

/* The head's outputs and their loss's gradient. Returns its delta, as [rows] with no padding. */
static const float *head_delta(const struct cpu_device *device, const struct node *node,
                               size_t rows)
{
    float *y = cpu_value(device, node->result);
    dot_rows(device->parameters + node->weights, cpu_value(device, node->source), rows,
             node->inputs, y, 1);
    const enum activation activation = node->activation;
    const vec bias = vec_all(device->parameters[node->biases]);
    const struct member member = *device->member;
    const struct task *task = device->task;
    float *labels = device->memory + device->workspace.labels;
    float *scales = device->memory + device->workspace.row_scales;
    for (size_t r = 0; r < rows; r++) {
        labels[r] = task->labels[device->picked[r] * stride_of(1)];
        scales[r] = row_scale(&member, task->row_weights, device->picked[r]);
    }
    for (size_t r = rows; r % LANES != 0; r++)
        y[r] = labels[r] = scales[r] = 0;
    vec sum = vec_all(0);
    for (size_t r = 0; r < rows; r += LANES) {
        const vec output = vec_activate(activation, vec_add(vec_load(y + r), bias));
        vec error = vec_sub(output, vec_load(labels + r));
        error = vec_at_most(error, vec_all(member.error_limit));
        error = vec_at_least(error, vec_all(-member.error_limit));
        const vec delta = times_slope(activation, vec_mul(vec_load(scales + r), error), output);
        vec_store(y + r, delta);
        sum = vec_add(sum, delta);
    }
    device->gradient[node->biases] += vec_total(sum);
    return y;
}

/* A few columns of what layer_backward() does, for the head. `activation` is the layer before's. */
INLINE void head_columns(enum activation activation, size_t vectors, size_t column,
                         const struct cpu_device *device, const struct node *node,
                         const float *delta, struct pass pass)
{
    float *by_weight = device->gradient + node->weights + column;
    float *by_bias = device->gradient + node[-1].biases + column;
    vec weights[2], weight_sums[2], bias_sums[2];
    UNROLL
    for (size_t v = 0; v < vectors; v++) {
        weights[v] = vec_load(device->parameters + node->weights + column + v * LANES);
        weight_sums[v] = pass.first == 0 ? vec_all(0) : vec_load(by_weight + v * LANES);
        bias_sums[v] = vec_load(by_bias + v * LANES);
    }
    const size_t stride = stride_of(node->inputs);
    float *x = cpu_value(device, node->source) + column;
    for (size_t r = 0; r < pass.rows; r++, x += stride) {
        const vec own = vec_all(delta[r]);
        UNROLL
        for (size_t v = 0; v < vectors; v++) {
            const vec value = vec_load(x + v * LANES);
            const vec dx = times_slope(activation, vec_mul(own, weights[v]), value);
            weight_sums[v] = vec_add_product(weight_sums[v], own, value);
            bias_sums[v] = vec_add(bias_sums[v], dx);
            vec_store(x + v * LANES, dx);
        }
    }
    UNROLL
    for (size_t v = 0; v < vectors; v++) {
        vec_store(by_weight + v * LANES, weight_sums[v]);
        vec_store(by_bias + v * LANES, bias_sums[v]);
    }
}

INLINE void head_all_columns(enum activation activation, const struct cpu_device *device,
                             const struct node *node, const float *delta, struct pass pass)
{
    size_t column = 0;
    for (; column + LANES < node->inputs; column += 2 * (size_t)LANES)
        head_columns(activation, 2, column, device, node, delta, pass);
    if (column < node->inputs)
        head_columns(activation, 1, column, device, node, delta, pass);
}

/* The head, there and back. Returns the delta of the layer before. */
static float *run_head(const struct cpu_device *device, const struct node *node, struct pass pass)
{
    const float *delta = head_delta(device, node, pass.rows);
    if (node[-1].activation == ACTIVATION_TANH)
        head_all_columns(ACTIVATION_TANH, device, node, delta, pass);
    else if (node[-1].activation == ACTIVATION_RELU)
        head_all_columns(ACTIVATION_RELU, device, node, delta, pass);
    else if (node[-1].activation == ACTIVATION_SIGMOID)
        head_all_columns(ACTIVATION_SIGMOID, device, node, delta, pass);
    else
        head_all_columns(ACTIVATION_NONE, device, node, delta, pass);
    return cpu_value(device, node->source);
}

/* The same for any other last layer, whose labels have been gathered. */
static float *run_last(struct cpu_device *device, const struct node *node, struct pass pass)
{
    device->ops->dense(device, node, pass);
    cpu_loss_gradient(device, pass);
    device->ops->activation_gradient(device, node, pass);
    return layer_backward(device, node, cpu_delta(device, node->result), pass);
}

static void run_pass(struct cpu_device *device, struct pass pass)
{
    const struct node *first = device->graph->nodes, *last = first + device->graph->node_count - 1;
    const bool has_head = last->outputs == 1 && device->task->loss != TANHD_CROSS_ENTROPY;
    if (!has_head)
        cpu_gather_labels(device, pass.rows);
    memcpy(device->picked, device->drawn, pass.rows * sizeof *device->picked);
    cpu_draw_next(device, pass);

    first_forward(device, pass);
    for (const struct node *node = first + 1; node < last; node++)
        device->ops->dense(device, node, pass);
    const float *delta = has_head ? run_head(device, last, pass) : run_last(device, last, pass);
    for (const struct node *node = last - 1; node > first; node--)
        delta = layer_backward(device, node, delta, pass);
    first_backward(device, delta, pass);
}

void chain_train(struct cpu_device *device, uint32_t end)
{
    const struct tanhd_graph *graph = device->graph;
    const struct node *first = graph->nodes;
    const size_t batch = device->task->batch, pass_rows = device->workspace.rows;
    assert(first->weights == 0);
    transpose_state(device, first->outputs, first->inputs);
    for (; device->step < end; device->step++) {
        memset(device->gradient + graph->first_bias, 0,
               (graph->padded_size - graph->first_bias) * sizeof(float));
        for (size_t row = 0; row < batch; row += pass_rows)
            run_pass(device, (struct pass){row, smaller(pass_rows, batch - row)});
        adam_update_all(device, transposed_size(first), stored_size(first));
    }
    transpose_state(device, first->inputs, first->outputs);
}

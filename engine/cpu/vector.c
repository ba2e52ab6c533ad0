/* The device operations on vectors. reference.c states what each computes. */
#include <string.h>

#include "cpu/product.h"
#include "cpu/vec_activation.h"
#include "cpu/vector.h"
#include "support/support.h"

/* With this few rows or outputs, dot products beat transposing the weights for a full product. */
enum {
    FEW_ROWS = 3,
    FEW_OUTPUTS = 2
};

/* Four at a time, because one tanh is a long chain that would leave the processor waiting. */
INLINE void activate_all(enum activation activation, float *y, size_t count)
{
    enum {
        GROUP = 4
    };
    for (; count >= (size_t)GROUP * LANES; count -= (size_t)GROUP * LANES) {
        UNROLL
        for (int i = 0; i < GROUP; i++, y += LANES)
            vec_store(y, vec_activate(activation, vec_load(y)));
    }
    for (; count > 0; count -= LANES, y += LANES)
        vec_store(y, vec_activate(activation, vec_load(y)));
}

void vector_activate(const struct node *node, float *y, size_t rows)
{
    const size_t stride = stride_of(node->outputs);
    if (node->activation == ACTIVATION_TANH) {
        activate_all(ACTIVATION_TANH, y, rows * stride);
    } else if (node->activation == ACTIVATION_RELU) {
        activate_all(ACTIVATION_RELU, y, rows * stride);
    } else if (node->activation == ACTIVATION_SIGMOID) {
        activate_all(ACTIVATION_SIGMOID, y, rows * stride);
        /* Alone of the activations, this one does not keep the padding zero. */
        for (size_t r = 0; r < rows; r++)
            memset(y + r * stride + node->outputs, 0, (stride - node->outputs) * sizeof *y);
    }
}

static void dense_by_rows(const struct node *node, const float *parameters, const float *x,
                          float *y, size_t rows)
{
    const float *biases = parameters + node->biases;
    for (size_t r = 0; r < rows; r++, x += stride_of(node->inputs), y += stride_of(node->outputs)) {
        dot_rows(x, parameters + node->weights, node->outputs, node->inputs, y, 1);
        for (size_t o = 0; o < node->outputs; o += LANES)
            vec_store(y + o, vec_add(vec_load(y + o), vec_load(biases + o)));
    }
}

static void dense_by_outputs(const struct node *node, const float *parameters, const float *x,
                             float *y, size_t rows)
{
    const size_t stride = stride_of(node->outputs);
    for (size_t o = 0; o < node->outputs; o++) {
        const float *weights = parameters + node->weights + o * stride_of(node->inputs);
        const float bias = parameters[node->biases + o];
        dot_rows(weights, x, rows, node->inputs, y + o, stride);
        for (size_t r = 0; r < rows; r++)
            y[r * stride + o] += bias;
    }
}

static void dense(void *context, const struct node *node, struct pass pass)
{
    const struct cpu_device *device = context;
    const float *x = cpu_value(device, node->source), *parameters = device->parameters;
    float *y = cpu_value(device, node->result);
    if (pass.rows <= FEW_ROWS) {
        dense_by_rows(node, parameters, x, y, pass.rows);
    } else if (node->outputs <= FEW_OUTPUTS) {
        dense_by_outputs(node, parameters, x, y, pass.rows);
    } else {
        transpose(parameters + node->weights, node->outputs, node->inputs, device->scratch);
        multiply(&(struct product){.rows = pass.rows,
                                   .columns = node->outputs,
                                   .depth = node->inputs,
                                   .c = y,
                                   .a = x,
                                   .b = device->scratch,
                                   .start = parameters + node->biases});
    }
    vector_activate(node, y, pass.rows);
}

INLINE vec apply_slope(enum activation activation, float *delta, const float *y)
{
    const vec scaled = times_slope(activation, vec_load(delta), vec_load(y));
    if (activation != ACTIVATION_NONE)
        vec_store(delta, scaled);
    return scaled;
}

INLINE void apply_slopes(enum activation activation, const struct cpu_device *device,
                         const struct node *node, struct pass pass)
{
    const size_t width = node->outputs, stride = stride_of(width), end = pass.rows * stride;
    for (size_t o = 0; o < width; o += LANES) {
        const float *y = cpu_value(device, node->result) + o;
        float *dy = cpu_delta(device, node->result) + o, *db = device->gradient + node->biases + o;
        vec sum = pass.first == 0 ? vec_all(0) : vec_load(db);
        size_t at = 0;
        for (; at + stride < end; at += 2 * stride) /* In pairs, to halve the chain of sums. */
            sum = vec_add(sum, vec_add(apply_slope(activation, dy + at, y + at),
                                       apply_slope(activation, dy + at + stride, y + at + stride)));
        if (at < end)
            sum = vec_add(sum, apply_slope(activation, dy + at, y + at));
        vec_store(db, sum);
    }
}

static void activation_gradient(void *device, const struct node *node, struct pass pass)
{
    if (node->activation == ACTIVATION_TANH)
        apply_slopes(ACTIVATION_TANH, device, node, pass);
    else if (node->activation == ACTIVATION_RELU)
        apply_slopes(ACTIVATION_RELU, device, node, pass);
    else if (node->activation == ACTIVATION_SIGMOID)
        apply_slopes(ACTIVATION_SIGMOID, device, node, pass);
    else
        apply_slopes(ACTIVATION_NONE, device, node, pass);
}

static void weight_gradient(void *context, const struct node *node, struct pass pass)
{
    const struct cpu_device *device = context;
    float *gradient = device->gradient + node->weights;
    multiply(&(struct product){.rows = node->outputs,
                               .columns = node->inputs,
                               .depth = pass.rows,
                               .c = gradient,
                               .a = cpu_delta(device, node->result),
                               .a_transposed = true,
                               .b = cpu_value(device, node->source),
                               .start = pass.first == 0 ? NULL : gradient,
                               .start_stride = stride_of(node->inputs)});
}

static void source_gradient(void *context, const struct node *node, struct pass pass)
{
    const struct cpu_device *device = context;
    multiply(&(struct product){.rows = pass.rows,
                               .columns = node->inputs,
                               .depth = node->outputs,
                               .c = cpu_delta(device, node->source),
                               .a = cpu_delta(device, node->result),
                               .b = device->parameters + node->weights});
}

static void update_range(const struct cpu_device *device, struct adam_step adam, size_t first,
                         size_t end)
{
    const float *gradients = device->gradient;
    float *parameters = device->state;
    float *means = parameters + STATE_MEAN * device->graph->padded_size;
    float *squares = parameters + STATE_SQUARE * device->graph->padded_size;
    for (size_t i = first; i < end; i += LANES) {
        const vec gradient = vec_load(gradients + i);
        const vec mean = vec_add_product(vec_mul(vec_all(ADAM_GAIN1), gradient),
                                         vec_all(ADAM_BETA1), vec_load(means + i));
        const vec square = vec_add_product(vec_mul(vec_all(ADAM_BETA2), vec_load(squares + i)),
                                           vec_mul(vec_all(ADAM_GAIN2), gradient), gradient);
        const vec move = vec_div(mean, vec_add(vec_sqrt(square), vec_all(adam.epsilon)));
        const vec shrunk = vec_mul(vec_load(parameters + i), vec_all(adam.shrink));
        vec_store(means + i, mean);
        vec_store(squares + i, square);
        vec_store(parameters + i, vec_sub_product(shrunk, vec_all(adam.size), move));
    }
}

static void update(void *context)
{
    const struct cpu_device *device = context;
    struct adam_step adam = adam_step_at(device->member, device->step);
    update_range(device, adam, 0, device->graph->first_bias);
    adam.shrink = 1;
    update_range(device, adam, device->graph->first_bias, device->graph->first_statistic);
    cpu_follow_statistics(device);
}

const struct device_ops vector_ops = {
    .gather = cpu_gather,
    .dense = dense,
    .loss_gradient = cpu_loss_gradient,
    .activation_gradient = activation_gradient,
    .weight_gradient = weight_gradient,
    .source_gradient = source_gradient,
    .update = update,
    .conv = vector_conv,
    .conv_gradient = vector_conv_gradient,
    .batchnorm = vector_batchnorm,
    .batchnorm_gradient = vector_batchnorm_gradient,
    .softmax = cpu_softmax,
    .softmax_gradient = cpu_softmax_gradient,
    .mix = cpu_mix,
};

/* The device operations on vectors. reference.c states what each computes. */
#include <string.h>

#include "cpu/activation.h"
#include "cpu/adam.h"
#include "cpu/device.h"
#include "cpu/product.h"
#include "cpu/vec.h"
#include "cpu/vector_layers.h"
#include "support/support.h"

/* With this few rows or outputs, dot products beat transposing the weights for a full product. */
enum {
    FEW_ROWS = 3,
    FEW_OUTPUTS = 2
};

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
                                   .biases = parameters + node->biases});
    }
    activate_rows(node, y, pass.rows);
}

static void activation_gradient(void *context, const struct node *node, struct pass pass)
{
    const struct cpu_device *device = context;
    float *by_bias = device->gradient + node->biases;
    if (pass.first == 0)
        memset(by_bias, 0, round_up(node->outputs, LANES) * sizeof *by_bias);
    apply_slopes(node, cpu_value(device, node->result), cpu_delta(device, node->result), pass.rows,
                 by_bias);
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
                               .adds = pass.first > 0});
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

static void update(void *device)
{
    adam_update_all(device, 0, 0);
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

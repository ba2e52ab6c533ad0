/* The device operations in plain C: the statement of what the fast kernels compute, and the back
 * end of last resort. Shapes: x[rows][in], w[out][in], y[rows][out], all with padded strides. */
#include "cpu/device.h"

static float activate(enum activation activation, float z)
{
    switch (activation) {
    case ACTIVATION_TANH:
        return tanhf(z);
    case ACTIVATION_RELU:
        return z < 0 ? 0 : z;
    case ACTIVATION_SIGMOID:
        return 1 / (1 + expf(-z));
    default:
        return z;
    }
}

static void dense(void *context, const struct node *node, struct pass pass)
{
    const struct cpu_device *device = context;
    const size_t in = stride_of(node->inputs), out = stride_of(node->outputs);
    const float *x = cpu_value(device, node->source), *w = device->parameters + node->weights;
    float *y = cpu_value(device, node->result);
    for (size_t r = 0; r < pass.rows; r++) {
        for (size_t o = 0; o < node->outputs; o++) {
            float z = device->parameters[node->biases + o];
            for (size_t i = 0; i < node->inputs; i++)
                z += x[r * in + i] * w[o * in + i];
            y[r * out + o] = activate(node->activation, z);
        }
    }
}

static void activation_gradient(void *context, const struct node *node, struct pass pass)
{
    const struct cpu_device *device = context;
    const size_t out = stride_of(node->outputs);
    const float *y = cpu_value(device, node->result);
    float *dy = cpu_delta(device, node->result), *db = device->gradient + node->biases;
    for (size_t o = 0; o < node->outputs; o++) {
        float sum = 0;
        for (size_t r = 0; r < pass.rows; r++)
            sum += dy[r * out + o] *= slope_at(node->activation, y[r * out + o]);
        db[o] = pass.first == 0 ? sum : db[o] + sum;
    }
}

static void weight_gradient(void *context, const struct node *node, struct pass pass)
{
    const struct cpu_device *device = context;
    const size_t in = stride_of(node->inputs), out = stride_of(node->outputs);
    const float *x = cpu_value(device, node->source), *dy = cpu_delta(device, node->result);
    float *dw = device->gradient + node->weights;
    for (size_t o = 0; o < node->outputs; o++) {
        for (size_t i = 0; i < node->inputs; i++) {
            float sum = 0;
            for (size_t r = 0; r < pass.rows; r++)
                sum += dy[r * out + o] * x[r * in + i];
            dw[o * in + i] = pass.first == 0 ? sum : dw[o * in + i] + sum;
        }
    }
}

static void source_gradient(void *context, const struct node *node, struct pass pass)
{
    const struct cpu_device *device = context;
    const size_t in = stride_of(node->inputs), out = stride_of(node->outputs);
    const float *dy = cpu_delta(device, node->result), *w = device->parameters + node->weights;
    float *dx = cpu_delta(device, node->source);
    for (size_t r = 0; r < pass.rows; r++) {
        for (size_t i = 0; i < node->inputs; i++) {
            float sum = 0;
            for (size_t o = 0; o < node->outputs; o++)
                sum += dy[r * out + o] * w[o * in + i];
            dx[r * in + i] = sum;
        }
    }
}

static void update(void *context)
{
    const struct cpu_device *device = context;
    const size_t size = device->graph->padded_size;
    const struct adam_step adam = adam_step_at(device->member, device->step);
    float *state = device->state;
    for (size_t i = 0; i < size; i++)
        adam_update(&state[i], &state[STATE_MEAN * size + i], &state[STATE_SQUARE * size + i],
                    device->gradient[i], &adam, i < device->graph->first_bias ? adam.shrink : 1);
}

const struct device_ops cpu_reference_ops = {
    .gather = cpu_gather,
    .dense = dense,
    .loss_gradient = cpu_loss_gradient,
    .activation_gradient = activation_gradient,
    .weight_gradient = weight_gradient,
    .source_gradient = source_gradient,
    .update = update,
};

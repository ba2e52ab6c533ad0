/* The device operations in plain C: the statement of what the fast kernels compute, and the back
 * end of last resort. Shapes: x[rows][in], w[out][in], y[rows][out], all with padded strides. */
#include <string.h>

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

static void conv(void *context, const struct node *node, struct pass pass)
{
    const struct cpu_device *device = context;
    const struct convolution *c = &node->convolution;
    const size_t in = stride_of(node->inputs), out = stride_of(node->outputs);
    for (size_t r = 0; r < pass.rows; r++) {
        for (unsigned o = 0; o < node->outputs; o++) {
            const unsigned filter = o % c->filters;
            const float *x =
                cpu_value(device, node->source) + r * in + position_offset(c, o / c->filters);
            const float *w = device->parameters + node->weights + filter * stride_of(node->fan);
            float z = device->parameters[node->biases + filter];
            for (unsigned tap = 0; tap < node->fan; tap++)
                z += x[tap_offset(c, tap)] * w[tap];
            cpu_value(device, node->result)[r * out + o] = activate(node->activation, z);
        }
    }
}

static void conv_gradient(void *context, const struct node *node, struct pass pass)
{
    const struct cpu_device *device = context;
    const struct convolution *c = &node->convolution;
    const size_t in = stride_of(node->inputs), out = stride_of(node->outputs);
    const float *x = cpu_value(device, node->source), *y = cpu_value(device, node->result);
    const float *dy = cpu_delta(device, node->result);
    float *dx =
        graph_is_learned(device->graph, node->source) ? cpu_delta(device, node->source) : NULL;
    cpu_start_conv_gradient(device, node, pass);
    if (dx)
        memset(dx, 0, pass.rows * in * sizeof *dx);
    for (size_t r = 0; r < pass.rows; r++) {
        for (unsigned o = 0; o < node->outputs; o++) {
            const float dz = dy[r * out + o] * slope_at(node->activation, y[r * out + o]);
            const size_t filter = o % c->filters, w = node->weights + filter * stride_of(node->fan);
            device->gradient[node->biases + filter] += dz;
            for (unsigned tap = 0; tap < node->fan; tap++) {
                const size_t at = r * in + position_offset(c, o / c->filters) + tap_offset(c, tap);
                device->gradient[w + tap] += dz * x[at];
                if (dx)
                    dx[at] += dz * device->parameters[w + tap];
            }
        }
    }
}

/* One channel of a batchnorm has `count` values in a pass, and the i-th of them is at place(). */
struct channel {
    const struct node *node;
    size_t index, count;
};

static struct channel channel_of(const struct node *node, size_t index, struct pass pass)
{
    return (struct channel){node, index, pass.rows * node->outputs / node->units};
}

static size_t place(struct channel channel, size_t i)
{
    const size_t at = i * channel.node->units + channel.index, width = channel.node->outputs;
    return at / width * stride_of(width) + at % width;
}

static void measure_channel(const struct cpu_device *device, struct channel channel)
{
    const float *x = cpu_value(device, channel.node->source);
    float sum = 0, squares = 0;
    for (size_t i = 0; i < channel.count; i++)
        sum += x[place(channel, i)];
    const float mean = sum / (float)channel.count;
    for (size_t i = 0; i < channel.count; i++)
        squares += powf(x[place(channel, i)] - mean, 2);
    device->gradient[channel.node->means + channel.index] = mean;
    device->gradient[channel.node->variances + channel.index] =
        squares / (float)(channel.count - 1);
}

static void batchnorm(void *context, const struct node *node, struct pass pass)
{
    const struct cpu_device *device = context;
    const float *x = cpu_value(device, node->source), *parameters = device->parameters;
    float *y = cpu_value(device, node->result);
    for (size_t c = 0; c < node->units; c++) {
        const struct channel channel = channel_of(node, c, pass);
        if (device->state)
            measure_channel(device, channel);
        const struct normalisation norm = cpu_normalisation(device, node, c, pass);
        for (size_t i = 0; i < channel.count; i++)
            y[place(channel, i)] =
                (x[place(channel, i)] - norm.mean) * norm.inverse * parameters[node->weights + c] +
                parameters[node->biases + c];
    }
}

static void batchnorm_gradient(void *context, const struct node *node, struct pass pass)
{
    const struct cpu_device *device = context;
    const float *x = cpu_value(device, node->source), *dy = cpu_delta(device, node->result);
    float *dx = cpu_delta(device, node->source);
    for (size_t c = 0; c < node->units; c++) {
        const struct channel channel = channel_of(node, c, pass);
        const struct normalisation norm = cpu_normalisation(device, node, c, pass);
        const float gain = device->parameters[node->weights + c] * norm.inverse;
        float by_scale = 0, by_bias = 0;
        for (size_t i = 0; i < channel.count; i++) {
            const size_t at = place(channel, i);
            by_scale += dy[at] * (x[at] - norm.mean) * norm.inverse;
            by_bias += dy[at];
        }
        device->gradient[node->weights + c] = by_scale;
        device->gradient[node->biases + c] = by_bias;
        for (size_t i = 0; graph_is_learned(device->graph, node->source) && i < channel.count;
             i++) {
            const size_t at = place(channel, i);
            const float normal = (x[at] - norm.mean) * norm.inverse;
            dx[at] = gain * (dy[at] - (by_bias + normal * by_scale) / (float)channel.count);
        }
    }
}

static void update(void *context)
{
    const struct cpu_device *device = context;
    const size_t size = device->graph->padded_size;
    const struct adam_step adam = adam_step_at(device->member, device->step);
    float *state = device->state;
    for (size_t i = 0; i < device->graph->first_statistic; i++)
        adam_update(&state[i], &state[STATE_MEAN * size + i], &state[STATE_SQUARE * size + i],
                    device->gradient[i], &adam, i < device->graph->first_bias ? adam.shrink : 1);
    cpu_update_statistics(device);
}

const struct device_ops cpu_reference_ops = {
    .gather = cpu_gather,
    .dense = dense,
    .loss_gradient = cpu_loss_gradient,
    .activation_gradient = activation_gradient,
    .weight_gradient = weight_gradient,
    .source_gradient = source_gradient,
    .update = update,
    .conv = conv,
    .conv_gradient = conv_gradient,
    .batchnorm = batchnorm,
    .batchnorm_gradient = batchnorm_gradient,
    .softmax = cpu_softmax,
    .softmax_gradient = cpu_softmax_gradient,
    .mix = cpu_mix,
};

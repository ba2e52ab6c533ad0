/* The light layers and parts of layers, which the reference and the vector kernels share. */
#include <string.h>

#include "cpu/device.h"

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

struct standard cpu_standard(const struct cpu_device *device, const struct node *node,
                             size_t channel, struct pass pass)
{
    const float *statistics = (device->state ? device->gradient : device->parameters) + channel;
    const float variance = statistics[node->variances];
    const size_t count = pass.rows * node->outputs / node->units;
    return (struct standard){statistics[node->means],
                             device->state ? batch_inverse_deviation(variance, (float)count)
                                           : 1 / sqrtf(variance + BATCHNORM_EPSILON)};
}

void cpu_follow_statistics(const struct cpu_device *device)
{
    for (size_t i = device->graph->first_statistic; i < device->graph->padded_size; i++)
        device->state[i] = follow_statistic(device->state[i], device->gradient[i]);
}

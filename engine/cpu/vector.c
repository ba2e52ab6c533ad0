/* The device operations on vectors. reference.c states what each computes. */
#include <string.h>

#include "cpu/device.h"
#include "cpu/product.h"
#include "cpu/vec.h"
#include "support/support.h"

/* With this few rows or outputs, dot products beat transposing the weights for a full product. */
enum {
    FEW_ROWS = 3,
    FEW_OUTPUTS = 2
};

/* ((first * s + c[0]) * s + c[1]) * s + c[2] */
INLINE vec horner(vec first, vec s, const float c[3])
{
    UNROLL
    for (int i = 0; i < 3; i++)
        first = vec_add_product(vec_all(c[i]), first, s);
    return first;
}

/* x P(x^2) / Q(x^2), of two quartics: a minimax fit on [-9, 9], where it ends at exactly 1. It is
 * off by 2e-8 before rounding and by 4e-7 after. Q's leading coefficient is 1, to save a product.
 */
INLINE vec vec_tanh(vec x)
{
    static const float p[] = {0.017194476F, 26.4727459F, 4483.17334F, 171485.484F, 1281274.12F};
    static const float q[] = {1, 421.672272F, 33172.4531F, 598576.688F, 1281274.12F};
    x = vec_at_most(vec_at_least(x, vec_all(-9)), vec_all(9));
    const vec s = vec_mul(x, x);
    const vec above = horner(vec_add_product(vec_all(p[1]), s, vec_all(p[0])), s, p + 2);
    return vec_div(vec_mul(x, above), horner(vec_add(s, vec_all(q[1])), s, q + 2));
}

INLINE vec vec_activate(enum activation activation, vec z)
{
    const vec half = vec_all(0.5F);
    switch (activation) {
    case ACTIVATION_TANH:
        return vec_tanh(z);
    case ACTIVATION_RELU:
        return vec_at_least(z, vec_all(0));
    case ACTIVATION_SIGMOID:
        return vec_add_product(half, half, vec_tanh(vec_mul(half, z)));
    default:
        return z;
    }
}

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

static void activate(const struct node *node, float *y, size_t rows)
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
        transpose(parameters + node->weights, node->outputs, node->inputs, device->transposed);
        multiply(&(struct product){.rows = pass.rows,
                                   .columns = node->outputs,
                                   .depth = node->inputs,
                                   .c = y,
                                   .a = x,
                                   .b = device->transposed,
                                   .start = parameters + node->biases});
    }
    activate(node, y, pass.rows);
}

INLINE vec times_slope(enum activation activation, vec delta, vec y)
{
    switch (activation) {
    case ACTIVATION_TANH:
        return vec_mul(delta, vec_sub_product(vec_all(1), y, y));
    case ACTIVATION_RELU:
        return vec_where_positive(y, delta);
    case ACTIVATION_SIGMOID:
        return vec_mul(delta, vec_sub_product(y, y, y));
    default:
        return delta;
    }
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
    update_range(device, adam, device->graph->first_bias, device->graph->padded_size);
}

const struct device_ops vector_ops = {
    .gather = cpu_gather,
    .dense = dense,
    .loss_gradient = cpu_loss_gradient,
    .activation_gradient = activation_gradient,
    .weight_gradient = weight_gradient,
    .source_gradient = source_gradient,
    .update = update,
};

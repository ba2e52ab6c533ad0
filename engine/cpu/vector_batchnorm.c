/* Batchnorm on vectors. Channels need not line up with lanes, so the work is done by columns:
 * their sums are folded into channels, and each channel's numbers are spread over its columns. */
#include <string.h>

#include "cpu/vec.h"
#include "cpu/vector.h"

/* Rows of the device's scratch memory, with a number for each column. Their padding is zero. */
struct columns {
    const struct node *node;
    size_t stride, end; /* Of the pass's matrices. */
    float count;        /* The values of one channel. */
    float *sums, *means, *gains, *shifts, *tilts;
};

static struct columns columns_of(const struct cpu_device *device, const struct node *node,
                                 struct pass pass)
{
    const size_t stride = stride_of(node->outputs), count = pass.rows * node->outputs / node->units;
    float *rows = memset(device->scratch, 0, 5 * stride * sizeof *rows);
    return (struct columns){node,
                            stride,
                            pass.rows * stride,
                            (float)count,
                            rows,
                            rows + stride,
                            rows + 2 * stride,
                            rows + 3 * stride,
                            rows + 4 * stride};
}

static void spread(const struct columns *columns, float *row, size_t channel, float value)
{
    for (size_t i = channel; i < columns->node->outputs; i += columns->node->units)
        row[i] = value;
}

static float channel_sum(const struct columns *columns, size_t channel)
{
    float sum = 0;
    for (size_t i = channel; i < columns->node->outputs; i += columns->node->units)
        sum += columns->sums[i];
    return sum;
}

INLINE vec centred(const struct columns *columns, const float *x, size_t row, size_t column)
{
    return vec_sub(vec_load(x + row + column), vec_load(columns->means + column));
}

static void sum_columns(const struct columns *columns, const float *x)
{
    for (size_t i = 0; i < columns->stride; i += LANES) {
        vec sum = vec_all(0);
        for (size_t row = 0; row < columns->end; row += columns->stride)
            sum = vec_add(sum, vec_load(x + row + i));
        vec_store(columns->sums + i, sum);
    }
}

/* Sums x's distance from its mean, times `factors` or, without them, times itself. */
static void sum_products(const struct columns *columns, const float *x, const float *factors)
{
    for (size_t i = 0; i < columns->stride; i += LANES) {
        vec sum = vec_all(0);
        for (size_t row = 0; row < columns->end; row += columns->stride) {
            const vec distance = centred(columns, x, row, i);
            sum = vec_add_product(sum, distance, factors ? vec_load(factors + row + i) : distance);
        }
        vec_store(columns->sums + i, sum);
    }
}

static void measure(const struct columns *columns, const float *x, float *statistics)
{
    const struct node *node = columns->node;
    sum_columns(columns, x);
    for (size_t c = 0; c < node->units; c++) {
        statistics[node->means + c] = channel_sum(columns, c) / columns->count;
        spread(columns, columns->means, c, statistics[node->means + c]);
    }
    sum_products(columns, x, NULL);
    for (size_t c = 0; c < node->units; c++)
        statistics[node->variances + c] = channel_sum(columns, c) / (columns->count - 1);
}

/* to = shifts + tilts * (x - means), plus gains * extra if there is one. */
static void combine(const struct columns *columns, const float *x, const float *extra, float *to)
{
    for (size_t row = 0; row < columns->end; row += columns->stride) {
        for (size_t i = 0; i < columns->stride; i += LANES) {
            vec sum = vec_add_product(vec_load(columns->shifts + i), vec_load(columns->tilts + i),
                                      centred(columns, x, row, i));
            if (extra)
                sum = vec_add_product(sum, vec_load(columns->gains + i), vec_load(extra + row + i));
            vec_store(to + row + i, sum);
        }
    }
}

void vector_batchnorm(void *context, const struct node *node, struct pass pass)
{
    const struct cpu_device *device = context;
    const struct columns columns = columns_of(device, node, pass);
    const float *x = cpu_value(device, node->source), *parameters = device->parameters;
    if (device->state)
        measure(&columns, x, device->gradient);
    for (size_t c = 0; c < node->units; c++) {
        const struct standard standard = cpu_standard(device, node, c, pass);
        spread(&columns, columns.means, c, standard.mean);
        spread(&columns, columns.tilts, c, standard.inverse * parameters[node->weights + c]);
        spread(&columns, columns.shifts, c, parameters[node->biases + c]);
    }
    combine(&columns, x, NULL, cpu_value(device, node->result));
}

void vector_batchnorm_gradient(void *context, const struct node *node, struct pass pass)
{
    const struct cpu_device *device = context;
    const struct columns columns = columns_of(device, node, pass);
    const float *x = cpu_value(device, node->source), *dy = cpu_delta(device, node->result);
    float *by_scale = device->gradient + node->weights, *by_bias = device->gradient + node->biases;
    sum_columns(&columns, dy);
    for (size_t c = 0; c < node->units; c++) {
        by_bias[c] = channel_sum(&columns, c);
        spread(&columns, columns.means, c, device->gradient[node->means + c]);
    }
    sum_products(&columns, x, dy);
    for (size_t c = 0; c < node->units; c++) {
        const float inverse = cpu_standard(device, node, c, pass).inverse;
        const float gain = inverse * device->parameters[node->weights + c];
        by_scale[c] = channel_sum(&columns, c) * inverse;
        spread(&columns, columns.gains, c, gain);
        spread(&columns, columns.shifts, c, -gain * by_bias[c] / columns.count);
        spread(&columns, columns.tilts, c, -gain * inverse * by_scale[c] / columns.count);
    }
    if (graph_is_learned(device->graph, node->source))
        combine(&columns, x, dy, cpu_delta(device, node->source));
}

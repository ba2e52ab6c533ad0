/* Convolution and batchnorm on vectors. reference.c states what each operation computes. */
#include "cpu/vector_layers.h"

#include <string.h>

#include "cpu/activation.h"
#include "cpu/product.h"
#include "cpu/vec.h"
#include "support/support.h"

/* Convolution on vectors. Small ones have too few channels or filters to fill a vector, so each
 * lane takes one row of the batch, and every shape runs at full width. */

enum {
    TILE = 8 /* Sums in flight. */
};

/* A convolution at work on one group of rows. */
struct group {
    const struct node *node;
    size_t positions;
    const unsigned *corners, *taps; /* Offsets into x, with the last repeated to fill a tile. */
    float *x, *y;                   /* [column][LANES] */
};

static struct group group_for(const struct cpu_device *device, const struct node *node)
{
    const struct convolution *c = &node->convolution;
    const size_t positions = position_count(c);
    unsigned *corners = device->offsets, *taps = corners + stride_of(positions);
    for (size_t i = 0; i < round_up(positions, TILE); i++)
        corners[i] = LANES * position_offset(c, (unsigned)smaller(i, positions - 1));
    for (size_t i = 0; i < round_up(node->fan, TILE); i++)
        taps[i] = LANES * tap_offset(c, (unsigned)smaller(i, node->fan - 1));
    float *x = device->scratch;
    return (struct group){node, positions, corners, taps, x, x + LANES * stride_of(node->inputs)};
}

INLINE void start_tile(vec sums[TILE], const float *places[TILE], vec first, const float *x,
                       const unsigned *offsets)
{
    UNROLL
    for (size_t i = 0; i < TILE; i++) {
        sums[i] = first;
        places[i] = x + offsets[i];
    }
}

INLINE void add_to_tile(vec sums[TILE], const float *const places[TILE], size_t offset, vec factor)
{
    UNROLL
    for (size_t i = 0; i < TILE; i++)
        sums[i] = vec_add_product(sums[i], factor, vec_load(places[i] + offset));
}

static void apply_filter(const struct group *group, size_t filter, const float *parameters)
{
    const struct node *node = group->node;
    const float *weights = parameters + node->weights + filter * stride_of(node->fan);
    for (size_t p = 0; p < group->positions; p += TILE) {
        vec sums[TILE];
        const float *places[TILE];
        start_tile(sums, places, vec_all(parameters[node->biases + filter]), group->x,
                   group->corners + p);
        for (size_t tap = 0; tap < node->fan; tap++)
            add_to_tile(sums, places, group->taps[tap], vec_all(weights[tap]));
        UNROLL
        for (size_t i = 0; i < TILE; i++)
            if (p + i < group->positions)
                vec_store(group->y + ((p + i) * node->units + filter) * LANES, sums[i]);
    }
}

void vector_conv(void *context, const struct node *node, struct pass pass)
{
    const struct cpu_device *device = context;
    const struct group group = group_for(device, node);
    const float *x = cpu_value(device, node->source);
    float *y = cpu_value(device, node->result);
    for (size_t r = 0; r < pass.rows; r += LANES) {
        transpose(x + r * stride_of(node->inputs), smaller(LANES, pass.rows - r), node->inputs,
                  group.x);
        for (size_t filter = 0; filter < node->units; filter++)
            apply_filter(&group, filter, device->parameters);
        transpose(group.y, node->outputs, LANES, y + r * stride_of(node->outputs));
    }
    activate_rows(node, y, pass.rows);
}

/* The group's y holds deltas. */
static void add_filter_gradient(const struct group *group, size_t filter, float *gradient)
{
    const struct node *node = group->node;
    const size_t step = node->units * LANES;
    const float *deltas = group->y + filter * LANES;
    float *weights = gradient + node->weights + filter * stride_of(node->fan);
    for (size_t tap = 0; tap < node->fan; tap += TILE) {
        vec sums[TILE];
        const float *places[TILE];
        start_tile(sums, places, vec_all(0), group->x, group->taps + tap);
        for (size_t p = 0; p < group->positions; p++)
            add_to_tile(sums, places, group->corners[p], vec_load(deltas + p * step));
        vec_store(weights + tap, vec_add(vec_load(weights + tap), vec_totals(sums)));
    }
    for (size_t tap = node->fan; tap % TILE != 0; tap++)
        weights[tap] = 0; /* Padding, which the repeated taps have written to. */
    vec sum = vec_all(0);
    for (size_t p = 0; p < group->positions; p++)
        sum = vec_add(sum, vec_load(deltas + p * step));
    gradient[node->biases + filter] += vec_total(sum);
}

/* Adds one position's share to the source's delta, in the group's x. The weights of the repeated
 * taps are padding, so they add nothing. */
static void spread_position(const struct group *group, size_t position, const float *weights)
{
    const struct node *node = group->node;
    const size_t stride = stride_of(node->fan);
    const float *deltas = group->y + position * node->units * LANES;
    float *corner = group->x + group->corners[position];
    for (size_t tap = 0; tap < node->fan; tap += TILE) {
        vec sums[TILE] = {0};
        for (size_t filter = 0; filter < node->units; filter++) {
            const vec delta = vec_load(deltas + filter * LANES);
            UNROLL
            for (size_t i = 0; i < TILE; i++)
                sums[i] =
                    vec_add_product(sums[i], delta, vec_all(weights[filter * stride + tap + i]));
        }
        UNROLL
        for (size_t i = 0; i < TILE; i++) {
            float *place = corner + group->taps[tap + i];
            vec_store(place, vec_add(vec_load(place), sums[i]));
        }
    }
}

void vector_conv_gradient(void *context, const struct node *node, struct pass pass)
{
    const struct cpu_device *device = context;
    const struct group group = group_for(device, node);
    const size_t in = stride_of(node->inputs), out = stride_of(node->outputs);
    const float *x = cpu_value(device, node->source), *y = cpu_value(device, node->result);
    float *dy = cpu_delta(device, node->result);
    for (size_t i = 0; i < pass.rows * out; i += LANES)
        vec_store(dy + i, times_slope(node->activation, vec_load(dy + i), vec_load(y + i)));
    cpu_start_conv_gradient(device, node, pass);
    for (size_t r = 0; r < pass.rows; r += LANES) {
        const size_t rows = smaller(LANES, pass.rows - r);
        transpose(x + r * in, rows, node->inputs, group.x);
        transpose(dy + r * out, rows, node->outputs, group.y);
        for (size_t filter = 0; filter < node->units; filter++)
            add_filter_gradient(&group, filter, device->gradient);
        if (!graph_is_learned(device->graph, node->source))
            continue;
        memset(group.x, 0, node->inputs * LANES * sizeof *group.x);
        for (size_t p = 0; p < group.positions; p++)
            spread_position(&group, p, device->parameters + node->weights);
        transpose(group.x, node->inputs, LANES, cpu_delta(device, node->source) + r * in);
    }
}

/* Batchnorm on vectors. Channels need not line up with lanes, so the work is done by columns:
 * their sums are folded into channels, and each channel's numbers are spread over its columns. */

/* Rows of the device's scratch memory, with a number for each column. Their padding is zero. */
struct columns {
    const struct node *node;
    size_t stride, end; /* Of the pass's matrices. */
    float count;        /* The values of one channel. */
    float *sums, *means, *gains, *shifts, *slopes;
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

/* to = shifts + slopes * (x - means), plus gains * extra if there is one. */
static void combine(const struct columns *columns, const float *x, const float *extra, float *to)
{
    for (size_t row = 0; row < columns->end; row += columns->stride) {
        for (size_t i = 0; i < columns->stride; i += LANES) {
            vec sum = vec_add_product(vec_load(columns->shifts + i), vec_load(columns->slopes + i),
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
        const struct normalisation norm = cpu_normalisation(device, node, c, pass);
        spread(&columns, columns.means, c, norm.mean);
        spread(&columns, columns.slopes, c, norm.inverse * parameters[node->weights + c]);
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
        const float inverse = cpu_normalisation(device, node, c, pass).inverse;
        const float gain = inverse * device->parameters[node->weights + c];
        by_scale[c] = channel_sum(&columns, c) * inverse;
        spread(&columns, columns.gains, c, gain);
        spread(&columns, columns.shifts, c, -gain * by_bias[c] / columns.count);
        spread(&columns, columns.slopes, c, -gain * inverse * by_scale[c] / columns.count);
    }
    if (graph_is_learned(device->graph, node->source))
        combine(&columns, x, dy, cpu_delta(device, node->source));
}

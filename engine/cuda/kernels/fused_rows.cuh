// The work of a row warp: 16 rows forward through every layer and back, in registers. While the
// update warps have their turn, it prefetches its next rows from global memory.
#pragma once

#include "kernels/fused_products.cuh"

// A thread's two rows of a tile. Slots past the batch's end repeat its last row, and do not count.
struct Draw {
    unsigned rows[2];
    bool counts[2];
};

// Goes through the tiles that this block works on, step after step.
struct Cursor {
    unsigned step, tile;
    batch rows;
};

DEVICE Draw draw_next(const fused_arguments &arguments, const member &me, int pair, Cursor &cursor)
{
    if (cursor.tile == 0)
        cursor.rows = batch_at(&me, arguments.batch, cursor.step);
    const unsigned slot = 2 * ((blockIdx.x * arguments.tiles + cursor.tile) * TILE_PAIRS + pair);
    const unsigned row =
        batch_row(&cursor.rows, min(slot + lane_in_quad() % 2, arguments.batch - 1));
    if (++cursor.tile == arguments.tiles) {
        cursor.tile = 0;
        cursor.step++;
    }
    return {{__shfl_sync(~0U, row, 0, 2), __shfl_sync(~0U, row, 1, 2)},
            {slot < arguments.batch, slot + 1 < arguments.batch}};
}

DEVICE Fragment fetch_fragment(const float *matrix, size_t stride, const Draw &draw, int fragment)
{
    const float2 *upper = reinterpret_cast<const float2 *>(matrix + draw.rows[0] * stride);
    const float2 *lower = reinterpret_cast<const float2 *>(matrix + draw.rows[1] * stride);
    const float2 a = __ldg(upper + lane_in_quad() + 4 * fragment);
    const float2 b = __ldg(lower + lane_in_quad() + 4 * fragment);
    return {{a.x, b.x, a.y, b.y}};
}

DEVICE Fragment fetch_features(const gpu_task &task, const Draw &draw, int fragment)
{
    if (8 * fragment >= SHUFFLED_FEATURES)
        return fetch_fragment(task.features, PLAN.feature_stride, draw, fragment);
    const float4 *fours = reinterpret_cast<const float4 *>(task.features) + lane_in_quad();
    const float4 a =
        __ldg(fours + size_t(draw.rows[0]) * (PLAN.feature_stride / 4) + fragment / 2 * 4);
    const float4 b =
        __ldg(fours + size_t(draw.rows[1]) * (PLAN.feature_stride / 4) + fragment / 2 * 4);
    return fragment % 2 ? Fragment{{a.z, b.z, a.w, b.w}} : Fragment{{a.x, b.x, a.y, b.y}};
}

DEVICE Fragment as_operands(Fragment fragment)
{
    UNROLL
    for (float &x : fragment.at)
        x = as_operand(x);
    return fragment;
}

struct Prefetch {
    Draw draw;
    InputStrip<0> features;
    Strip<OUTPUTS> labels;
    float scales[2];
};

// Only starts the loads: finish_prefetch() is the first to need their results.
DEVICE Prefetch start_prefetch(const gpu_task &task, const member &me, const Draw &draw)
{
    Prefetch prefetch;
    prefetch.draw = draw;
    UNROLL
    for (int k = 0; k < prefetch.features.FRAGMENTS; k++)
        prefetch.features.fragments[k] = fetch_features(task, draw, k);
    UNROLL
    for (int n = 0; n < prefetch.labels.FRAGMENTS; n++)
        prefetch.labels.fragments[n] = fetch_fragment(task.labels, PLAN.label_stride, draw, n);
    const float *weights = task.row_weights + size_t(me.weighting) * me.rows;
    UNROLL
    for (int row = 0; row < 2; row++)
        prefetch.scales[row] = me.weighting < 0 ? 1 : __ldg(weights + draw.rows[row]);
    return prefetch;
}

DEVICE void finish_prefetch(const member &me, Prefetch &prefetch)
{
    UNROLL
    for (Fragment &fragment : prefetch.features.fragments)
        fragment = as_operands(fragment);
    UNROLL
    for (int row = 0; row < 2; row++)
        prefetch.scales[row] *= prefetch.draw.counts[row] ? me.loss_scale : 0;
}

// Features past those that the registers hold go straight to their place in shared memory.
DEVICE void fetch_remaining_features(const gpu_task &task, const Draw &draw, int pair)
{
#pragma unroll 8
    for (int k = InputStrip<0>::FRAGMENTS; k < (PLAN.layers[0].inputs + 7) / 8; k++)
        input_row<0>(pair)[4 * k + lane_in_quad()] = as_operands(fetch_features(task, draw, k));
}

DEVICE int column_of(int fragment, int element)
{
    return 8 * fragment + 2 * lane_in_quad() + element / 2;
}

// Over the quad that holds a row.
template <class Combine> DEVICE float across_row(float x, Combine combine)
{
    x = combine(x, __shfl_xor_sync(~0U, x, 1));
    return combine(x, __shfl_xor_sync(~0U, x, 2));
}

DEVICE void softmax(Strip<OUTPUTS> &strip)
{
    UNROLL
    for (int row = 0; row < 2; row++) {
        float top = -3e38F, sum = 0;
        UNROLL
        for (int i = row; i < 4 * strip.FRAGMENTS; i += 2)
            if (column_of(i / 4, i % 4) < OUTPUTS)
                top = fmaxf(top, strip.fragments[i / 4].at[i % 4]);
        top = across_row(top, [](float a, float b) { return fmaxf(a, b); });
        UNROLL
        for (int i = row; i < 4 * strip.FRAGMENTS; i += 2) {
            float &x = strip.fragments[i / 4].at[i % 4];
            sum += x = column_of(i / 4, i % 4) < OUTPUTS ? __expf(x - top) : 0;
        }
        sum = across_row(sum, [](float a, float b) { return a + b; });
        UNROLL
        for (int i = row; i < 4 * strip.FRAGMENTS; i += 2)
            strip.fragments[i / 4].at[i % 4] /= sum;
    }
}

// Turns the outputs into the loss's derivative by them.
DEVICE void differentiate_loss(const Prefetch &prefetch, float error_limit, Strip<OUTPUTS> &strip)
{
    if constexpr (PLAN.classifies != 0)
        softmax(strip);
    UNROLL
    for (int i = 0; i < 4 * strip.FRAGMENTS; i++) {
        float &x = strip.fragments[i / 4].at[i % 4];
        const float error = x - prefetch.labels.fragments[i / 4].at[i % 4];
        x = prefetch.scales[i % 2] * clip(error, error_limit);
    }
}

template <int L> DEVICE OutputStrip<L> load_biases()
{
    constexpr fused_layer layer = PLAN.layers[L];
    OutputStrip<L> strip;
    UNROLL
    for (int n = 0; n < strip.FRAGMENTS; n++) {
        const float2 biases = load_two(shared_floats(layer.biases) + column_of(n, 0));
        strip.fragments[n] = {{biases.x, biases.x, biases.y, biases.y}};
    }
    return strip;
}

// Activates the values in place, and returns the slopes there.
template <int L> DEVICE OutputStrip<L> activate_strip(OutputStrip<L> &values)
{
    constexpr fused_layer layer = PLAN.layers[L];
    OutputStrip<L> slopes;
    UNROLL
    for (int i = 0; i < 4 * values.FRAGMENTS; i++) {
        float y = activate<PLAN.tf32 != 0>(layer.activation, values.fragments[i / 4].at[i % 4]);
        if (layer.activation == ACTIVATION_SIGMOID && column_of(i / 4, i % 4) >= layer.outputs)
            y = 0; // Padding stays zero.
        slopes.fragments[i / 4].at[i % 4] = slope_at(layer.activation, y);
        values.fragments[i / 4].at[i % 4] = L + 1 < LAYERS ? as_operand(y) : y;
    }
    return slopes;
}

// Runs layer L and all after it, forward and back. Returns the delta of the layer's input, and
// leaves every layer's input and delta in shared memory for the update warps.
template <int L>
DEVICE InputStrip<L> forward_backward(int pair, const Prefetch &prefetch, float error_limit,
                                      const InputStrip<L> &input)
{
    OutputStrip<L> strip = load_biases<L>();
    forward_product<L>(pair, input, strip);
    const OutputStrip<L> slopes = activate_strip<L>(strip);

    if constexpr (L + 1 < LAYERS)
        strip = forward_backward<L + 1>(pair, prefetch, error_limit, strip);
    else
        differentiate_loss(prefetch, error_limit, strip);

    UNROLL
    for (int i = 0; i < 4 * strip.FRAGMENTS; i++)
        strip.fragments[i / 4].at[i % 4] *= slopes.fragments[i / 4].at[i % 4];
    InputStrip<L> input_delta = {};
    if constexpr (L > 0)
        backward_product<L>(pair, strip, input_delta);
    else
        store_delta<L>(pair, strip);
    return input_delta;
}

// A few loads are best started at once, with the next rows drawn while they are under way. Many
// would hold up the update warps' first reads of shared memory, which take the same path.
constexpr bool FETCH_FIRST = PLAN.layers[0].inputs <= 32;

DEVICE void run_row_warp(const fused_arguments &arguments, const member &me, unsigned steps)
{
    // Neighbouring quads take pairs two apart, which puts their stores in different banks.
    const int quad = quad_in_warp(), slot = (quad & 4) | (quad & 1) << 1 | (quad & 2) >> 1;
    const int pair = threadIdx.x / WARP_THREADS * (WARP_ROWS / 2) + slot;
    Cursor cursor = {arguments.first_step};
    Draw draw = FETCH_FIRST ? draw_next(arguments, me, pair, cursor) : Draw{};
    for (unsigned long long left = 1ULL * steps * arguments.tiles; left > 0; left--) {
        if (!FETCH_FIRST)
            draw = draw_next(arguments, me, pair, cursor);
        Prefetch prefetch = start_prefetch(arguments.task, me, draw);
        if (FETCH_FIRST)
            draw = draw_next(arguments, me, pair, cursor);
        finish_prefetch(me, prefetch);
        block_barrier(); // The weights are ready, and the last tile has been read.
        fetch_remaining_features(arguments.task, prefetch.draw, pair);
        forward_backward<0>(pair, prefetch, me.error_limit, prefetch.features);
        block_barrier(); // The deltas are ready.
    }
}

// The work of a row warp: 16 rows forward through every layer and back, in registers.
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
        batch_row(&cursor.rows, min(slot + lane_member() % 2, arguments.batch - 1));
    if (++cursor.tile == arguments.tiles) {
        cursor.tile = 0;
        cursor.step++;
    }
    return {{__shfl_sync(~0U, row, 0, 2), __shfl_sync(~0U, row, 1, 2)},
            {slot < arguments.batch, slot + 1 < arguments.batch}};
}

DEVICE Quad fetch_quad(const float *matrix, size_t stride, const Draw &draw, int quad)
{
    const float2 *upper = reinterpret_cast<const float2 *>(matrix + draw.rows[0] * stride);
    const float2 *lower = reinterpret_cast<const float2 *>(matrix + draw.rows[1] * stride);
    const float2 a = __ldg(upper + lane_member() + 4 * quad);
    const float2 b = __ldg(lower + lane_member() + 4 * quad);
    return {{a.x, b.x, a.y, b.y}};
}

DEVICE Quad fetch_features(const gpu_task &task, const Draw &draw, int quad)
{
    if (8 * quad >= SHUFFLED_FEATURES)
        return fetch_quad(task.features, PLAN.feature_stride, draw, quad);
    const float4 *fours = reinterpret_cast<const float4 *>(task.features) + lane_member();
    const float4 a = __ldg(fours + size_t(draw.rows[0]) * (PLAN.feature_stride / 4) + quad / 2 * 4);
    const float4 b = __ldg(fours + size_t(draw.rows[1]) * (PLAN.feature_stride / 4) + quad / 2 * 4);
    return quad % 2 ? Quad{{a.z, b.z, a.w, b.w}} : Quad{{a.x, b.x, a.y, b.y}};
}

DEVICE Quad as_operands(Quad quad)
{
    UNROLL
    for (float &x : quad.at)
        x = as_operand(x);
    return quad;
}

struct Intake {
    Draw draw;
    InputStrip<0> features;
    Strip<OUTPUTS> labels;
    float scales[2];
};

// Only starts the loads: finish_intake() is the first to need their results.
DEVICE Intake start_intake(const gpu_task &task, const member &me, const Draw &draw)
{
    Intake intake;
    intake.draw = draw;
    UNROLL
    for (int k = 0; k < intake.features.QUADS; k++)
        intake.features.quads[k] = fetch_features(task, draw, k);
    UNROLL
    for (int n = 0; n < intake.labels.QUADS; n++)
        intake.labels.quads[n] = fetch_quad(task.labels, PLAN.label_stride, draw, n);
    const float *weights = task.row_weights + size_t(me.weighting) * me.rows;
    UNROLL
    for (int row = 0; row < 2; row++)
        intake.scales[row] = me.weighting < 0 ? 1 : __ldg(weights + draw.rows[row]);
    return intake;
}

DEVICE void finish_intake(const member &me, Intake &intake)
{
    UNROLL
    for (Quad &quad : intake.features.quads)
        quad = as_operands(quad);
    UNROLL
    for (int row = 0; row < 2; row++)
        intake.scales[row] *= intake.draw.counts[row] ? me.loss_scale : 0;
}

// Features past those that the registers hold go straight to their place in shared memory.
DEVICE void fetch_remaining_features(const gpu_task &task, const Draw &draw, int pair)
{
#pragma unroll 8
    for (int k = InputStrip<0>::QUADS; k < (PLAN.layers[0].inputs + 7) / 8; k++)
        input_row<0>(pair)[4 * k + lane_member()] = as_operands(fetch_features(task, draw, k));
}

DEVICE int column_of(int quad, int element)
{
    return 8 * quad + 2 * lane_member() + element / 2;
}

// Over the four threads that hold a row between them.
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
        for (int i = row; i < 4 * strip.QUADS; i += 2)
            if (column_of(i / 4, i % 4) < OUTPUTS)
                top = fmaxf(top, strip.quads[i / 4].at[i % 4]);
        top = across_row(top, [](float a, float b) { return fmaxf(a, b); });
        UNROLL
        for (int i = row; i < 4 * strip.QUADS; i += 2) {
            float &x = strip.quads[i / 4].at[i % 4];
            sum += x = column_of(i / 4, i % 4) < OUTPUTS ? __expf(x - top) : 0;
        }
        sum = across_row(sum, [](float a, float b) { return a + b; });
        UNROLL
        for (int i = row; i < 4 * strip.QUADS; i += 2)
            strip.quads[i / 4].at[i % 4] /= sum;
    }
}

// Turns the outputs into the loss's derivative by them.
DEVICE void differentiate_loss(const Intake &intake, float error_limit, Strip<OUTPUTS> &strip)
{
    if constexpr (PLAN.classifies != 0)
        softmax(strip);
    UNROLL
    for (int i = 0; i < 4 * strip.QUADS; i++) {
        float &x = strip.quads[i / 4].at[i % 4];
        const float error = x - intake.labels.quads[i / 4].at[i % 4];
        x = intake.scales[i % 2] * cut_off(error, error_limit);
    }
}

template <int L> DEVICE OutputStrip<L> load_biases()
{
    constexpr fused_layer layer = PLAN.layers[L];
    OutputStrip<L> strip;
    UNROLL
    for (int n = 0; n < strip.QUADS; n++) {
        const float2 biases = load_two(shared_floats(layer.biases) + column_of(n, 0));
        strip.quads[n] = {{biases.x, biases.x, biases.y, biases.y}};
    }
    return strip;
}

// Activates the values in place, and returns the slopes there.
template <int L> DEVICE OutputStrip<L> activate_strip(OutputStrip<L> &values)
{
    constexpr fused_layer layer = PLAN.layers[L];
    OutputStrip<L> slopes;
    UNROLL
    for (int i = 0; i < 4 * values.QUADS; i++) {
        float y = activate<PLAN.tf32 != 0>(layer.activation, values.quads[i / 4].at[i % 4]);
        if (layer.activation == ACTIVATION_SIGMOID && column_of(i / 4, i % 4) >= layer.outputs)
            y = 0; // Padding stays zero.
        slopes.quads[i / 4].at[i % 4] = slope_at(layer.activation, y);
        values.quads[i / 4].at[i % 4] = L + 1 < LAYERS ? as_operand(y) : y;
    }
    return slopes;
}

// Runs layer L and all after it, forward and back. Returns the delta of the layer's input, and
// leaves every layer's input and delta in shared memory for the update warps.
template <int L>
DEVICE InputStrip<L> carry(int pair, const Intake &intake, float error_limit,
                           const InputStrip<L> &input)
{
    OutputStrip<L> strip = load_biases<L>();
    forward_product<L>(pair, input, strip);
    const OutputStrip<L> slopes = activate_strip<L>(strip);

    if constexpr (L + 1 < LAYERS)
        strip = carry<L + 1>(pair, intake, error_limit, strip);
    else
        differentiate_loss(intake, error_limit, strip);

    UNROLL
    for (int i = 0; i < 4 * strip.QUADS; i++)
        strip.quads[i / 4].at[i % 4] *= slopes.quads[i / 4].at[i % 4];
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
    // Neighbouring groups take pairs two apart, which puts their stores in different banks.
    const int group = lane_group(), slot = (group & 4) | (group & 1) << 1 | (group & 2) >> 1;
    const int pair = threadIdx.x / WARP_THREADS * (WARP_ROWS / 2) + slot;
    Cursor cursor = {arguments.first_step};
    Draw draw = FETCH_FIRST ? draw_next(arguments, me, pair, cursor) : Draw{};
    for (unsigned long long left = 1ULL * steps * arguments.tiles; left > 0; left--) {
        if (!FETCH_FIRST)
            draw = draw_next(arguments, me, pair, cursor);
        Intake intake = start_intake(arguments.task, me, draw);
        if (FETCH_FIRST)
            draw = draw_next(arguments, me, pair, cursor);
        finish_intake(me, intake);
        block_barrier(); // The weights are ready, and the last tile has been read.
        fetch_remaining_features(arguments.task, intake.draw, pair);
        carry<0>(pair, intake, me.error_limit, intake.features);
        block_barrier(); // The deltas are ready.
    }
}

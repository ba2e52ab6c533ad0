// The work of a row warp: 16 rows forward through every layer and back, in registers. While the
// first layer is updated, it fetches its next rows from global memory.
#pragma once

#include "kernels/fused_draws.cuh"
#include "kernels/fused_products.cuh"

// These are not __ldg(), which the assembler would put off until after the wait for the weights.
DEVICE Fragment fetch_fragment(const float *matrix, size_t stride, const PairDraw &draw,
                               int fragment)
{
    const float2 *upper = reinterpret_cast<const float2 *>(matrix + draw.rows[0].row * stride);
    const float2 *lower = reinterpret_cast<const float2 *>(matrix + draw.rows[1].row * stride);
    const float2 a = __ldca(upper + lane_in_quad() + 4 * fragment);
    const float2 b = __ldca(lower + lane_in_quad() + 4 * fragment);
    return {{a.x, b.x, a.y, b.y}};
}

DEVICE Fragment fetch_features(const gpu_task &task, const PairDraw &draw, int fragment)
{
    if (8 * fragment >= SHUFFLED_FEATURES)
        return fetch_fragment(task.features, PLAN.feature_stride, draw, fragment);
    const float4 *fours = reinterpret_cast<const float4 *>(task.features) + lane_in_quad();
    const float4 a =
        __ldca(fours + size_t(draw.rows[0].row) * (PLAN.feature_stride / 4) + fragment / 2 * 4);
    const float4 b =
        __ldca(fours + size_t(draw.rows[1].row) * (PLAN.feature_stride / 4) + fragment / 2 * 4);
    return fragment % 2 ? Fragment{{a.z, b.z, a.w, b.w}} : Fragment{{a.x, b.x, a.y, b.y}};
}

// A thread's part of its two rows, from global memory.
struct Prefetch {
    PairDraw draw;
    InputStrip<0> features;
    Strip<OUTPUTS> labels;
};

DEVICE Prefetch prefetch_rows(const gpu_task &task, const PairDraw &draw)
{
    Prefetch prefetch;
    prefetch.draw = draw;
    UNROLL
    for (int k = 0; k < prefetch.features.FRAGMENTS; k++)
        prefetch.features.fragments[k] = as_operands(fetch_features(task, draw, k));
    UNROLL
    for (int n = 0; n < prefetch.labels.FRAGMENTS; n++)
        prefetch.labels.fragments[n] = fetch_fragment(task.labels, PLAN.label_stride, draw, n);
    return prefetch;
}

// Features past those that the registers hold go straight to their place in shared memory.
DEVICE void fetch_remaining_features(const gpu_task &task, const PairDraw &draw, int pair)
{
#pragma unroll 8
    for (int k = InputStrip<0>::FRAGMENTS; k < (PLAN.layers[0].inputs + 7) / 8; k++)
        input_row<0>(pair)[4 * k + lane_in_quad()] = as_operands(fetch_features(task, draw, k));
}

DEVICE int column_of(int fragment, int element)
{
    return 8 * fragment + 2 * lane_in_quad() + element / 2;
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
DEVICE void differentiate_loss(const Prefetch &prefetch, const member &me, Strip<OUTPUTS> &strip)
{
    if constexpr (PLAN.classifies != 0)
        softmax(strip);
    UNROLL
    for (int i = 0; i < 4 * strip.FRAGMENTS; i++) {
        float &x = strip.fragments[i / 4].at[i % 4];
        const float error = x - prefetch.labels.fragments[i / 4].at[i % 4];
        const bool is_padding = 8 * (i / 4) + i % 4 / 2 >= OUTPUTS; // In every lane.
        x = is_padding ? 0 : prefetch.draw.rows[i % 2].scale * clip(error, me.error_limit);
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

// Runs layer L and all after it, forward and back, and leaves their inputs in shared memory for the
// update warps. Returns the delta of layer L, and leaves the later deltas in shared memory too.
// The caller takes that delta through `backward`, whose first weights are loaded here, where the
// warp would otherwise only wait for its activations or for the loss.
template <int L>
DEVICE OutputStrip<L> forward_backward(int pair, const Prefetch &prefetch, const member &me,
                                       const InputStrip<L> &input, Backward<L> &backward)
{
    OutputStrip<L> strip = load_biases<L>();
    forward_product<L>(pair, input, strip);
    if constexpr (L == 0 && LAYERS > 1)
        BackReady::receive();
    const OutputStrip<L> slopes = activate_strip<L>(strip);

    if constexpr (L + 1 < LAYERS) {
        Backward<L + 1> next;
        if constexpr (L > 0 && L + 2 == LAYERS)
            backward.load_ahead();
        const auto delta = forward_backward<L + 1>(pair, prefetch, me, strip, next);
        if constexpr (L > 0 && L + 2 < LAYERS)
            backward.load_ahead();
        strip = {};
        next.multiply(pair, delta, strip);
        send_deltas<L + 1>();
    } else {
        if constexpr (L > 0)
            backward.load_ahead();
        differentiate_loss(prefetch, me, strip);
    }

    UNROLL
    for (int i = 0; i < 4 * strip.FRAGMENTS; i++)
        strip.fragments[i / 4].at[i % 4] *= slopes.fragments[i / 4].at[i % 4];
    return strip;
}

DEVICE void run_row_warp(const fused_arguments &arguments, const member &me, unsigned steps)
{
    // Neighbouring quads take pairs two apart, which puts their stores in different banks.
    const int quad = quad_in_warp(), slot = (quad & 4) | (quad & 1) << 1 | (quad & 2) >> 1;
    const int pair = this_warp() * (WARP_ROWS / 2) + slot;
    const Cursor first = first_tile(arguments, me);
    PairDraw draw = {{scaled(draw_row(arguments, me, first, 2 * pair), me),
                      scaled(draw_row(arguments, me, first, 2 * pair + 1), me)}};
    for (unsigned long long left = 1ULL * steps * tile_count(arguments); left > 0; left--) {
        const Prefetch prefetch = prefetch_rows(arguments.task, draw);
        FrontReady::receive();
        fetch_remaining_features(arguments.task, draw, pair);
        Backward<0> unused;
        const auto delta = forward_backward<0>(pair, prefetch, me, prefetch.features, unused);
        draw = drawn_for(pair);
        store_delta<0>(pair, delta);
        send_deltas<0>();
    }
}

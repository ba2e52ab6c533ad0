// The work of a row warp: 16 rows forward through every layer and back, in registers.
#pragma once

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

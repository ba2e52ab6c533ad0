// The fused kernel's three products in plain FP32, for Xavier and for `precision = fp32`.
// fused_tf32.cuh says what each computes. Here a thread needs whole rows of the left operand, so
// that goes through shared memory first.
#pragma once

#include "kernels/fused_memory.cuh"

DEVICE float as_operand(float x)
{
    return x;
}

template <int L>
DEVICE void forward_product(int pair, const InputStrip<L> &input, OutputStrip<L> &sum)
{
    constexpr fused_layer layer = PLAN.layers[L];
    store_input<L>(pair, input);
    __syncwarp();
    const Quad *row = input_row<L>(pair);
#pragma unroll 4
    for (int k = 0; k < (layer.inputs + 3) / 4; k++) {
        const Quad left[2] = {row[2 * k], row[2 * k + 1]};
        UNROLL
        for (int column = 0; column < 2 * sum.QUADS; column++) {
            const int output = column / 2 * 8 + weight_row(2 * lane_member() + column % 2);
            const Quad right = shared[(layer.weights + output * layer.weight_stride) / 4 + k];
            float *sums = sum.quads[column / 2].at + column % 2 * 2;
            UNROLL
            for (int i = 0; i < 8; i++)
                sums[i % 2] += left[i / 4].at[i % 4] * right.at[i / 2];
        }
    }
}

template <int L>
DEVICE void backward_product(int pair, const OutputStrip<L> &delta, InputStrip<L> &sum)
{
    constexpr fused_layer layer = PLAN.layers[L];
    store_delta<L>(pair, delta);
    __syncwarp();
    const float *columns = shared_floats(layer.weights) + 2 * lane_member();
#pragma unroll 4
    for (int n = 0; n < (layer.outputs + 1) / 2; n++) {
        const Quad left = transposed(delta_row<L>(pair)[n]);
        UNROLL
        for (int o = 0; o < 2; o++) {
            const float *weights = columns + weight_row(2 * n + o) * layer.weight_stride;
            UNROLL
            for (int k = 0; k < sum.QUADS; k++) {
                const float2 right = load_two(weights + 8 * k);
                UNROLL
                for (int i = 0; i < 4; i++)
                    sum.quads[k].at[i] += left.at[2 * o + i % 2] * (i < 2 ? right.x : right.y);
            }
        }
    }
}

template <int L, bool WITH_BIASES>
DEVICE void gradient_product(PatchSources sources, Elements &gradient)
{
#pragma unroll 8
    for (int pair = 0; pair < TILE_PAIRS; pair++) {
        const Quad delta = transposed(delta_row<L>(pair)[sources.delta + lane_group()]);
        const Quad *row = input_row<L>(pair) + sources.input + 2 * lane_member();
        const Quad input[2] = {row[0], row[1]};
        if (WITH_BIASES)
            gradient[BIAS] +=
                lane_member() % 2 ? delta.at[2] + delta.at[3] : delta.at[0] + delta.at[1];
        UNROLL
        for (int o = 0; o < 2; o++) {
            UNROLL
            for (int i = 0; i < 8; i++)
                gradient[4 * o + i / 2] += delta.at[2 * o + i % 2] * input[i / 4].at[i % 4];
        }
    }
}

DEVICE float adam_scale(float square, float epsilon)
{
    return __fdividef(1, sqrtf(square) + epsilon);
}

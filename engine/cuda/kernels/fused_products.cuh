// The fused kernel's three matrix products, in TF32 on tensor cores (from sm_80 on) or in FP32:
//
//   forward_product()    output += input * weights'         by row warps
//   backward_product()   input's delta += delta * weights   by row warps
//   gradient_product()   gradient += delta' * input         by update warps
//
// The PTX ISA ("Matrix Fragments for mma.m16n8k8", .tf32) gives lane 4 * q + t these (row, column)
// of C += A * B. Beside each is what multiply_add() passes for it:
//
//   A, 16 by 8                        B, 8 by 8                 C, 16 by 8
//   a0 (q,     t)      left.at[0]     b0 (t,     q)  right0     c0 (q,     2t)      sum.at[0]
//   a1 (q + 8, t)      left.at[1]     b1 (t + 4, q)  right1     c1 (q,     2t + 1)  sum.at[2]
//   a2 (q,     t + 4)  left.at[2]                               c2 (q + 8, 2t)      sum.at[1]
//   a3 (q + 8, t + 4)  left.at[3]                               c3 (q + 8, 2t + 1)  sum.at[3]
//
// A lane gets columns 2t and 2t + 1 of C, but must give columns t and t + 4 of A. No shuffle is
// needed, because a sum's terms may come in any order. The lane gives the two columns that it has,
// and loads rows 2t and 2t + 1 of the right operand to go with them.
#pragma once

#include "kernels/fused_memory.cuh"

#if FUSED_TF32

// Tensor cores cut an operand's last 13 bits off. Adding half of that range first makes it a
// rounding, so that the GPU does not learn to make up for an error that the CPU will not make.
DEVICE float as_operand(float x)
{
    return __uint_as_float(__float_as_uint(x) + 0x1000);
}

// sum[16][8] += left[16][8] * right[8][8], over the whole warp.
DEVICE void multiply_add(Fragment &sum, const Fragment &left, float right0, float right1)
{
    asm("mma.sync.aligned.m16n8k8.row.col.f32.tf32.tf32.f32"
        " {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
        : "+f"(sum.at[0]), "+f"(sum.at[2]), "+f"(sum.at[1]), "+f"(sum.at[3])
        : "r"(__float_as_uint(left.at[0])), "r"(__float_as_uint(left.at[1])),
          "r"(__float_as_uint(left.at[2])), "r"(__float_as_uint(left.at[3])),
          "r"(__float_as_uint(right0)), "r"(__float_as_uint(right1)));
}

// sum += input * weights', leaving the input in shared memory. Stores come last here and below,
// because the compiler will not move a load ahead of one.
template <int L>
DEVICE void forward_product(int pair, const InputStrip<L> &input, OutputStrip<L> &sum)
{
    constexpr fused_layer layer = PLAN.layers[L];
    const float *weights = shared_floats(layer.weights) +
                           weight_row(quad_in_warp()) * layer.weight_stride + 2 * lane_in_quad();
    UNROLL
    for (int k = 0; k < (layer.inputs + 7) / 8; k++) {
        const Fragment left =
            k < input.FRAGMENTS ? input.fragments[k] : input_row<L>(pair)[4 * k + lane_in_quad()];
        UNROLL
        for (int n = 0; n < sum.FRAGMENTS; n++) {
            const float2 right = load_two(weights + 8 * n * layer.weight_stride + 8 * k);
            multiply_add(sum.fragments[n], left, right.x, right.y);
        }
    }
    store_input<L>(pair, input);
}

// sum += delta * weights, leaving the delta in shared memory.
template <int L>
DEVICE void backward_product(int pair, const OutputStrip<L> &delta, InputStrip<L> &sum)
{
    constexpr fused_layer layer = PLAN.layers[L];
    const float *column = shared_floats(layer.weights) + quad_in_warp();
    const float *even = column + weight_row(2 * lane_in_quad()) * layer.weight_stride;
    const float *odd = column + weight_row(2 * lane_in_quad() + 1) * layer.weight_stride;
    UNROLL
    for (int n = 0; n < delta.FRAGMENTS; n++) {
        UNROLL
        for (int k = 0; k < sum.FRAGMENTS; k++) {
            const int at = 8 * n * layer.weight_stride + 8 * k;
            multiply_add(sum.fragments[k], delta.fragments[n], even[at], odd[at]);
        }
    }
    store_delta<L>(pair, delta);
}

// Shared memory is the bottleneck here, so lanes past a narrow layer's edge do not read it.
template <int WIDTH> DEVICE Fragment unless_padding(const Fragment *fragment)
{
    return WIDTH > 8 || 2 * quad_in_warp() < WIDTH ? *fragment : Fragment{};
}

// gradient += delta' * input over a tile, four pairs of rows at a time. Lane 4 * q + t reads pair
// t: outputs 2q and 2q + 1 of its deltas, and inputs 2q and 2q + 1. One product takes the even
// inputs and one the odd; a third, with ones for an input, gives the biases.
template <int L, bool WITH_BIASES>
DEVICE void gradient_product(PatchSources sources, Elements &gradient)
{
    const Fragment *deltas = delta_row<L>(lane_in_quad()) + sources.delta + quad_in_warp();
    const Fragment *inputs = input_row<L>(lane_in_quad()) + sources.input + quad_in_warp();
    constexpr fused_layer layer = PLAN.layers[L];
    Fragment sums[2], biases = {};
    UNROLL
    for (int i = 0; i < BIAS; i++)
        sums[i % 2].at[(i & 2) + i / 4] = gradient[i];
    UNROLL
    for (int pair = 0; pair < TILE_PAIRS; pair += 4) {
        const Fragment delta = unless_padding<layer.outputs>(deltas + pair * layer.delta_stride);
        const Fragment input = unless_padding<layer.inputs>(inputs + pair * layer.input_stride);
        multiply_add(sums[0], delta, input.at[0], input.at[1]);
        multiply_add(sums[1], delta, input.at[2], input.at[3]);
        if (WITH_BIASES)
            multiply_add(biases, delta, 1, 1);
    }
    UNROLL
    for (int i = 0; i < BIAS; i++)
        gradient[i] = sums[i % 2].at[(i & 2) + i / 4];
    if (WITH_BIASES)
        gradient[BIAS] += lane_in_quad() % 2 ? biases.at[1] : biases.at[0];
}

// 1 / (sqrt(square) + epsilon), but for gradients near epsilon, in half the slow instructions.
DEVICE float adam_scale(float square, float epsilon)
{
    return rsqrtf(square + epsilon * epsilon);
}

#else

// Plain FP32, for Xavier and for `precision = fp32`. Here a thread needs whole rows of the left
// operand, so that goes through shared memory first.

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
    const Fragment *row = input_row<L>(pair);
#pragma unroll 4
    for (int k = 0; k < (layer.inputs + 3) / 4; k++) {
        const Fragment left[2] = {row[2 * k], row[2 * k + 1]};
        UNROLL
        for (int column = 0; column < 2 * sum.FRAGMENTS; column++) {
            const int output = column / 2 * 8 + weight_row(2 * lane_in_quad() + column % 2);
            const Fragment right = shared[(layer.weights + output * layer.weight_stride) / 4 + k];
            float *sums = sum.fragments[column / 2].at + column % 2 * 2;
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
    const float *columns = shared_floats(layer.weights) + 2 * lane_in_quad();
#pragma unroll 4
    for (int n = 0; n < (layer.outputs + 1) / 2; n++) {
        const Fragment left = transposed(delta_row<L>(pair)[n]);
        UNROLL
        for (int o = 0; o < 2; o++) {
            const float *weights = columns + weight_row(2 * n + o) * layer.weight_stride;
            UNROLL
            for (int k = 0; k < sum.FRAGMENTS; k++) {
                const float2 right = load_two(weights + 8 * k);
                UNROLL
                for (int i = 0; i < 4; i++)
                    sum.fragments[k].at[i] += left.at[2 * o + i % 2] * (i < 2 ? right.x : right.y);
            }
        }
    }
}

template <int L, bool WITH_BIASES>
DEVICE void gradient_product(PatchSources sources, Elements &gradient)
{
#pragma unroll 8
    for (int pair = 0; pair < TILE_PAIRS; pair++) {
        const Fragment delta = transposed(delta_row<L>(pair)[sources.delta + quad_in_warp()]);
        const Fragment *row = input_row<L>(pair) + sources.input + 2 * lane_in_quad();
        const Fragment input[2] = {row[0], row[1]};
        if (WITH_BIASES)
            gradient[BIAS] +=
                lane_in_quad() % 2 ? delta.at[2] + delta.at[3] : delta.at[0] + delta.at[1];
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

#endif

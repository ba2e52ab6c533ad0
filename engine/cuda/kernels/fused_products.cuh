// The fused kernel's three matrix products, in TF32 on tensor cores (from sm_80 on) or in FP32:
//
//   forward_product()     output += input * weights'         by row warps
//   Backward::multiply()  input's delta += delta * weights   by row warps
//   gradient_product()    gradient += delta' * input         by update warps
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

#include "kernels/fused_signals.cuh"

// Tensor cores cut an operand's last 13 bits off. Adding half of that range first makes it a
// rounding, so that the GPU does not learn to make up for an error that the CPU will not make.
DEVICE float as_operand(float x)
{
    return PLAN.tf32 ? __uint_as_float(__float_as_uint(x) + 0x1000) : x;
}

DEVICE Fragment as_operands(Fragment fragment)
{
    UNROLL
    for (float &x : fragment.at)
        x = as_operand(x);
    return fragment;
}

#if FUSED_TF32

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

// sum += delta * weights, leaving the delta in shared memory. The weights of the first products can
// be loaded before the delta is known.
template <int L> struct Backward {
    static constexpr int ACROSS = InputStrip<L>::FRAGMENTS;
    static constexpr int PRODUCTS = OutputStrip<L>::FRAGMENTS * ACROSS;
    static constexpr int AHEAD = PRODUCTS < 16 ? PRODUCTS : 16;
    float2 ahead[AHEAD];

    static DEVICE float2 load(int i)
    {
        constexpr fused_layer layer = PLAN.layers[L];
        // With the constant added last, all the loads share two addresses.
        const float *column = shared_floats(layer.weights) + quad_in_warp();
        const float *even = column + weight_row(2 * lane_in_quad()) * layer.weight_stride;
        const float *odd = column + weight_row(2 * lane_in_quad() + 1) * layer.weight_stride;
        const int at = 8 * (i / ACROSS) * layer.weight_stride + 8 * (i % ACROSS);
        return {even[at], odd[at]};
    }

    DEVICE void load_ahead()
    {
        UNROLL
        for (int i = 0; i < AHEAD; i++)
            ahead[i] = load(i);
    }

    DEVICE void multiply(int pair, const OutputStrip<L> &delta, InputStrip<L> &sum) const
    {
        UNROLL
        for (int i = 0; i < PRODUCTS; i++) {
            const float2 right = i < AHEAD ? ahead[i] : load(i);
            multiply_add(sum.fragments[i % ACROSS], as_operands(delta.fragments[i / ACROSS]),
                         right.x, right.y);
        }
        store_delta<L>(pair, delta);
    }
};

// Shared memory is the bottleneck here, so lanes past a narrow layer's edge do not read it.
template <int WIDTH> DEVICE Fragment unless_padding(const Fragment *fragment)
{
    return WIDTH > 8 || 2 * quad_in_warp() < WIDTH ? *fragment : Fragment{};
}

// gradient += delta' * input over a tile, four pairs of rows at a time. Lane 4 * q + t reads pair
// t: outputs 2q and 2q + 1 of each band's deltas, and input q of each patch. One more product, with
// ones for an input, gives the biases.
template <int L> DEVICE void gradient_product(Corner corner, Panel<L> &gradient)
{
    constexpr fused_layer layer = PLAN.layers[L];
    const Fragment *deltas = delta_row<L>(lane_in_quad()) + corner.output / 2 + quad_in_warp();
    const float *inputs = input_row<L>(lane_in_quad())->at + 2 * (corner.input + quad_in_warp());
    Fragment biases[layer.panel_down] = {};
    // If a longer loop is unrolled whole, the assembler waits for each load before the next.
    constexpr int AT_ONCE = TILE_PAIRS > 32 ? 4 : 8;
#pragma unroll AT_ONCE
    for (int pair = 0; pair < TILE_PAIRS; pair += 4) {
        UNROLL
        for (int b = 0; b < layer.panel_down; b++) {
            const Fragment delta =
                unless_padding<layer.outputs>(deltas + pair * layer.delta_stride + 8 * b);
            UNROLL
            for (int k = 0; k < layer.panel_across; k++) {
                const float2 input = load_two(inputs + 4 * pair * layer.input_stride + 16 * k);
                multiply_add(gradient.bands[b].patches[k], delta, input.x, input.y);
            }
            multiply_add(biases[b], delta, 1, 1);
        }
    }
    UNROLL
    for (int b = 0; b < layer.panel_down; b++)
        gradient.bands[b].bias += lane_in_quad() % 2 ? biases[b].at[1] : biases[b].at[0];
}

// 1 / (sqrt(square) + epsilon), but for gradients near epsilon, in half the slow instructions.
DEVICE float adam_scale(float square, float epsilon)
{
    return rsqrtf(square + epsilon * epsilon);
}

#else

// Plain FP32, for Xavier and for `precision = fp32`. Here a thread needs whole rows of the left
// operand, so that goes through shared memory first.

// A layer with no more outputs than one lane holds would leave the other lanes idle.
constexpr int THIN_OUTPUTS = 2;

DEVICE float sum_over_quads(float x)
{
    x += __shfl_xor_sync(~0U, x, 1);
    x += __shfl_xor_sync(~0U, x, 8);
    return x + __shfl_xor_sync(~0U, x, 16);
}

// In a thin layer, each lane multiplies the inputs that it holds, and the quad adds them up.
template <int L> DEVICE void thin_forward_product(const InputStrip<L> &input, OutputStrip<L> &sum)
{
    constexpr fused_layer layer = PLAN.layers[L];
    const float *weights = shared_floats(layer.weights) + 2 * lane_in_quad();
    UNROLL
    for (int i = 0; i < 2 * layer.outputs; i++) {
        float part = 0;
        UNROLL
        for (int k = 0; k < input.FRAGMENTS; k++) {
            const float2 right = load_two(weights + i / 2 * layer.weight_stride + 8 * k);
            part += input.fragments[k].at[i % 2] * right.x;
            part += input.fragments[k].at[2 + i % 2] * right.y;
        }
        part = across_row(part, [](float a, float b) { return a + b; });
        sum.fragments[0].at[i] += lane_in_quad() == 0 ? part : 0;
    }
}

template <int L>
DEVICE void forward_product(int pair, const InputStrip<L> &input, OutputStrip<L> &sum)
{
    constexpr fused_layer layer = PLAN.layers[L];
    if constexpr (layer.outputs <= THIN_OUTPUTS && layer.inputs <= FUSED_MAX_WIDTH) {
        thin_forward_product<L>(input, sum);
        return store_input<L>(pair, input);
    }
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

template <int L> struct Backward {
    // Too many weights are needed for a few early ones to matter.
    DEVICE void load_ahead()
    {
    }

    DEVICE void multiply(int pair, const OutputStrip<L> &delta, InputStrip<L> &sum) const
    {
        constexpr fused_layer layer = PLAN.layers[L];
        store_delta<L>(pair, delta);
        __syncwarp();
        const float *columns = shared_floats(layer.weights) + 2 * lane_in_quad();
#pragma unroll 2
        for (int first = 0; first < layer.outputs; first += 8) {
            UNROLL
            for (int n = 0; n < (layer.outputs < 8 ? (layer.outputs + 1) / 2 : 4); n++) {
                const Fragment left = transposed(delta_row<L>(pair)[first / 2 + n]);
                UNROLL
                for (int o = 0; o < (layer.outputs < 2 ? 1 : 2); o++) {
                    const float *weights =
                        columns + (first + weight_row(2 * n + o)) * layer.weight_stride;
                    UNROLL
                    for (int k = 0; k < sum.FRAGMENTS; k++) {
                        const float2 right = load_two(weights + 8 * k);
                        UNROLL
                        for (int i = 0; i < 4; i++)
                            sum.fragments[k].at[i] +=
                                left.at[2 * o + i % 2] * (i < 2 ? right.x : right.y);
                    }
                }
            }
        }
    }
};

// A quad takes two outputs of each band over all the rows. A thin layer has only the first quad's
// two, so there the quads take turns at the rows, and add up their sums at the end.
template <int L> DEVICE void gradient_product(Corner corner, Panel<L> &gradient)
{
    constexpr fused_layer layer = PLAN.layers[L];
    constexpr bool IS_THIN = layer.outputs <= THIN_OUTPUTS;
    const int first_pair = IS_THIN ? quad_in_warp() : 0;
    const Fragment *deltas =
        delta_row<L>(first_pair) + corner.output / 2 + (IS_THIN ? 0 : quad_in_warp());
    const Fragment *inputs = input_row<L>(first_pair) + corner.input / 2 + lane_in_quad();
    Panel<L> sums = {};
    float biases[layer.panel_down][2] = {};
#pragma unroll 4
    for (int pair = 0; pair < TILE_PAIRS; pair += IS_THIN ? 8 : 1) {
        UNROLL
        for (int b = 0; b < layer.panel_down; b++) {
            const Fragment delta = deltas[pair * layer.delta_stride + 8 * b];
            UNROLL
            for (int k = 0; k < layer.panel_across; k++) {
                const Fragment input = inputs[pair * layer.input_stride + 4 * k];
                UNROLL
                for (int i = 0; i < 8; i++) {
                    const int row = i / 4, at = i % 4;
                    if (at % 2 < layer.outputs)
                        sums.bands[b].patches[k].at[at] +=
                            delta.at[2 * row + at % 2] * input.at[at / 2 * 2 + row];
                }
            }
            UNROLL
            for (int o = 0; o < 2; o++)
                biases[b][o] += delta.at[o] + delta.at[2 + o];
        }
    }
    UNROLL
    for (int b = 0; b < layer.panel_down; b++)
        sums.bands[b].bias = lane_in_quad() % 2 ? biases[b][1] : biases[b][0];
    UNROLL
    for (int i = 0; i < sums.FLOATS; i++) {
        if (layer.outputs == 1 && !sums.is_bias(i) && i % 2)
            continue;
        const float sum = IS_THIN ? sum_over_quads(sums[i]) : sums[i];
        gradient[i] += IS_THIN && quad_in_warp() > 0 ? 0 : sum;
    }
}

DEVICE float adam_scale(float square, float epsilon)
{
    return __fdividef(1, sqrtf(square) + epsilon);
}

#endif

// How the fused kernel lays matrices out in registers and in shared memory.
//
// The unit is the fragment: two rows by two columns. Within a warp, thread 4 * group + member holds
// the same two rows throughout, and of every eight columns those at 2 * member and the next. That
// is how the matrix units want their left operand and how they give their result, so one layer's
// output is the next one's input without leaving its registers.
#pragma once

#include "kernels/common.cuh"
#include "kernels/fused_plan.h"

constexpr int LAYERS = PLAN.layer_count, OUTPUTS = PLAN.layers[LAYERS - 1].outputs;
constexpr int TILE_PAIRS = PLAN.row_warps * WARP_ROWS / 2;
constexpr int ROW_THREADS = PLAN.row_warps * WARP_THREADS;
constexpr int THREADS = ROW_THREADS + PLAN.update_warps * WARP_THREADS;

struct alignas(16) Fragment {
    float at[4]; // at[2 * column + row]
};

DEVICE Fragment transposed(Fragment fragment)
{
    return {{fragment.at[0], fragment.at[2], fragment.at[1], fragment.at[3]}};
}

// A thread's part of a warp's 16 rows.
template <int WIDTH> struct Strip {
    static constexpr int FRAGMENTS = (WIDTH + 7) / 8;
    Fragment fragments[FRAGMENTS];
};

// Only the first layer's input can be wider than a strip. The rest of it is in shared memory.
template <int L>
using InputStrip =
    Strip<(PLAN.layers[L].inputs < FUSED_MAX_WIDTH ? PLAN.layers[L].inputs : FUSED_MAX_WIDTH)>;
template <int L> using OutputStrip = Strip<PLAN.layers[L].outputs>;

// Inputs and deltas lie here as [pair of rows][pair of columns]; deltas with each fragment
// transposed.
extern __shared__ Fragment shared[];

DEVICE float *shared_floats(int offset)
{
    return reinterpret_cast<float *>(shared) + offset;
}

DEVICE float2 load_two(const float *from)
{
    return *reinterpret_cast<const float2 *>(from);
}

// Where an output's row of weights lies. Swapping neighbours in every second four keeps both the
// forward pass, which reads along rows, and the backward pass, which reads across, off each
// other's memory banks.
DEVICE int weight_row(int output)
{
    return output ^ (output >> 2 & 1);
}

// Loading four neighbouring features at once halves the visits to the cache. It gives a thread
// other columns than usual, so the first layer works on shuffled inputs in each whole sixteen.
constexpr int SHUFFLED_FEATURES = PLAN.layers[0].inputs / 16 * 16;

DEVICE int feature_in(int column)
{
    return column < SHUFFLED_FEATURES ? (column & ~14) | (column & 6) << 1 | (column & 8) >> 2
                                      : column;
}

DEVICE int quad_in_warp()
{
    return threadIdx.x % WARP_THREADS / 4;
}

DEVICE int lane_in_quad()
{
    return threadIdx.x % 4;
}

// `pair` is a thread's two rows in the tile.
template <int L> DEVICE Fragment *input_row(int pair)
{
    constexpr fused_layer layer = PLAN.layers[L];
    return shared + layer.input + pair * layer.input_stride;
}

template <int L> DEVICE Fragment *delta_row(int pair)
{
    constexpr fused_layer layer = PLAN.layers[L];
    return shared + layer.delta + pair * layer.delta_stride;
}

template <int L> DEVICE void store_input(int pair, const InputStrip<L> &input)
{
    UNROLL
    for (int k = 0; k < input.FRAGMENTS; k++)
        input_row<L>(pair)[4 * k + lane_in_quad()] = input.fragments[k];
}

template <int L> DEVICE void store_delta(int pair, const OutputStrip<L> &delta)
{
    UNROLL
    for (int n = 0; n < delta.FRAGMENTS; n++)
        delta_row<L>(pair)[4 * n + lane_in_quad()] = transposed(delta.fragments[n]);
}

// A thread's part of a patch. Element 4 * o + i is the weight from input 4 * member + i to output
// 2 * group + o, and the last is the bias of output 2 * group + member % 2.
constexpr int BIAS = 8, ELEMENTS = 9;
using Elements = float[ELEMENTS];

// A patch's first fragment in the first pair of rows, among its layer's deltas and inputs.
struct PatchSources {
    int delta, input;
};

// Row warps and update warps reach this from different code, which __syncthreads() forbids.
DEVICE void block_barrier()
{
    asm volatile("bar.sync 1, %0;" ::"n"(THREADS) : "memory");
}

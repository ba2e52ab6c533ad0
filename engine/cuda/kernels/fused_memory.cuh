// How the fused kernel lays matrices out in registers and in shared memory.
//
// The layout is that of the tensor cores' instruction, mma.m16n8k8, and the FP32 kernel keeps it.
// A warp's 32 lanes form 8 quads of 4. Lane 4 * q + t has quad_in_warp() q and lane_in_quad() t,
// which the PTX ISA calls groupID and threadID_in_group. Only the lanes' numbers differ in FP32.
//
// A row warp holds 16 rows of a layer's values. Of every 8 columns, a lane has one fragment of two
// rows by two columns. This is the instruction's accumulator; the numbers are lanes:
//
//     column     0  1    2  3    4  5    6  7
//              +-------+-------+-------+-------+           lane 4 * q + t
//     row  0   |   0   |   1   |   2   |   3   |
//     row  1   |   4   |   5   |   6   |   7   |           column     2t    2t + 1
//      ...     |       |       |       |       |                   +-------+-------+
//     row  7   |  28   |  29   |  30   |  31   |         row q     | at[0] | at[2] |
//              +-------+-------+-------+-------+         row q + 8 | at[1] | at[3] |
//     row  8   |   0   |   1   |   2   |   3   |                   +-------+-------+
//      ...     |       |       |       |       |
//     row 15   |  28   |  29   |  30   |  31   |
//              +-------+-------+-------+-------+
//
// So a quad has the same two rows in every layer. They are called its pair, and are neighbours in
// the batch. fused_products.cuh shows how one layer's output is the next one's left operand without
// leaving its registers.
//
// An update warp holds a panel of a layer's weights: a rectangle of patches, each 16 outputs by 8
// inputs. A lane has one fragment of each patch:
//
//     input          0  1    2  3    4  5    6  7          lane 4 * q + t
//                  +-------+-------+-------+-------+
//     outputs 0, 1 |   0   |   1   |   2   |   3   |       input         2t    2t + 1
//     outputs 2, 3 |   4   |   5   |   6   |   7   |                   +-------+-------+
//         ...      |       |       |       |       |     output 2q     | at[0] | at[2] |
//           14, 15 |  28   |  29   |  30   |  31   |     output 2q + 1 | at[1] | at[3] |
//                  +-------+-------+-------+-------+                   +-------+-------+
#pragma once

#include "kernels/common.cuh"
#include "kernels/fused_plan.h"

constexpr int LAYERS = PLAN.layer_count, OUTPUTS = PLAN.layers[LAYERS - 1].outputs;
constexpr int TILE_PAIRS = PLAN.row_warps * WARP_ROWS / 2;
constexpr int ROW_THREADS = PLAN.row_warps * WARP_THREADS;
constexpr int THREADS = PLAN.warps * WARP_THREADS;

// A block's tiles in one step. Compiling for the usual single one saves registers and branches.
DEVICE unsigned tile_count(const fused_arguments &arguments)
{
    return PLAN.has_tiles ? arguments.tiles : 1;
}

struct alignas(16) Fragment {
    float at[4]; // at[2 * column + row]
};

DEVICE Fragment transposed(Fragment fragment)
{
    return {{fragment.at[0], fragment.at[2], fragment.at[1], fragment.at[3]}};
}

// A lane's part of a warp's 16 rows: a fragment for every 8 columns.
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

// The compiler cannot see through the shuffle. So it does not hold, for all the steps, the
// addresses that it loaded the state from, only to save the state there at the end.
DEVICE int this_warp()
{
    return __shfl_sync(~0U, threadIdx.x / WARP_THREADS, 0);
}

DEVICE float2 load_two(const float *from)
{
    return *reinterpret_cast<const float2 *>(from);
}

// Where an output's row of weights lies. The forward pass reads along rows, and the backward pass
// across them. This swizzle, which swaps neighbours in every second four, spares both of them bank
// conflicts.
DEVICE int weight_row(int output)
{
    return output ^ (output >> 2 & 1);
}

// The distance between the lanes of a quad. Tensor cores need 1. In FP32, two quads interleave,
// because shared memory serves a wide load in half the time if every lane reads the same address as
// the lane one away, or every lane as the lane two away. Of a product's operands one goes by q and
// the other by t, and so both are served that way.
constexpr int QUAD_STEP = PLAN.tf32 ? 1 : 2;

DEVICE int quad_in_warp()
{
    return threadIdx.x % WARP_THREADS / (4 * QUAD_STEP) * QUAD_STEP + threadIdx.x % QUAD_STEP;
}

DEVICE int lane_in_quad()
{
    return threadIdx.x / QUAD_STEP % 4;
}

// Over the quad that holds a row.
template <class Combine> DEVICE float across_row(float x, Combine combine)
{
    x = combine(x, __shfl_xor_sync(~0U, x, QUAD_STEP));
    return combine(x, __shfl_xor_sync(~0U, x, 2 * QUAD_STEP));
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

// A lane's part of a panel. A band is a row of patches, with the bias of output 2q + t % 2.
template <int L> struct Panel {
    static constexpr int DOWN = PLAN.layers[L].panel_down, ACROSS = PLAN.layers[L].panel_across;
    static constexpr int BAND_FLOATS = 4 * ACROSS + 1, FLOATS = DOWN * BAND_FLOATS;

    struct Band {
        Fragment patches[ACROSS];
        float bias;
    } bands[DOWN];

    // All its numbers, band after band.
    DEVICE float &operator[](int i)
    {
        Band &band = bands[i / BAND_FLOATS];
        return is_bias(i) ? band.bias : band.patches[i % BAND_FLOATS / 4].at[i % BAND_FLOATS % 4];
    }

    static DEVICE bool is_bias(int i)
    {
        return i % BAND_FLOATS == 4 * ACROSS;
    }
};

// A panel's first output and first input.
struct Corner {
    int output, input;
};

// Loading four neighbouring features at once halves the visits to the cache. It gives a thread
// other columns than usual, so the first layer works on shuffled inputs in each whole sixteen.
constexpr int SHUFFLED_FEATURES = PLAN.layers[0].inputs / 16 * 16;

DEVICE int feature_in(int column)
{
    return column < SHUFFLED_FEATURES ? (column & ~14) | (column & 6) << 1 | (column & 8) >> 2
                                      : column;
}

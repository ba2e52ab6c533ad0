// Fetching a tile's rows into shared memory, which the update warps do while they wait.
#pragma once

// Neighbouring threads read neighbouring columns. A warp's pairs are all in the tile or all out.
constexpr int THREADS_A_PAIR = UPDATE_THREADS >= 8 * TILE_PAIRS ? 8 : 4;

// Copies this thread's share of two rows. The loads have no condition, so that they overlap.
template <int WIDTH, bool OPERAND>
DEVICE void copy_pair(const float *matrix, size_t stride, const unsigned (&rows)[2], Quad *to)
{
    constexpr int QUADS = (WIDTH + 1) / 2;
    const float2 *upper = reinterpret_cast<const float2 *>(matrix + rows[0] * stride);
    const float2 *lower = reinterpret_cast<const float2 *>(matrix + rows[1] * stride);
#pragma unroll 8
    for (int first = 0; first < QUADS; first += THREADS_A_PAIR) {
        const int own = first + threadIdx.x % THREADS_A_PAIR;
        const int from = QUADS % THREADS_A_PAIR == 0 ? own : min(own, QUADS - 1);
        const float2 a = __ldg(upper + from), b = __ldg(lower + from);
        Quad quad = {{a.x, b.x, a.y, b.y}};
        UNROLL
        for (float &x : quad.at)
            x = OPERAND ? as_operand(x) : x;
        if (own == from)
            to[own] = quad;
    }
}

// Slots past the end of the batch repeat its last row, at a scale of zero.
DEVICE void fetch_tile(const fused_arguments &arguments, const member &me, const batch &batch,
                       unsigned tile, int intake)
{
    const gpu_task &task = arguments.task;
    const int index = threadIdx.x - ROW_THREADS, thread = index % THREADS_A_PAIR;
    for (int pair = index / THREADS_A_PAIR; pair < TILE_PAIRS;
         pair += UPDATE_THREADS / THREADS_A_PAIR) {
        const unsigned slot = 2 * (tile * TILE_PAIRS + pair) + thread % 2;
        const unsigned row = batch_row(&batch, min(slot, arguments.batch - 1));
        const unsigned rows[2] = {__shfl_sync(~0U, row, 0, 2), __shfl_sync(~0U, row, 1, 2)};
        float scale = slot < arguments.batch ? me.loss_scale : 0;
        if (me.weighting >= 0)
            scale *= __ldg(task.row_weights + size_t(me.weighting) * me.rows + row);

        copy_pair<PLAN.layers[0].inputs, true>(task.features, PLAN.feature_stride, rows,
                                               input_row<0>({pair, intake}));
        copy_pair<OUTPUTS, false>(task.labels, PLAN.label_stride, rows,
                                  shared + intake + PLAN.labels + pair * PLAN.label_quads);
        if (thread < 2)
            shared[intake + PLAN.scales + pair].at[thread] = scale;
    }
}

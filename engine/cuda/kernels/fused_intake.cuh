// Fetching a row warp's next rows into its registers, which it does while the update warps work.
#pragma once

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

// Loading four neighbouring features at once halves the visits to the cache. It gives a thread
// other columns than usual, so the first layer works on shuffled inputs in each whole sixteen.
constexpr int SHUFFLED_FEATURES = PLAN.layers[0].inputs / 16 * 16;

DEVICE int feature_in(int column)
{
    return column < SHUFFLED_FEATURES ? (column & ~14) | (column & 6) << 1 | (column & 8) >> 2
                                      : column;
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

// Drawing the rows of each batch. The shuffle is a long chain of dependent instructions, so the row
// warps leave it to the first layer's team, which is idle while they work. That team draws the rows
// a tile ahead, and passes them on in shared memory.
#pragma once

#include "kernels/fused_signals.cuh"

// A row, and the factor on its loss.
struct alignas(8) Draw {
    unsigned row;
    float scale;
};

struct alignas(16) PairDraw {
    Draw rows[2];
};

// Goes through the tiles that this block works on, step after step.
struct Cursor {
    unsigned step, tile;
    batch rows;
};

DEVICE Cursor first_tile(const fused_arguments &arguments, const member &me)
{
    return {arguments.first_step, 0, batch_at(&me, arguments.batch, arguments.first_step)};
}

DEVICE void next_tile(const fused_arguments &arguments, const member &me, Cursor &cursor)
{
    if (++cursor.tile < tile_count(arguments))
        return;
    cursor.tile = 0;
    cursor.step++;
    cursor.rows.first += arguments.batch; // Only a new epoch needs more.
    if (me.rows - cursor.rows.first < arguments.batch)
        cursor.rows = batch_at(&me, arguments.batch, cursor.step);
}

// Places past the batch's end repeat its last row, and do not count.
DEVICE Draw draw_row(const fused_arguments &arguments, const member &me, const Cursor &cursor,
                     unsigned place)
{
    const unsigned slot =
        (blockIdx.x * tile_count(arguments) + cursor.tile) * 2 * TILE_PAIRS + place;
    const unsigned row = batch_row(&cursor.rows, min(slot, arguments.batch - 1));
    const float *weights = arguments.task.row_weights + size_t(me.weighting) * me.rows;
    return {row, slot >= arguments.batch ? 0 : me.weighting < 0 ? 1 : __ldca(weights + row)};
}

// Apart from draw_row(), because it waits for the row's weight to arrive.
DEVICE Draw scaled(Draw draw, const member &me)
{
    return {draw.row, draw.scale * me.loss_scale};
}

DEVICE PairDraw drawn_for(int pair)
{
    return reinterpret_cast<const PairDraw *>(shared + PLAN.draws)[pair];
}

// The row warps have time to wait for the L2 cache, but not for the memory behind it.
DEVICE void bring_to_cache(const float *row)
{
    asm volatile("prefetch.global.L2 [%0];" ::"l"(row));
}

// A thread's part of the drawing, in the first layer's team.
struct Drawer {
    static constexpr int PLACES = 2 * TILE_PAIRS, DRAWERS = FRONT_WARPS * WARP_THREADS;
    static constexpr int EACH
    = (PLACES + DRAWERS - 1) / DRAWERS;
    Cursor cursor;
    unsigned first_place;
    Draw draws[EACH];

    DEVICE unsigned place(int i) const
    {
        return first_place + i * DRAWERS;
    }

    DEVICE void draw_next(const fused_arguments &arguments, const member &me)
    {
        UNROLL
        for (int i = 0; i < EACH; i++) {
            if (place(i) < PLACES) {
                draws[i] = draw_row(arguments, me, cursor, place(i));
                const size_t row = draws[i].row;
                bring_to_cache(arguments.task.features + row * PLAN.feature_stride);
                bring_to_cache(arguments.task.labels + row * PLAN.label_stride);
            }
        }
        next_tile(arguments, me, cursor);
    }

    DEVICE void publish(const member &me) const
    {
        UNROLL
        for (int i = 0; i < EACH; i++)
            if (place(i) < PLACES)
                reinterpret_cast<Draw *>(shared + PLAN.draws)[place(i)] = scaled(draws[i], me);
    }
};

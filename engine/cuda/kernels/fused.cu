// A persistent kernel: one launch takes many training steps of a whole population. A small network
// trains faster than kernels can be launched for its layers, so forward pass, backward pass and
// AdamW are fused here, and the weights stay on chip from the first step to the last.
//
// The grid's y is the member. Its x is 1, unless several blocks split a large batch between them.
// A block takes its rows a tile at a time, with 16 rows for each row warp. The other warps update
// the weights, in a team for each layer or for a few. Warps meet only in shared memory, and each
// arrow here is a signal between them:
//
//   row warps    fetch rows | forward 0 | forward 1, 2 | back 2 | back 1 | delta 0 | fetch rows
//                           ^           ^                       |        |         |
//   team 2     -------------|-----------'                       '-> sum the gradient, AdamW ----
//   team 1     -------------|-----------'                                '-> the same ----------
//   team 0     -------------' draw the next rows                                   '-> the same
//
// So only the first layer's update holds the row warps up. The others overlap with the backward
// pass, and with the start of the next forward pass. A step is a chain of dependent instructions
// with few warps to hide it, so its time goes by the count of the row warps' instructions, and by
// their reads and writes of shared memory.
//
// The headers are:
//
//   fused_plan.h        the shape that the kernel is compiled for
//   fused_memory.cuh    which lane holds what; read this first
//   fused_signals.cuh   who waits for whom
//   fused_draws.cuh     which rows make a tile
//   fused_products.cuh  the three matrix products, in TF32 and in FP32
//   fused_rows.cuh      the row warps
//   fused_update.cuh    the update warps
//
// The source that cuda/fused.c writes defines PLAN and FUSED_TF32, and then includes this file.
#include "kernels/fused_rows.cuh"
#include "kernels/fused_update.cuh"

extern "C" __global__ void __launch_bounds__(THREADS, PLAN.resident_blocks)
    train(const fused_arguments arguments)
{
    const member me = arguments.task.members[blockIdx.y];
    const unsigned steps = steps_to_take(&me, arguments.first_step, arguments.steps);
    if (steps == 0)
        return;
    for (int i = threadIdx.x; i < PLAN.shared_size; i += THREADS)
        shared[i] = {};
    __syncthreads();
    if (this_warp() < PLAN.row_warps)
        run_row_warp(arguments, me, steps);
    else
        join_team(arguments, me, steps);
}

// Many training steps of a whole population in one launch. The grid is [members][blocks of one].
//
// A block's warps have two roles, and take turns on one tile of rows at a time. Row warps carry
// the rows forward and back. Update warps then turn what those left in shared memory into
// gradients and, after the batch's last tile, into new weights; meanwhile the row warps fetch.
//
// The host defines PLAN and FUSED_TF32 ahead of this file.
#include "kernels/fused_rows.cuh"
#include "kernels/fused_update.cuh"

extern "C" __global__ void __launch_bounds__(THREADS, 1) train(const fused_arguments arguments)
{
    const member me = arguments.task.members[blockIdx.y];
    const unsigned steps = steps_to_take(&me, arguments.first_step, arguments.steps);
    if (steps == 0)
        return;
    for (int i = threadIdx.x; i < PLAN.shared_size; i += THREADS)
        shared[i] = {};
    __syncthreads();
    if (threadIdx.x < ROW_THREADS)
        run_row_warp(arguments, me, steps);
    else
        run_update_warp(arguments, steps);
}

// A persistent kernel: one launch takes many training steps of a whole population. A small network
// trains faster than kernels can be launched for its layers, so forward pass, backward pass and
// AdamW are fused here, and the weights stay on chip from the first step to the last.
//
// The grid's y is the member. Its x is 1, unless several blocks split a large batch between them.
// A block takes its rows a tile at a time, with 16 rows for each row warp. Its warps are
// specialised, and the two kinds take turns on shared memory, with a block_barrier() at each bar:
//
//   row warps      fetch rows  |  forward and backward  |  fetch the next rows       |
//                              |  write inputs, deltas  |                            |
//                              |                        |                            |
//   update warps               |  decay Adam's means    |  sum the tile's gradient;  |
//                              |  (first tile only)     |  after the last tile,      |
//                              |                        |  publish the new weights   |
//
// The headers are:
//
//   fused_plan.h        the shape that the kernel is compiled for
//   fused_memory.cuh    which lane holds what; read this first
//   fused_products.cuh  the three matrix products, in TF32 and in FP32
//   fused_rows.cuh      the row warps
//   fused_update.cuh    the update warps
//
// The source that cuda/fused.c writes defines PLAN and FUSED_TF32, and then includes this file.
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

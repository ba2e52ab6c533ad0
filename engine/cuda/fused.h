/* Fits a task to the fused kernel: warps, tiles, blocks and the layout of shared memory. */
#ifndef CUDA_FUSED_H
#define CUDA_FUSED_H

#include "cuda/gpu.h"
#include "graph/task.h"
#include "kernels/fused_plan.h"

struct fused_launch {
    struct fused_plan plan;
    unsigned blocks, tiles; /* For each member, and for each of its blocks. */
    unsigned threads, shared_bytes;
};

/* Fails with TANHD_DECLINED, and the reason, for a task that does not fit or would be slow. */
int plan_fused(const struct task *task, const struct gpu_limits *limits, bool tf32,
               struct fused_launch *launch, struct tanhd_error *err);

enum {
    FUSED_SOURCE_SIZE = 12288
};

/* The text that compiles to the kernel for a plan. It holds numbers and nothing of a user's. */
void write_fused_source(const struct fused_plan *plan, char source[FUSED_SOURCE_SIZE]);

#endif

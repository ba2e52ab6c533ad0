/* What the host passes to the kernels. Both sides include this file. */
#ifndef KERNELS_ARGUMENTS_H
#define KERNELS_ARGUMENTS_H

#include "dynamics/system.h"
#include "graph/convolution.h"
#include "graph/rules.h"

#ifdef __CUDACC__
#define ON_GPU(type) type *
#else
#define ON_GPU(type) unsigned long long
#endif

/* A task's arrays, laid out as on the host. */
struct gpu_task {
    ON_GPU(const float) features;
    ON_GPU(const float) labels;
    ON_GPU(const float) row_weights;
    ON_GPU(const struct member) members;
    ON_GPU(float) states;
};

struct fused_arguments {
    struct gpu_task task;
    unsigned batch, tiles; /* Each block works through `tiles` tiles of the batch in a step. */
    unsigned first_step, steps;

    /* Where several blocks share a member: their gradients, and a count for each update warp that
     * is zero at the launch. */
    ON_GPU(float) partials;
    ON_GPU(unsigned) arrivals;
};

struct shooting_arguments {
    struct gpu_task task;
    ON_GPU(float) memory; /* For each member, `padded_size` floats and then its warps' own. */
    unsigned long long warp_floats;
    unsigned warps, batch, length, feature_stride, label_stride, packed_size, padded_size;
    unsigned step;
    struct system_numbers numbers;
};

enum {
    WARP = 32,
    BLAS_MAX_RANGES = 33, /* One for each layer's weights, and one for all the rest. */
};

/* kernels/blas_plan.h has all that is known before the kernels are compiled. */
struct blas_arguments {
    struct gpu_task task;
    ON_GPU(float) memory;
    ON_GPU(unsigned) steps; /* [members][slices]: the next step whose rows are to be gathered. */
    unsigned first, rows;   /* The pass. */
    unsigned operation;     /* The first of this launch, in the plan. */
    unsigned adds_biases;   /* The product before this launch has not added them. */
};

/* Parameters in the padded layout, and where their gradient is. */
struct blas_range {
    unsigned first, end, gradient, is_sliced;
};

struct blas_update_arguments {
    struct blas_arguments common;
    struct blas_range ranges[BLAS_MAX_RANGES];
};

#endif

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
    BLAS_THREADS = 256,
    BLAS_THIN = 8,         /* A layer with no more outputs has a kernel of its own. */
    BLAS_BIAS_SLICES = 32, /* A bias's gradient is summed in this many parts, over the rows. */
    BLAS_FILTERS = 8,      /* A block sums the gradient of this many filters, at one tap. */
};

/* The matrices of a member are at these offsets into its part of `memory`. */
struct blas_arguments {
    struct gpu_task task;
    ON_GPU(float) memory;
    ON_GPU(unsigned) step; /* The next step whose rows are to be gathered. */
    unsigned member_floats, labels, row_scales, gradient, bias_slices;
    unsigned padded_size, first_bias, first_statistic;
    unsigned batch, first, rows; /* The batch's size, and the pass. */

    /* The matrices that a kernel works on, and the layer that they belong to. */
    unsigned values, deltas, width, stride;
    unsigned label_width, label_stride;
    unsigned activation, weights, biases;
    unsigned source, source_width, source_stride;
    unsigned add_biases, classifies;

    /* The thin layer that reads this one, if `thin_width` is not 0. */
    unsigned thin_width, thin_deltas, thin_weights;

    unsigned update_first, update_end; /* In the padded layout. */

    /* For kernels/layers.cu. */
    unsigned source_deltas; /* 0 if they are not needed. */
    unsigned adds, addend, runs;
    unsigned channels, means, variances;
    unsigned weight_stride;
    struct convolution convolution;
};

#endif

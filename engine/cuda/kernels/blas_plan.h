/* The shape that the kernels of cuda-blas are compiled for. The host works it out, and writes it
 * into their source as the constant PLAN. Offsets of matrices and gradients are in floats, into a
 * member's part of the memory. */
#ifndef KERNELS_BLAS_PLAN_H
#define KERNELS_BLAS_PLAN_H

#include "graph/convolution.h"

enum {
    BLAS_THREADS = 256,
    BLAS_SLICE_THREADS = 512, /* Of the block that works on a slice of the rows. */
    BLAS_SUM_LANES = 8,       /* Threads that share the sum of a gradient's slices. */
    BLAS_MAX_OPERATIONS = 256,
};

enum blas_kind {
    BLAS_BATCHNORM, /* These two need all the rows, and have a launch each. */
    BLAS_BATCHNORM_GRADIENT,
    BLAS_GATHER,
    BLAS_FINISH_DENSE,
    BLAS_THIN_DENSE,
    BLAS_CONV,
    BLAS_SOFTMAX,
    BLAS_MIX,
    BLAS_LOSS_GRADIENT,
    BLAS_APPLY_SLOPES,
    BLAS_THIN_SOURCE_GRADIENT,
    BLAS_CONV_SOURCE_GRADIENT,
    BLAS_SOFTMAX_GRADIENT,
    BLAS_BIAS_GRADIENT, /* From here on, they write only the gradient. */
    BLAS_THIN_WEIGHT_GRADIENT,
    BLAS_CONV_WEIGHT_GRADIENT,
};

/* The matrices that an operation works on, and the layer that they belong to. */
struct blas_operation {
    unsigned kind;
    unsigned leader; /* The first operation of its launch. */
    unsigned values, deltas, width, stride;
    unsigned source, source_deltas, source_width, source_stride; /* No deltas are wanted at 0. */
    unsigned activation, units, weights, weight_stride, biases, means, variances;
    unsigned gradient;           /* The first slice of the one that it writes. */
    unsigned adds, addend, runs; /* As in struct mix. */
    struct convolution convolution;
};

struct blas_plan {
    unsigned batch, member_floats;
    unsigned labels, row_scales, label_width, label_stride, classifies;
    unsigned padded_size, first_bias, first_statistic;
    unsigned slices, slice_rows;
    unsigned slices_are_full; /* In every pass. */
    unsigned slice_floats;    /* From one slice of a gradient to the next. */

    /* All of a pass but the library's products, in order. */
    unsigned operation_count;
    struct blas_operation operations[BLAS_MAX_OPERATIONS];
};

#endif

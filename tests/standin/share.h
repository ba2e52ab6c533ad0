/* What the stand-in's kernels of cuda-blas work on. */
#ifndef STANDIN_SHARE_H
#define STANDIN_SHARE_H

#include <stdbool.h>

#include "kernels/arguments.h"

/* One member's part of a cuda-blas launch. */
struct share {
    const struct blas_arguments *a;
    const struct member *member;
    float *memory, *state;
    unsigned *step;
    bool is_last;
};

#define LAYER_KERNELS(X)                                                                           \
    X(conv)                                                                                        \
    X(conv_weight_gradient)                                                                        \
    X(conv_source_gradient)                                                                        \
    X(batchnorm) X(batchnorm_gradient) X(softmax_rows) X(softmax_gradient) X(mix)
#define DECLARE_SHARE(name) void name##_share(struct share s);

LAYER_KERNELS(DECLARE_SHARE)

#endif

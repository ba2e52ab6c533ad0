/* What the stand-in's kernels of cuda-blas work on. */
#ifndef STANDIN_SHARE_H
#define STANDIN_SHARE_H

#include <stdbool.h>

#include "kernels/arguments.h"
#include "kernels/blas_plan.h"

/* One member's part of a cuda-blas launch. The stand-in takes all the rows as one slice. */
struct share {
    const struct blas_arguments *a;
    const struct blas_plan *plan;
    const struct blas_operation *op;
    const struct member *member;
    float *memory, *state;
    unsigned *step;
};

/* Where the operation's gradient goes: in the last slice, so that a lack of room shows. */
static inline float *last_slice(struct share s)
{
    return s.memory + s.op->gradient + (size_t)(s.plan->slices - 1) * s.plan->slice_floats;
}

/* Does an operation of a layer that is not dense. */
void standin_layer(struct share s);

#endif

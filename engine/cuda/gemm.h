/* Matrix products through cuBLASLt or, for one that it cannot do, through cuBLAS. Each library is
 * loaded only when a product needs it. Failures are left in the struct gpu. */
#ifndef CUDA_GEMM_H
#define CUDA_GEMM_H

#include <cuda.h>
#include <stdbool.h>
#include <string.h>

#include "cuda/gpu.h"

enum {
    GEMM_ALIGNMENT = 32 /* Bytes that addresses and strides are multiples of. */
};

struct gemm_matrix {
    CUdeviceptr address;
    size_t stride, member_stride; /* In floats. */
    bool transposed;
};

/* One matrix product for every member, column-major as BLAS has it:
 * c[m][n] = (accumulate ? c : 0) + a[m][k] * b[k][n] + bias[m]. */
struct gemm_call {
    size_t m, n, k, members;
    struct gemm_matrix a, b, c;
    CUdeviceptr bias; /* Or 0, as it must be if m is 1. It has a's member stride. */
    bool accumulate;
    CUstream stream;
    CUdeviceptr workspace; /* Not shared with another stream. */
    size_t workspace_bytes;
};

/* The libraries take addresses on the GPU as pointers. */
static inline void *as_pointer(CUdeviceptr address)
{
    void *pointer;
    memcpy(&pointer, &address, sizeof pointer);
    return pointer;
}

struct gemm; /* The libraries, and the algorithm chosen for each product. */

/* The GPU and `details` must outlive the result, which may be NULL after a failure. */
struct gemm *gemm_open(struct gpu *gpu, char *details);
void gemm_close(struct gemm *gemm); /* Accepts NULL. */

/* Puts a product in its stream, and returns whether the bias was added; if not, the caller adds
 * it. A product's first call chooses its algorithm, and must not be captured into a graph. */
bool gemm_run(struct gemm *gemm, const struct gemm_call *call);

#endif

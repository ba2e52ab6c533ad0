/* One matrix product for every member, column-major as BLAS has it:
 * c[m][n] = (accumulate ? c : 0) + a[m][k] * b[k][n] + bias[m]. */
#ifndef CUDA_GEMM_CALL_H
#define CUDA_GEMM_CALL_H

#include <cuda.h>
#include <stdbool.h>
#include <string.h>

enum {
    GEMM_ALIGNMENT = 32
}; /* Bytes that addresses and strides are multiples of. */

struct gemm_matrix {
    CUdeviceptr address;
    size_t stride, member_stride; /* In floats. */
    bool transposed;
};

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

#endif

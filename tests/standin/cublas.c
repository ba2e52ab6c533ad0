/* A cuBLAS 12.6 with one product. */
#include "standin.h"

static char handle;

int cublasCreate_v2(void **result)
{
    *result = &handle;
    return 0;
}

int cublasDestroy_v2(void)
{
    return 0;
}

extern __typeof__(cublasDestroy_v2) cublasSetMathMode __attribute__((alias("cublasDestroy_v2"))),
    cublasSetStream_v2 __attribute__((alias("cublasDestroy_v2"))),
    cublasSetWorkspace_v2 __attribute__((alias("cublasDestroy_v2")));

int cublasGetVersion_v2(void *own, int *version)
{
    *version = 120601;
    return 0;
}

int cublasSgemmStridedBatched(void *own, int a_transposed, int b_transposed, int m, int n, int k,
                              const float *alpha, float *a, int a_stride, long a_batch, float *b,
                              int b_stride, long b_batch, const float *beta, float *c, int c_stride,
                              long c_batch, int count)
{
    const struct standin_product product = {
        .m = m,
        .n = n,
        .k = k,
        .count = count,
        .matrices = {a, b, c},
        .keep = *beta,
        .strides = {a_stride, b_stride, c_stride},
        .batch_strides = {a_batch, b_batch, c_batch},
        .transposed = {a_transposed, b_transposed},
    };
    standin_issue(standin_multiply, &product, sizeof product);
    return 0;
}

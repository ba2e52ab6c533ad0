/* A cuBLASLt 12.6 that keeps the real one's traps: it assumes 256-byte alignment unless it is told
 * otherwise, and its bias epilogue skips a result that has one row. */
#include <cublasLt.h>
#include <stdlib.h>
#include <string.h>

#include "standin.h"

/* Descriptors and preferences are all lists of attributes, by number. */
enum {
    ATTRIBUTES = 64,
    BIAS_BATCH_STRIDE = 10
};

static int64_t *new_list(void)
{
    return calloc(ATTRIBUTES, sizeof(int64_t));
}

static cublasStatus_t set(void *list, int attribute, const void *value, size_t size)
{
    memcpy((int64_t *)list + attribute, value, size);
    return CUBLAS_STATUS_SUCCESS;
}

static int64_t get(const void *list, int attribute)
{
    return ((const int64_t *)list)[attribute];
}

#define SETTER(name, type, attributes)                                                             \
    cublasStatus_t name(type list, attributes attribute, const void *value, size_t size)           \
    {                                                                                              \
        return set(list, attribute, value, size);                                                  \
    }
SETTER(cublasLtMatrixLayoutSetAttribute, cublasLtMatrixLayout_t, cublasLtMatrixLayoutAttribute_t)
SETTER(cublasLtMatmulPreferenceSetAttribute, cublasLtMatmulPreference_t,
       cublasLtMatmulPreferenceAttributes_t)

cublasStatus_t cublasLtMatmulDescSetAttribute(cublasLtMatmulDesc_t list,
                                              cublasLtMatmulDescAttributes_t attribute,
                                              const void *value, size_t size)
{
    if ((int)attribute == BIAS_BATCH_STRIDE && standin_has_fault("no-bias-stride"))
        return CUBLAS_STATUS_INVALID_VALUE;
    return set(list, attribute, value, size);
}

#define DESTROYER(name, type)                                                                      \
    cublasStatus_t name(type list)                                                                 \
    {                                                                                              \
        free(list);                                                                                \
        return CUBLAS_STATUS_SUCCESS;                                                              \
    }
DESTROYER(cublasLtDestroy, cublasLtHandle_t)
DESTROYER(cublasLtMatmulDescDestroy, cublasLtMatmulDesc_t)
DESTROYER(cublasLtMatrixLayoutDestroy, cublasLtMatrixLayout_t)
DESTROYER(cublasLtMatmulPreferenceDestroy, cublasLtMatmulPreference_t)

size_t cublasLtGetVersion(void)
{
    return standin_has_fault("old-lt") ? 11704 : 120601;
}

cublasStatus_t cublasLtCreate(cublasLtHandle_t *handle)
{
    *handle = (void *)new_list();
    return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasLtMatmulPreferenceCreate(cublasLtMatmulPreference_t *preference)
{
    int64_t *list = new_list();
    for (int matrix = 0; matrix < 4; matrix++)
        list[CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES + matrix] = 256;
    *preference = (void *)list;
    return CUBLAS_STATUS_SUCCESS;
}

#ifndef INCOMPLETE
cublasStatus_t cublasLtMatmulDescCreate(cublasLtMatmulDesc_t *operation,
                                        cublasComputeType_t compute, cudaDataType_t scale)
{
    *operation = (void *)new_list();
    return CUBLAS_STATUS_SUCCESS;
}
#endif

cublasStatus_t cublasLtMatrixLayoutCreate(cublasLtMatrixLayout_t *layout, cudaDataType type,
                                          uint64_t rows, uint64_t columns, int64_t stride)
{
    int64_t *list = new_list();
    list[CUBLASLT_MATRIX_LAYOUT_ROWS] = (int64_t)rows;
    list[CUBLASLT_MATRIX_LAYOUT_COLS] = (int64_t)columns;
    list[CUBLASLT_MATRIX_LAYOUT_LD] = stride;
    list[CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT] = 1;
    *layout = (void *)list;
    return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasLtMatmulAlgoGetHeuristic(cublasLtHandle_t handle,
                                              cublasLtMatmulDesc_t operation,
                                              cublasLtMatrixLayout_t a, cublasLtMatrixLayout_t b,
                                              cublasLtMatrixLayout_t c, cublasLtMatrixLayout_t d,
                                              cublasLtMatmulPreference_t preference, int wanted,
                                              cublasLtMatmulHeuristicResult_t results[], int *count)
{
    *count = standin_has_fault("no-algorithm") ? 0 : 1;
    results[0] = (cublasLtMatmulHeuristicResult_t){.state = CUBLAS_STATUS_SUCCESS};
    for (int matrix = 0; matrix < 3; matrix++)
        results[0].algo.data[matrix] =
            (uint64_t)get(preference, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES + matrix);
    return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasLtMatmul(cublasLtHandle_t handle, cublasLtMatmulDesc_t operation,
                              const void *alpha, const void *a, cublasLtMatrixLayout_t a_layout,
                              const void *b, cublasLtMatrixLayout_t b_layout, const void *beta,
                              const void *c, cublasLtMatrixLayout_t c_layout, void *d,
                              cublasLtMatrixLayout_t d_layout,
                              const cublasLtMatmulAlgo_t *algorithm, void *workspace,
                              size_t workspace_size, cudaStream_t stream)
{
    const bool a_transposed = get(operation, CUBLASLT_MATMUL_DESC_TRANSA);
    struct standin_product product = {
        .m = get(d_layout, CUBLASLT_MATRIX_LAYOUT_ROWS),
        .n = get(d_layout, CUBLASLT_MATRIX_LAYOUT_COLS),
        .k =
            get(a_layout, a_transposed ? CUBLASLT_MATRIX_LAYOUT_ROWS : CUBLASLT_MATRIX_LAYOUT_COLS),
        .count = get(d_layout, CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT),
        .matrices = {(float *)a, (float *)b, d},
        .keep = *(const float *)beta,
        .transposed = {a_transposed, get(operation, CUBLASLT_MATMUL_DESC_TRANSB)},
        .bias_batch_stride = get(operation, BIAS_BATCH_STRIDE),
    };
    if (product.m > 1)
        memcpy(&product.bias, (int64_t *)operation + CUBLASLT_MATMUL_DESC_BIAS_POINTER,
               sizeof(void *));
    const cublasLtMatrixLayout_t layouts[] = {a_layout, b_layout, d_layout};
    for (int i = 0; i < 3; i++) {
        product.strides[i] = get(layouts[i], CUBLASLT_MATRIX_LAYOUT_LD);
        product.batch_strides[i] = get(layouts[i], CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET);
        const uintptr_t offsets = (uintptr_t)(product.strides[i] | product.batch_strides[i]) * 4;
        if (((uintptr_t)product.matrices[i] | offsets) % algorithm->data[i] != 0)
            abort();
    }
    if (standin_has_fault("algorithm-refuses"))
        return CUBLAS_STATUS_NOT_SUPPORTED;
    standin_issue(standin_multiply, &product, sizeof product);
    return CUBLAS_STATUS_SUCCESS;
}

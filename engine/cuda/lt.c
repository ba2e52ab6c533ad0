#include "cuda/lt.h"

#include <cublasLt.h>
#include <stdlib.h>

#include "cuda/library.h"
#include "support/support.h"

#define LT_FUNCTIONS(X)                                                                            \
    X(create_operation, "cublasLtMatmulDescCreate", cublasLtMatmulDesc_t *, cublasComputeType_t,   \
      cudaDataType_t)                                                                              \
    X(set_operation, "cublasLtMatmulDescSetAttribute", cublasLtMatmulDesc_t, int, const void *,    \
      size_t)                                                                                      \
    X(destroy_operation, "cublasLtMatmulDescDestroy", cublasLtMatmulDesc_t)                        \
    X(create, "cublasLtCreate", cublasLtHandle_t *)                                                \
    X(destroy, "cublasLtDestroy", cublasLtHandle_t)                                                \
    X(version, "cublasLtGetVersion", void)                                                         \
    X(create_layout, "cublasLtMatrixLayoutCreate", cublasLtMatrixLayout_t *, cudaDataType_t,       \
      uint64_t, uint64_t, int64_t)                                                                 \
    X(set_layout, "cublasLtMatrixLayoutSetAttribute", cublasLtMatrixLayout_t, int, const void *,   \
      size_t)                                                                                      \
    X(destroy_layout, "cublasLtMatrixLayoutDestroy", cublasLtMatrixLayout_t)                       \
    X(create_preference, "cublasLtMatmulPreferenceCreate", cublasLtMatmulPreference_t *)           \
    X(set_preference, "cublasLtMatmulPreferenceSetAttribute", cublasLtMatmulPreference_t, int,     \
      const void *, size_t)                                                                        \
    X(destroy_preference, "cublasLtMatmulPreferenceDestroy", cublasLtMatmulPreference_t)           \
    X(suggest, "cublasLtMatmulAlgoGetHeuristic", cublasLtHandle_t, cublasLtMatmulDesc_t,           \
      cublasLtMatrixLayout_t, cublasLtMatrixLayout_t, cublasLtMatrixLayout_t,                      \
      cublasLtMatrixLayout_t, cublasLtMatmulPreference_t, int, cublasLtMatmulHeuristicResult_t *,  \
      int *)                                                                                       \
    X(multiply, "cublasLtMatmul", cublasLtHandle_t, cublasLtMatmulDesc_t, const void *,            \
      const void *, cublasLtMatrixLayout_t, const void *, cublasLtMatrixLayout_t, const void *,    \
      const void *, cublasLtMatrixLayout_t, void *, cublasLtMatrixLayout_t,                        \
      const cublasLtMatmulAlgo_t *, void *, size_t, CUstream)

struct lt {
    LT_FUNCTIONS(FUNCTION_FIELD)
    cublasLtHandle_t handle;
    cublasLtMatmulPreference_t preference;
    bool tf32;
};

#define LT_SYMBOL(field, symbol, ...) {symbol, offsetof(struct lt, field)},
static const struct symbol lt_symbols[] = {LT_FUNCTIONS(LT_SYMBOL)};

struct lt_product {
    cublasLtMatmulDesc_t operation;
    cublasLtMatrixLayout_t a, b, c;
    cublasLtMatmulAlgo_t algorithm;
};

/* CUBLASLT_MATMUL_DESC_BIAS_BATCH_STRIDE, which JetPack 5's header lacks and its library refuses.
 */
enum {
    BIAS_BATCH_STRIDE = 10
};

enum {
    SUGGESTIONS = 4
};

#define SET(function, object, attribute, type, value)                                              \
    (lt->function(object, attribute, &(type){value}, sizeof(type)) == CUBLAS_STATUS_SUCCESS)

/* Unless it is told, the library assumes that matrices start at multiples of 256 bytes. */
static bool set_preferences(struct lt *lt)
{
    static const int alignments[] = {
        CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES,
        CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES};
    bool ok = true;
    for (size_t i = 0; ok && i < COUNT_OF(alignments); i++)
        ok = SET(set_preference, lt->preference, alignments[i], uint32_t, GEMM_ALIGNMENT);
    return ok;
}

static int start(struct lt *lt, void *library, struct tanhd_error *err)
{
    const char *missing = library_bind(library, lt_symbols, COUNT_OF(lt_symbols), lt);
    if (missing)
        return fail_with(err, TANHD_UNAVAILABLE, "cuBLASLt lacks %s", missing);
    const int status = lt->create(&lt->handle);
    if (status != CUBLAS_STATUS_SUCCESS)
        return fail_with(err, TANHD_UNAVAILABLE, "cuBLASLt does not start (status %d)", status);
    if (lt->create_preference(&lt->preference) != CUBLAS_STATUS_SUCCESS || !set_preferences(lt))
        return fail_with(err, TANHD_UNAVAILABLE, "cuBLASLt refuses our alignment");
    return 0;
}

struct lt *lt_open(void *library, bool tf32, struct tanhd_error *err)
{
    struct lt *lt = calloc(1, sizeof *lt);
    if (!lt) {
        fail_no_memory(err);
        return NULL;
    }
    lt->tf32 = tf32;
    if (start(lt, library, err) == 0)
        return lt;
    lt_close(lt);
    return NULL;
}

void lt_close(struct lt *lt)
{
    if (lt && lt->preference)
        lt->destroy_preference(lt->preference);
    if (lt && lt->handle)
        lt->destroy(lt->handle);
    free(lt);
}

size_t lt_version(const struct lt *lt)
{
    return (size_t)lt->version();
}

static bool describe_matrix(struct lt *lt, cublasLtMatrixLayout_t *layout,
                            const struct gemm_matrix *matrix, size_t rows, size_t columns,
                            size_t members)
{
    if (lt->create_layout(layout, CUDA_R_32F, matrix->transposed ? columns : rows,
                          matrix->transposed ? rows : columns,
                          (int64_t)matrix->stride) != CUBLAS_STATUS_SUCCESS)
        return false;
    return members == 1 || (SET(set_layout, *layout, CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT, int32_t,
                                (int32_t)members) &&
                            SET(set_layout, *layout, CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET,
                                int64_t, (int64_t)matrix->member_stride));
}

/* The heuristic reads the bias's alignment from its address, so that is set first. */
static bool describe_bias(struct lt *lt, cublasLtMatmulDesc_t operation,
                          const struct gemm_call *call)
{
    return SET(set_operation, operation, CUBLASLT_MATMUL_DESC_EPILOGUE, uint32_t,
               CUBLASLT_EPILOGUE_BIAS) &&
           SET(set_operation, operation, CUBLASLT_MATMUL_DESC_BIAS_POINTER, CUdeviceptr,
               call->bias) &&
           (call->members == 1 || SET(set_operation, operation, BIAS_BATCH_STRIDE, int64_t,
                                      (int64_t)call->a.member_stride));
}

static bool describe(struct lt *lt, struct lt_product *product, const struct gemm_call *call)
{
    const cublasComputeType_t type = lt->tf32 ? CUBLAS_COMPUTE_32F_FAST_TF32 : CUBLAS_COMPUTE_32F;
    return lt->create_operation(&product->operation, type, CUDA_R_32F) == CUBLAS_STATUS_SUCCESS &&
           SET(set_operation, product->operation, CUBLASLT_MATMUL_DESC_TRANSA, int32_t,
               call->a.transposed ? CUBLAS_OP_T : CUBLAS_OP_N) &&
           SET(set_operation, product->operation, CUBLASLT_MATMUL_DESC_TRANSB, int32_t,
               call->b.transposed ? CUBLAS_OP_T : CUBLAS_OP_N) &&
           (!call->bias || describe_bias(lt, product->operation, call)) &&
           describe_matrix(lt, &product->a, &call->a, call->m, call->k, call->members) &&
           describe_matrix(lt, &product->b, &call->b, call->k, call->n, call->members) &&
           describe_matrix(lt, &product->c, &call->c, call->m, call->n, call->members);
}

static bool choose_algorithm(struct lt *lt, struct lt_product *product, size_t workspace)
{
    cublasLtMatmulHeuristicResult_t results[SUGGESTIONS];
    int count = 0;
    if (!SET(set_preference, lt->preference, CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, uint64_t,
             workspace) ||
        lt->suggest(lt->handle, product->operation, product->a, product->b, product->c, product->c,
                    lt->preference, SUGGESTIONS, results, &count) != CUBLAS_STATUS_SUCCESS)
        return false;
    for (int i = 0; i < count; i++) {
        if (results[i].state == CUBLAS_STATUS_SUCCESS) {
            product->algorithm = results[i].algo;
            return true;
        }
    }
    return false;
}

struct lt_product *lt_plan(struct lt *lt, const struct gemm_call *call)
{
    struct lt_product *product = calloc(1, sizeof *product);
    if (product && describe(lt, product, call) &&
        choose_algorithm(lt, product, call->workspace_bytes))
        return product;
    lt_forget(lt, product);
    return NULL;
}

void lt_forget(struct lt *lt, struct lt_product *product)
{
    if (!product)
        return;
    const cublasLtMatrixLayout_t layouts[] = {product->a, product->b, product->c};
    for (size_t i = 0; i < 3; i++)
        if (layouts[i])
            lt->destroy_layout(layouts[i]);
    if (product->operation)
        lt->destroy_operation(product->operation);
    free(product);
}

bool lt_run(struct lt *lt, const struct lt_product *product, const struct gemm_call *call)
{
    const float one = 1, keep = call->accumulate ? 1 : 0;
    void *c = as_pointer(call->c.address);
    return lt->multiply(lt->handle, product->operation, &one, as_pointer(call->a.address),
                        product->a, as_pointer(call->b.address), product->b, &keep, c, product->c,
                        c, product->c, &product->algorithm, as_pointer(call->workspace),
                        call->workspace_bytes, call->stream) == CUBLAS_STATUS_SUCCESS;
}

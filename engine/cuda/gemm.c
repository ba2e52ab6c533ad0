#include "cuda/gemm.h"

#include <assert.h>
#include <cublasLt.h>
#include <cublas_v2.h>
#include <stdio.h>
#include <stdlib.h>

#include "cuda/library.h"
#include "support/support.h"

/* cuBLASLt is the first choice, because it can add the bias in the same launch. */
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
    bool works; /* lt_start() has succeeded. */
};

#define LT_SYMBOL(field, symbol, ...) {symbol, offsetof(struct lt, field)},
static const struct symbol lt_symbols[] = {LT_FUNCTIONS(LT_SYMBOL)};

struct lt_product {
    cublasLtMatmulDesc_t operation;
    cublasLtMatrixLayout_t a, b, c;
    cublasLtMatmulAlgo_t algorithm;
};

/* CUBLASLT_MATMUL_DESC_BIAS_BATCH_STRIDE, which JetPack 5's header lacks. cuBLASLt 11.5 and 11.7
 * accept it all the same. A library that refuses it leaves the bias to our own kernel, and one that
 * ignores it fails the self-test. */
enum {
    BIAS_BATCH_STRIDE = 10
};

enum {
    SUGGESTIONS = 4
};

#define SET(function, object, attribute, type, value)                                              \
    (lt->function(object, attribute, &(type){value}, sizeof(type)) == CUBLAS_STATUS_SUCCESS)

/* Takes a loaded libcublasLt. If that cannot be used, *err has the cause alone. */
static int lt_start(struct lt *lt, void *library, struct tanhd_error *err)
{
    const char *missing = library_bind(library, lt_symbols, COUNT_OF(lt_symbols), lt);
    if (missing)
        return fail_with(err, TANHD_UNAVAILABLE, "cuBLASLt lacks %s", missing);
    const int status = lt->create(&lt->handle);
    if (status != CUBLAS_STATUS_SUCCESS)
        return fail_with(err, TANHD_UNAVAILABLE, "cuBLASLt does not start (status %d)", status);

    /* Unless it is told, the library assumes that matrices start at multiples of 256 bytes. */
    static const int alignments[] = {
        CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES,
        CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES};
    bool ok = lt->create_preference(&lt->preference) == CUBLAS_STATUS_SUCCESS;
    for (size_t i = 0; ok && i < COUNT_OF(alignments); i++)
        ok = SET(set_preference, lt->preference, alignments[i], uint32_t, GEMM_ALIGNMENT);
    return ok ? 0 : fail_with(err, TANHD_UNAVAILABLE, "cuBLASLt refuses our alignment");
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

static bool describe_product(struct lt *lt, struct lt_product *product,
                             const struct gemm_call *call)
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

static void lt_forget(struct lt *lt, struct lt_product *product)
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

/* NULL if the library offers no algorithm for the product, with its bias if it has one. */
static struct lt_product *lt_plan(struct lt *lt, const struct gemm_call *call)
{
    struct lt_product *product = calloc(1, sizeof *product);
    if (product && describe_product(lt, product, call) &&
        choose_algorithm(lt, product, call->workspace_bytes))
        return product;
    lt_forget(lt, product);
    return NULL;
}

/* Even an algorithm that was offered can refuse to run. Then nothing has been done. */
static bool lt_run(struct lt *lt, const struct lt_product *product, const struct gemm_call *call)
{
    const float one = 1, keep = call->accumulate ? 1 : 0;
    void *c = as_pointer(call->c.address);
    return lt->multiply(lt->handle, product->operation, &one, as_pointer(call->a.address),
                        product->a, as_pointer(call->b.address), product->b, &keep, c, product->c,
                        c, product->c, &product->algorithm, as_pointer(call->workspace),
                        call->workspace_bytes, call->stream) == CUBLAS_STATUS_SUCCESS;
}

/* cuBLAS is the fallback. */
#define CUBLAS_FUNCTIONS(X)                                                                        \
    X(create, "cublasCreate_v2", cublasHandle_t *)                                                 \
    X(destroy, "cublasDestroy_v2", cublasHandle_t)                                                 \
    X(version, "cublasGetVersion_v2", cublasHandle_t, int *)                                       \
    X(set_math, "cublasSetMathMode", cublasHandle_t, cublasMath_t)                                 \
    X(set_stream, "cublasSetStream_v2", cublasHandle_t, CUstream)                                  \
    X(set_workspace, "cublasSetWorkspace_v2", cublasHandle_t, void *, size_t)                      \
    X(multiply, "cublasSgemmStridedBatched", cublasHandle_t, cublasOperation_t, cublasOperation_t, \
      int, int, int, const float *, const float *, int, long long, const float *, int, long long,  \
      const float *, float *, int, long long, int)

struct cublas {
    CUBLAS_FUNCTIONS(FUNCTION_FIELD)
    cublasHandle_t handle;
};

#define CUBLAS_SYMBOL(field, symbol, ...) {symbol, offsetof(struct cublas, field)},
static const struct symbol cublas_symbols[] = {CUBLAS_FUNCTIONS(CUBLAS_SYMBOL)};

#define INSTALL_CUBLAS INSTALL_PACKAGE("libcublas")

/* Three products a layer, for a full pass and for a last, shorter one. */
enum {
    OLDEST_MAJOR = 11,
    MAX_ROUTES = 2 * 3 * TANHD_MAX_LAYERS
};

/* How one product is done. Its result's address and its shape tell it from the others. */
struct route {
    CUdeviceptr result;
    size_t n, k;
    struct lt_product *product; /* NULL for cuBLAS. */
    bool adds_bias;
};

struct gemm {
    struct gpu *gpu;
    char *details;
    struct lt lt;
    struct tanhd_error lt_trouble; /* Why a product would need cuBLAS. */
    struct cublas cublas;
    struct route routes[MAX_ROUTES];
    size_t route_count;
};

/* The newest that the driver can run. On failure, *err gives the cause alone. */
static void *open_library(const struct gpu *gpu, const char *stem, struct tanhd_error *err)
{
    const int newest = gpu->cuda_version / 1000;
    fail_with(err, TANHD_UNAVAILABLE, "%s.so.%d is not installed", stem, newest);
    for (int major = newest; major >= OLDEST_MAJOR; major--) {
        char soname[32];
        snprintf(soname, sizeof soname, "%s.so.%d", stem, major);
        void *library = library_open(soname);
        if (library)
            return library;
        const char *problem = library_problem(soname);
        if (problem)
            fail_with(err, TANHD_UNAVAILABLE, "%s", problem);
    }
    return NULL;
}

/* `version` is 120601 for 12.6.1. Before 11.10 the minor version had one digit: 11704 for 11.7.4.
 */
static void describe_version(const struct gemm *gemm, const char *name, size_t version)
{
    const size_t major = version < 100000 ? 1000 : 10000;
    add_detail(gemm->details, "%s %zu.%zu.%zu", name, version / major, version % major / 100,
               version % 100);
}

struct gemm *gemm_open(struct gpu *gpu, char *details)
{
    struct gemm *gemm = calloc_or_fail(1, sizeof *gemm, &gpu->failure);
    if (!gemm)
        return NULL;
    gemm->gpu = gpu;
    gemm->details = details;
    void *library = open_library(gpu, "libcublasLt", &gemm->lt_trouble);
    gemm->lt.tf32 = gpu->tf32;
    gemm->lt.works = library && lt_start(&gemm->lt, library, &gemm->lt_trouble) == 0;
    if (gemm->lt.works) {
        describe_version(gemm, "cuBLASLt", (size_t)gemm->lt.version());
        fail_with(&gemm->lt_trouble, TANHD_UNAVAILABLE, "cuBLASLt has no algorithm for a product");
    }
    return gemm;
}

void gemm_close(struct gemm *gemm)
{
    if (!gemm)
        return;
    for (size_t i = 0; i < gemm->route_count; i++)
        lt_forget(&gemm->lt, gemm->routes[i].product);
    if (gemm->lt.preference)
        gemm->lt.destroy_preference(gemm->lt.preference);
    if (gemm->lt.handle)
        gemm->lt.destroy(gemm->lt.handle);
    if (gemm->cublas.handle)
        gemm->cublas.destroy(gemm->cublas.handle);
    free(gemm);
}

static int start_cublas(struct gemm *gemm, struct tanhd_error *err)
{
    struct cublas *cublas = &gemm->cublas;
    void *library = open_library(gemm->gpu, "libcublas", err);
    if (!library)
        return -1;
    const char *missing = library_bind(library, cublas_symbols, COUNT_OF(cublas_symbols), cublas);
    if (missing)
        return fail_with(err, TANHD_UNAVAILABLE, "cuBLAS lacks %s", missing);
    const int status = cublas->create(&cublas->handle);
    if (status != CUBLAS_STATUS_SUCCESS)
        return fail_with(err, TANHD_UNAVAILABLE, "cuBLAS does not start (status %d)", status);
    cublas->set_math(cublas->handle,
                     gemm->gpu->tf32 ? CUBLAS_TF32_TENSOR_OP_MATH : CUBLAS_DEFAULT_MATH);
    int version = 0;
    cublas->version(cublas->handle, &version);
    describe_version(gemm, "cuBLAS", (size_t)version);
    add_detail(gemm->details, "cuBLAS stands in because %s", gemm->lt_trouble.message);
    return 0;
}

static void run_on_cublas(struct gemm *gemm, const struct gemm_call *call)
{
    struct cublas *cublas = &gemm->cublas;
    struct tanhd_error cause;
    if (!cublas->handle && start_cublas(gemm, &cause) < 0) {
        fail_with(&gemm->gpu->failure, TANHD_UNAVAILABLE, "%s, and %s; " INSTALL_CUBLAS,
                  gemm->lt_trouble.message, cause.message,
                  PACKAGE_RELEASE(gemm->gpu->cuda_version));
        return;
    }
    const float one = 1, keep = call->accumulate ? 1 : 0;
    const struct gemm_matrix *a = &call->a, *b = &call->b, *c = &call->c;
    cublas->set_stream(cublas->handle, call->stream); /* This forgets the workspace. */
    cublas->set_workspace(cublas->handle, as_pointer(call->workspace), call->workspace_bytes);
    const int status = cublas->multiply(
        cublas->handle, a->transposed ? CUBLAS_OP_T : CUBLAS_OP_N,
        b->transposed ? CUBLAS_OP_T : CUBLAS_OP_N, (int)call->m, (int)call->n, (int)call->k, &one,
        as_pointer(a->address), (int)a->stride, (long long)a->member_stride, as_pointer(b->address),
        (int)b->stride, (long long)b->member_stride, &keep, as_pointer(c->address), (int)c->stride,
        (long long)c->member_stride, (int)call->members);
    if (status != CUBLAS_STATUS_SUCCESS)
        fail_with(&gemm->gpu->failure, TANHD_FAULT,
                  "a cuBLAS product failed (status %d); " INSTALL_CUBLAS, status,
                  PACKAGE_RELEASE(gemm->gpu->cuda_version));
}

static struct route choose_route(struct gemm *gemm, struct gemm_call call)
{
    struct route route = {.result = call.c.address, .n = call.n, .k = call.k};
    if (gemm->lt.works && call.bias) {
        route.product = lt_plan(&gemm->lt, &call);
        route.adds_bias = route.product != NULL;
    }
    call.bias = 0;
    if (gemm->lt.works && !route.product)
        route.product = lt_plan(&gemm->lt, &call);
    return route;
}

static struct route *find_route(struct gemm *gemm, const struct gemm_call *call)
{
    struct route *route = gemm->routes;
    for (; route < gemm->routes + gemm->route_count; route++)
        if (route->result == call->c.address && route->n == call->n && route->k == call->k)
            return route;
    assert(gemm->route_count < MAX_ROUTES);
    gemm->route_count++;
    *route = choose_route(gemm, *call);
    return route;
}

bool gemm_run(struct gemm *gemm, const struct gemm_call *call)
{
    if (!gpu_ok(gemm->gpu))
        return false;
    struct route *route = find_route(gemm, call);
    if (route->product && lt_run(&gemm->lt, route->product, call))
        return route->adds_bias;
    lt_forget(&gemm->lt, route->product);
    route->product = NULL;
    run_on_cublas(gemm, call);
    return false;
}

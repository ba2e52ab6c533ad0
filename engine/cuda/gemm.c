#include "cuda/gemm.h"

#include <assert.h>
#include <cublas_v2.h>
#include <stdio.h>
#include <stdlib.h>

#include "cuda/lt.h"
#include "support/support.h"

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

#define INSTALL_CUBLAS "install the libcublas package of this machine's JetPack or CUDA release"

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
    struct lt *lt;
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

static void describe_version(const struct gemm *gemm, const char *name, size_t version)
{
    add_detail(gemm->details, "%s %zu.%zu.%zu", name, version / 10000, version / 100 % 100,
               version % 100);
}

struct gemm *gemm_open(struct gpu *gpu, char *details)
{
    struct gemm *gemm = calloc(1, sizeof *gemm);
    if (!gemm) {
        fail_no_memory(&gpu->failure);
        return NULL;
    }
    gemm->gpu = gpu;
    gemm->details = details;
    void *library = open_library(gpu, "libcublasLt", &gemm->lt_trouble);
    gemm->lt = library ? lt_open(library, gpu->tf32, &gemm->lt_trouble) : NULL;
    if (gemm->lt) {
        describe_version(gemm, "cuBLASLt", lt_version(gemm->lt));
        fail_with(&gemm->lt_trouble, TANHD_UNAVAILABLE, "cuBLASLt has no algorithm for a product");
    }
    return gemm;
}

void gemm_close(struct gemm *gemm)
{
    if (!gemm)
        return;
    for (size_t i = 0; i < gemm->route_count; i++)
        lt_forget(gemm->lt, gemm->routes[i].product);
    lt_close(gemm->lt);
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
                  gemm->lt_trouble.message, cause.message);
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
                  "a cuBLAS product failed (status %d); " INSTALL_CUBLAS, status);
}

static struct route choose_route(struct gemm *gemm, struct gemm_call call)
{
    struct route route = {.result = call.c.address, .n = call.n, .k = call.k};
    if (gemm->lt && call.bias) {
        route.product = lt_plan(gemm->lt, &call);
        route.adds_bias = route.product != NULL;
    }
    call.bias = 0;
    if (gemm->lt && !route.product)
        route.product = lt_plan(gemm->lt, &call);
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
    if (route->product && lt_run(gemm->lt, route->product, call))
        return route->adds_bias;
    lt_forget(gemm->lt, route->product);
    route->product = NULL;
    run_on_cublas(gemm, call);
    return false;
}

/* The first GPU, through the CUDA driver.
 *
 * A struct gpu remembers its first failure, and GPU_CALL() does nothing after one. So a sequence
 * of calls needs one check, at its end. */
#ifndef CUDA_GPU_H
#define CUDA_GPU_H

#include <cuda.h>
#include <stdbool.h>

#include <tanhd/run.h>

#include "cuda/library.h"

#define DRIVER_FUNCTIONS(X)                                                                        \
    X(init, "cuInit", unsigned)                                                                    \
    X(version, "cuDriverGetVersion", int *)                                                        \
    X(error_name, "cuGetErrorName", CUresult, const char **)                                       \
    X(device, "cuDeviceGet", CUdevice *, int)                                                      \
    X(device_name, "cuDeviceGetName", char *, int, CUdevice)                                       \
    X(attribute, "cuDeviceGetAttribute", int *, CUdevice_attribute, CUdevice)                      \
    X(retain_context, "cuDevicePrimaryCtxRetain", CUcontext *, CUdevice)                           \
    X(set_context, "cuCtxSetCurrent", CUcontext)                                                   \
    X(allocate, "cuMemAlloc_v2", CUdeviceptr *, size_t)                                            \
    X(release, "cuMemFree_v2", CUdeviceptr)                                                        \
    X(fill, "cuMemsetD32Async", CUdeviceptr, unsigned, size_t, CUstream)                           \
    X(upload, "cuMemcpyHtoDAsync_v2", CUdeviceptr, const void *, size_t, CUstream)                 \
    X(download, "cuMemcpyDtoHAsync_v2", void *, CUdeviceptr, size_t, CUstream)                     \
    X(load_module, "cuModuleLoadData", CUmodule *, const void *)                                   \
    X(unload_module, "cuModuleUnload", CUmodule)                                                   \
    X(find_kernel, "cuModuleGetFunction", CUfunction *, CUmodule, const char *)                    \
    X(set_kernel_attribute, "cuFuncSetAttribute", CUfunction, CUfunction_attribute, int)           \
    X(launch, "cuLaunchKernel", CUfunction, unsigned, unsigned, unsigned, unsigned, unsigned,      \
      unsigned, unsigned, CUstream, void **, void **)                                              \
    X(launch_together, "cuLaunchCooperativeKernel", CUfunction, unsigned, unsigned, unsigned,      \
      unsigned, unsigned, unsigned, unsigned, CUstream, void **)                                   \
    X(create_stream, "cuStreamCreate", CUstream *, unsigned)                                       \
    X(destroy_stream, "cuStreamDestroy_v2", CUstream)                                              \
    X(drain_stream, "cuStreamSynchronize", CUstream)                                               \
    X(await_event, "cuStreamWaitEvent", CUstream, CUevent, unsigned)                               \
    X(create_event, "cuEventCreate", CUevent *, unsigned)                                          \
    X(destroy_event, "cuEventDestroy_v2", CUevent)                                                 \
    X(record_event, "cuEventRecord", CUevent, CUstream)                                            \
    X(sleep_until_event, "cuEventSynchronize", CUevent)                                            \
    X(begin_capture, "cuStreamBeginCapture_v2", CUstream, CUstreamCaptureMode)                     \
    X(end_capture, "cuStreamEndCapture", CUstream, CUgraph *)                                      \
    X(instantiate, "cuGraphInstantiate_v2", CUgraphExec *, CUgraph, CUgraphNode *, char *, size_t) \
    X(destroy_graph, "cuGraphDestroy", CUgraph)                                                    \
    X(replay, "cuGraphLaunch", CUgraphExec, CUstream)                                              \
    X(destroy_replay, "cuGraphExecDestroy", CUgraphExec)

struct driver {
    DRIVER_FUNCTIONS(FUNCTION_FIELD)
};

/* Read anew for each run: a Jetson's power mode changes the number of multiprocessors. */
struct gpu_limits {
    int architecture; /* 87 for sm_87. */
    int multiprocessors;
    int shared_memory; /* Bytes for one block. */
    int registers;     /* For one block. */
    int cooperative;   /* Whether a launch can promise that all its blocks run at once. */
};

enum {
    GPU_MAX_ALLOCATIONS = 12
};

struct gpu {
    struct driver driver;
    int cuda_version; /* The newest that the driver supports: 12020 for 12.2. */
    struct gpu_limits limits;
    bool tf32;
    CUcontext context;
    CUstream stream;
    CUevent finished;
    CUdeviceptr allocations[GPU_MAX_ALLOCATIONS];
    size_t allocation_count;
    struct tanhd_error failure;
};

/* Starts with a zeroed struct, and describes the GPU in `details`. Close it even if this fails.
 * The CUDA context stays until the process ends, since making it again takes most of a second. */
bool gpu_open(struct gpu *gpu, const struct tanhd_options *options, char *details);
void gpu_close(struct gpu *gpu); /* Frees what gpu_allocate() gave. */

static inline bool gpu_ok(const struct gpu *gpu)
{
    return gpu->failure.code == TANHD_OK;
}

/* Returns 0, or -1 with the first failure in *err. */
int gpu_result(const struct gpu *gpu, struct tanhd_error *err);

/* Records a driver's result, in words, if it is a failure. Returns whether it was a success. */
bool gpu_check(struct gpu *gpu, int result, const char *action);

#define GPU_CALL(gpu, function, ...)                                                               \
    gpu_check(gpu, gpu_ok(gpu) ? (gpu)->driver.function(__VA_ARGS__) : CUDA_SUCCESS, #function)

/* Binds the GPU to the calling thread. */
void gpu_enter(struct gpu *gpu);

/* Zeroed memory for `count` 32-bit words; or 0, after a failure. */
CUdeviceptr gpu_allocate(struct gpu *gpu, size_t count);

/* Sleeps until all that is in the stream has run. */
bool gpu_wait(struct gpu *gpu);

#endif

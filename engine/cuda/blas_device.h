/* The GPU as a device for the executor: library products, and kernels of our own for the rest.
 * Every operation works on all members at once, and only puts work in a stream. */
#ifndef CUDA_BLAS_DEVICE_H
#define CUDA_BLAS_DEVICE_H

#include "cuda/gemm.h"
#include "cuda/gpu_run.h"
#include "graph/executor.h"
#include "kernels/blas_plan.h"

/* A stream, and the scratch memory of the products in it. */
struct blas_stream {
    CUstream handle;
    CUdeviceptr workspace;
};

struct blas_device {
    const struct task *task;
    struct blas_plan plan;
    struct gpu_run *run; /* NULL while the plan is being made. */
    struct gemm *gemm;   /* NULL if no layer needs a library. */
    struct workspace workspace;
    CUfunction operate_on_rows, batchnorm, batchnorm_gradient, update;

    /* Where the gradient is: of each node's weights, and of all the parameters after the weights.
     */
    size_t weight_gradients[MAX_NODES], bias_gradients;

    /* Operations on rows wait until something else needs their results, and share a launch. Those
     * from `arguments.operation` to just before `next_operation` are waiting. */
    struct blas_arguments arguments;
    unsigned next_operation;

    /* Work that the next operation does not need goes in the side stream, and runs beside it. */
    struct blas_stream main, side;
    CUevent ordering;
    bool side_is_busy;
};

extern const struct device_ops blas_ops;

/* Starts with a zeroed device, and needs no GPU. Returns the kernels' source for the caller to
 * free(), or NULL. It holds numbers and nothing of a user's. */
char *blas_device_plan(struct blas_device *device, const struct task *task,
                       const struct gpu_limits *limits, struct tanhd_error *err);

/* Follows once the run has compiled that source and allocated. A failure is left in the run's GPU.
 * Release the device either way. */
void blas_device_init(struct blas_device *device, struct gpu_run *run);
void blas_device_release(struct blas_device *device);

/* Says which step comes next. */
void blas_device_seek(struct blas_device *device, uint32_t step);

/* Makes the GPU's own stream wait for all that the steps so far have issued. */
void blas_device_join(struct blas_device *device);

#endif

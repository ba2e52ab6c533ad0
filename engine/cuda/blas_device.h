/* The GPU as a device for the executor: library products, and kernels of our own for the rest.
 * Every operation works on all members at once, and only puts work in a stream. */
#ifndef CUDA_BLAS_DEVICE_H
#define CUDA_BLAS_DEVICE_H

#include "cuda/gemm.h"
#include "cuda/gpu_run.h"
#include "graph/executor.h"

#define BLAS_SOURCE "#include \"kernels/blas.cu\"\n"
#define BLAS_LAYERS_SOURCE BLAS_SOURCE "#include \"kernels/layers.cu\"\n"

/* A stream, and the scratch memory of the products in it. */
struct blas_stream {
    CUstream handle;
    CUdeviceptr workspace;
};

struct blas_device {
    struct gpu_run *run;
    struct gemm *gemm;
    struct workspace workspace;
    struct blas_arguments arguments; /* What all kernels share. */
    CUfunction gather, thin_dense, finish_dense, loss_gradient, activation_gradient, update;
    struct {
        CUfunction conv, conv_weight_gradient, conv_source_gradient;
        CUfunction batchnorm, batchnorm_gradient, softmax, softmax_gradient, mix;
    } layers; /* Only for a graph that is more than a dense chain. */

    /* Work that the next operation does not need goes in the side stream, and runs beside it. */
    struct blas_stream main, side;
    CUevent ordering;
    bool side_is_busy;

    /* By value: a thin layer that reads it. The value's delta is then not worth a launch of its
     * own, and is left for activation_gradient to work out. */
    const struct node *thin_readers[MAX_NODES + 1];
};

extern const struct device_ops blas_ops;

/* The kernels that a graph needs. */
const char *blas_source(const struct tanhd_graph *graph);

/* Starts with a zeroed device and a run that has compiled blas_source() and allocated. A failure is
 * left in the run's GPU. Release the device either way. */
void blas_device_init(struct blas_device *device, struct gpu_run *run);
void blas_device_release(struct blas_device *device);

/* Makes the GPU's own stream wait for all that the operations have issued. */
void blas_device_join(struct blas_device *device);

#endif

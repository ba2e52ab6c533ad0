/* The GPU back ends. No CUDA library is loaded until one of them is opened. */
#ifndef CUDA_BACKEND_H
#define CUDA_BACKEND_H

#include "graph/task.h"

size_t cuda_multiprocessors(void); /* As tanhd_gpu_multiprocessors(). */

extern const struct backend cuda_fused_backend, cuda_blas_backend;
extern const struct backend cuda_shooting_backend; /* What cuda-blas is for equations. */

void cuda_wake(void); /* As tanhd_gpu_wake(). */

#endif

/* The operations of cuda-blas that launch kernels/layers.cu. */
#ifndef CUDA_BLAS_LAYERS_H
#define CUDA_BLAS_LAYERS_H

#include "cuda/blas_device.h"

void blas_find_layers(struct blas_device *device);

void blas_conv(void *device, const struct node *node, struct pass pass);
void blas_conv_gradient(void *device, const struct node *node, struct pass pass);
void blas_batchnorm(void *device, const struct node *node, struct pass pass);
void blas_batchnorm_gradient(void *device, const struct node *node, struct pass pass);
void blas_softmax(void *device, const struct node *node, struct pass pass);
void blas_softmax_gradient(void *device, const struct node *node, struct pass pass);
void blas_mix(void *device, struct mix mix, struct pass pass);

#endif

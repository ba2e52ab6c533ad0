/* The vector kernels of the layers that are not dense, as struct device_ops describes them. */
#ifndef CPU_VECTOR_LAYERS_H
#define CPU_VECTOR_LAYERS_H

#include "cpu/device.h"

void vector_conv(void *context, const struct node *node, struct pass pass);
void vector_conv_gradient(void *context, const struct node *node, struct pass pass);
void vector_batchnorm(void *context, const struct node *node, struct pass pass);
void vector_batchnorm_gradient(void *context, const struct node *node, struct pass pass);

#endif

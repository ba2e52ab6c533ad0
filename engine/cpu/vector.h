/* The vector operations that have files of their own. Only vector code may call them. */
#ifndef CPU_VECTOR_H
#define CPU_VECTOR_H

#include "cpu/device.h"

/* Applies a node's activation to rows of its result, in place. */
void vector_activate(const struct node *node, float *y, size_t rows);

void vector_conv(void *device, const struct node *node, struct pass pass);
void vector_conv_gradient(void *device, const struct node *node, struct pass pass);
void vector_batchnorm(void *device, const struct node *node, struct pass pass);
void vector_batchnorm_gradient(void *device, const struct node *node, struct pass pass);

#endif

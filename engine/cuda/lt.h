/* Matrix products through cuBLASLt. */
#ifndef CUDA_LT_H
#define CUDA_LT_H

#include <tanhd/error.h>

#include "cuda/gemm_call.h"

struct lt;
struct lt_product; /* A product's descriptors and algorithm. */

/* Takes a loaded libcublasLt. NULL, with the cause alone in *err, if it cannot be used. */
struct lt *lt_open(void *library, bool tf32, struct tanhd_error *err);
void lt_close(struct lt *lt);           /* Accepts NULL. */
size_t lt_version(const struct lt *lt); /* 120601 for 12.6.1. */

/* NULL if the library offers no algorithm for the product, with its bias if it has one. */
struct lt_product *lt_plan(struct lt *lt, const struct gemm_call *call);
void lt_forget(struct lt *lt, struct lt_product *product); /* Accepts a NULL product. */

/* Even an algorithm that was offered can refuse to run. Then nothing has been done. */
bool lt_run(struct lt *lt, const struct lt_product *product, const struct gemm_call *call);

#endif

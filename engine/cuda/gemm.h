/* Matrix products through cuBLASLt or, for one that it cannot do, through cuBLAS. Each library is
 * loaded only when a product needs it. Failures are left in the struct gpu. */
#ifndef CUDA_GEMM_H
#define CUDA_GEMM_H

#include "cuda/gemm_call.h"
#include "cuda/gpu.h"

struct gemm; /* The libraries, and the algorithm chosen for each product. */

/* The GPU and `details` must outlive the result, which may be NULL after a failure. */
struct gemm *gemm_open(struct gpu *gpu, char *details);
void gemm_close(struct gemm *gemm); /* Accepts NULL. */

/* Puts a product in its stream, and returns whether the bias was added; if not, the caller adds
 * it. A product's first call chooses its algorithm, and must not be captured into a graph. */
bool gemm_run(struct gemm *gemm, const struct gemm_call *call);

#endif

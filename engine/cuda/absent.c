/* The GPU back ends of a build that found no CUDA headers. */
#include "cuda/backend.h"
#include "support/support.h"

static void *refuse(const struct task *task, const struct tanhd_options *options, char *details,
                    struct tanhd_error *err)
{
    (void)task;
    (void)options;
    (void)details;
    fail_with(err, TANHD_UNAVAILABLE,
              "this build has no GPU support; install the CUDA toolkit's headers and build again");
    return NULL;
}

size_t cuda_multiprocessors(void)
{
    return 0;
}

const struct backend cuda_fused_backend = {.open = refuse};
const struct backend cuda_blas_backend = {.open = refuse};
const struct backend cuda_shooting_backend = {.open = refuse};

void cuda_wake(void)
{
}

/* Times a whole round of a default model on one device, as a trainer runs it: from samples in
 * memory to the new model. */
#ifndef BENCH_ROUND_TIMING_H
#define BENCH_ROUND_TIMING_H

#include <stdint.h>

#include "train/runner.h"

#define ROUND_TIMING_INPUTS 9
#define ROUND_TIMING_ROWS 4000

struct round_timing {
    struct error failure; /* ERROR_NONE if the rest is known. */
    enum tanhd_backend backend;
    double cold_seconds; /* The first in a new process, with its kernel already compiled. */
    double warm_seconds; /* One after that. */
    int64_t memory;      /* The process's largest resident size, in bytes. */
};

/* The calling process must not have used the GPU. `kernel_cache` may be NULL. */
void round_time(struct round_timing *timing, enum runner_device device, const char *kernel_cache);

#endif

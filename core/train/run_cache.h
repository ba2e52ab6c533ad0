/* Keeps the last few GPU runs of this process open for later jobs of their shapes. Opening one
 * loads a kernel, allocates memory and tests the GPU, which takes about as long as a default job's
 * steps. Any thread may use it. */
#ifndef TRAIN_RUN_CACHE_H
#define TRAIN_RUN_CACHE_H

#include <tanhd/run.h>

/* A run, with what has been learned of its speed. */
struct cached_run {
    struct tanhd_run *run;
    enum tanhd_backend backend;
    bool fp32;
    size_t max_shared_memory;
    bool is_small;  /* Enough to be kept. */
    uint32_t slice; /* The steps that fill a launch. 1 for a new run. */
};

/* As tanhd_run_open(). Returns 0 or -1. The run is the caller's alone, until it gives that back or,
 * after a failure, closes it. */
int run_cache_take(struct cached_run *taken, const struct tanhd_job *job,
                   enum tanhd_backend backend, const struct tanhd_options *options,
                   struct tanhd_error *err);
void run_cache_give_back(const struct cached_run *taken);

#endif

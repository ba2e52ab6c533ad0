/* What all GPU back ends hold: the GPU, their compiled kernels, and the task's arrays. Each one's
 * handle starts with a struct gpu_run, so the functions below go straight into its table. */
#ifndef CUDA_GPU_RUN_H
#define CUDA_GPU_RUN_H

#include "cuda/compiler.h"
#include "cuda/gpu.h"
#include "graph/task.h"
#include "kernels/arguments.h"

struct gpu_run {
    struct gpu gpu;
    const struct task *task; /* As given to open(): for its shape. */
    char *details;
    struct gpu_task arrays;
    CUmodule module;
    char cache_path[PATH_MAX];
};

/* A handle's size, what readies it once the GPU is open, and what frees it even if half ready. */
struct gpu_run_kind {
    size_t size;
    void (*prepare)(void *handle, const struct tanhd_options *options);
    void (*close)(void *handle);
};

/* As struct backend's open(). */
void *gpu_run_open(const struct gpu_run_kind *kind, const struct task *task,
                   const struct tanhd_options *options, char *details, struct tanhd_error *err);

/* These two leave a failure in run->gpu. */
bool gpu_run_compile(struct gpu_run *run, const char *source, const char *cache_folder);
bool gpu_run_allocate(struct gpu_run *run);

void gpu_run_close(void *handle);
int gpu_run_load(void *handle, const struct task *task, struct tanhd_error *err);
int gpu_run_wait(void *handle, struct tanhd_error *err);
int gpu_run_read(void *handle, size_t member, float *state, struct tanhd_error *err);
int gpu_run_write(void *handle, size_t member, const float *state, struct tanhd_error *err);
void gpu_run_drop_cache(void *handle);

/* The rows of a struct backend that are the same for every GPU back end. */
#define GPU_RUN_FUNCTIONS                                                                          \
    .load = gpu_run_load, .wait = gpu_run_wait, .read = gpu_run_read, .write = gpu_run_write,      \
    .drop_cache = gpu_run_drop_cache

#endif

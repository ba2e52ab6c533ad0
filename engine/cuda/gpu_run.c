#include "cuda/gpu_run.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "support/support.h"

void *gpu_run_open(const struct gpu_run_kind *kind, const struct task *task,
                   const struct tanhd_options *options, char *details, struct tanhd_error *err)
{
    struct gpu_run *run = calloc_or_fail(1, kind->size, err);
    if (!run)
        return NULL;
    run->task = task;
    run->details = details;
    if (gpu_open(&run->gpu, options, details))
        kind->prepare(run, options);
    if (gpu_result(&run->gpu, err) == 0)
        return run;
    kind->close(run);
    return NULL;
}

static void describe_compiler(const struct gpu_run *run, const struct cubin *cubin)
{
    add_detail(run->details, "NVRTC %d.%d", cubin->compiler_version / 1000,
               cubin->compiler_version % 1000 / 10);
}

static enum cache_lookup load_cached(struct gpu_run *run)
{
    struct cubin cubin;
    enum cache_lookup lookup = cache_read(run->cache_path, &cubin);
    if (lookup != CACHE_HIT)
        return lookup;
    if (run->gpu.driver.load_module(&run->module, cubin.bytes) == CUDA_SUCCESS)
        describe_compiler(run, &cubin);
    else
        lookup = CACHE_DAMAGED;
    free(cubin.bytes);
    return lookup;
}

bool gpu_run_compile(struct gpu_run *run, const char *source, const char *cache_folder)
{
    struct gpu *gpu = &run->gpu;
    cache_locate(run->cache_path, cache_folder, source, gpu->limits.architecture,
                 gpu->cuda_version);
    const enum cache_lookup lookup = load_cached(run);
    if (lookup == CACHE_HIT)
        return true;
    struct cubin cubin;
    if (compile_cubin(source, gpu->limits.architecture, gpu->cuda_version, &cubin, &gpu->failure) <
        0)
        return false;
    describe_compiler(run, &cubin);
    if (lookup == CACHE_DAMAGED)
        add_detail(run->details, "the cached kernel was damaged and has been compiled again");
    if (GPU_CALL(gpu, load_module, &run->module, cubin.bytes) &&
        cache_write(run->cache_path, &cubin) < 0)
        add_detail(run->details, "kernels are compiled every time, as %s cannot be written (%s)",
                   cache_folder, strerror(errno));
    free(cubin.bytes);
    return gpu_ok(gpu);
}

/* One of the task's arrays, on both sides. */
struct array {
    CUdeviceptr *gpu;
    const void *host;
    size_t words;
};

enum {
    ARRAYS = 4
};

static void list_arrays(struct gpu_run *run, const struct task *task, size_t rows,
                        struct array arrays[ARRAYS])
{
    struct gpu_task *on = &run->arrays;
    const size_t inputs = task->graph.inputs, outputs = tanhd_graph_outputs(&task->graph);
    arrays[0] = (struct array){&on->features, task->features, rows * stride_of(inputs)};
    arrays[1] = (struct array){&on->labels, task->labels, rows * stride_of(outputs)};
    arrays[2] = (struct array){&on->row_weights, task->row_weights, rows * task->weightings};
    arrays[3] = (struct array){&on->members, task->members,
                               task->member_count * sizeof *task->members / sizeof(float)};
}

bool gpu_run_allocate(struct gpu_run *run)
{
    struct array arrays[ARRAYS];
    list_arrays(run, run->task, task_most_rows(run->task), arrays);
    for (size_t i = 0; i < ARRAYS; i++)
        *arrays[i].gpu = gpu_allocate(&run->gpu, arrays[i].words);
    run->arrays.states =
        gpu_allocate(&run->gpu, run->task->member_count * state_size(&run->task->graph));
    return gpu_ok(&run->gpu);
}

void gpu_run_close(void *handle)
{
    struct gpu_run *run = handle;
    gpu_enter(&run->gpu);
    if (run->module)
        run->gpu.driver.unload_module(run->module);
    gpu_close(&run->gpu);
    free(run);
}

int gpu_run_load(void *handle, const struct task *task, struct tanhd_error *err)
{
    struct gpu_run *run = handle;
    struct gpu *gpu = &run->gpu;
    struct array arrays[ARRAYS];
    list_arrays(run, task, task->rows, arrays);
    gpu_enter(gpu);
    for (size_t i = 0; i < ARRAYS; i++)
        if (arrays[i].words > 0)
            GPU_CALL(gpu, upload, *arrays[i].gpu, arrays[i].host, arrays[i].words * sizeof(float),
                     gpu->stream);
    GPU_CALL(gpu, drain_stream, gpu->stream);
    return gpu_result(gpu, err);
}

int gpu_run_wait(void *handle, struct tanhd_error *err)
{
    struct gpu_run *run = handle;
    gpu_enter(&run->gpu);
    gpu_wait(&run->gpu);
    return gpu_result(&run->gpu, err);
}

/* A copy of one state is over sooner than a sleep would be, so these two wait for it awake. */
int gpu_run_read(void *handle, size_t member, float *state, struct tanhd_error *err)
{
    struct gpu_run *run = handle;
    struct gpu *gpu = &run->gpu;
    const size_t bytes = state_size(&run->task->graph) * sizeof *state;
    gpu_enter(gpu);
    GPU_CALL(gpu, download, state, run->arrays.states + member * bytes, bytes, gpu->stream);
    GPU_CALL(gpu, drain_stream, gpu->stream);
    return gpu_result(gpu, err);
}

int gpu_run_write(void *handle, size_t member, const float *state, struct tanhd_error *err)
{
    struct gpu_run *run = handle;
    struct gpu *gpu = &run->gpu;
    const size_t bytes = state_size(&run->task->graph) * sizeof *state;
    gpu_enter(gpu);
    GPU_CALL(gpu, upload, run->arrays.states + member * bytes, state, bytes, gpu->stream);
    GPU_CALL(gpu, drain_stream, gpu->stream);
    return gpu_result(gpu, err);
}

void gpu_run_drop_cache(void *handle)
{
    const struct gpu_run *run = handle;
    unlink(run->cache_path);
}

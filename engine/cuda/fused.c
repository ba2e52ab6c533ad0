/* cuda-fused: each slice of a run is one launch of kernels/fused.cu. */
#include "cuda/backend.h"
#include "cuda/gpu_run.h"
#include "cuda/planner.h"
#include "support/support.h"

struct fused_run {
    struct gpu_run common;
    struct fused_launch launch;
    struct fused_arguments arguments;
    CUfunction kernel;
};

static size_t arrival_count(const struct fused_run *run)
{
    return run->common.task->member_count * WARP_THREADS;
}

static void prepare(void *handle, const struct tanhd_options *options)
{
    struct fused_run *run = handle;
    struct gpu *gpu = &run->common.gpu;
    const struct task *task = run->common.task;
    const struct fused_launch *launch = &run->launch;
    if (plan_fused(task, &gpu->limits, gpu->tf32, &run->launch, &gpu->failure) < 0)
        return;
    char source[FUSED_SOURCE_SIZE];
    write_fused_source(&launch->plan, source);
    gpu_run_compile(&run->common, source, options->kernel_cache);
    GPU_CALL(gpu, find_kernel, &run->kernel, run->common.module, "train");
    GPU_CALL(gpu, set_kernel_attribute, run->kernel,
             CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, (int)launch->shared_bytes);
    gpu_run_allocate(&run->common);
    run->arguments = (struct fused_arguments){
        .task = run->common.arrays,
        .batch = (unsigned)task->batch,
        .tiles = launch->tiles,
    };
    if (launch->plan.shares_members) {
        run->arguments.partials =
            gpu_allocate(gpu, task->member_count * 2 * launch->blocks *
                                  (size_t)launch->plan.patches * PATCH_FLOATS);
        run->arguments.arrivals = gpu_allocate(gpu, arrival_count(run));
    }
    add_detail(run->common.details, "%u KiB of shared memory",
               (launch->shared_bytes + 1023) / 1024);
}

static void *open_run(const struct task *task, const struct tanhd_options *options, char *details,
                      struct tanhd_error *err)
{
    static const struct gpu_run_kind kind = {sizeof(struct fused_run), prepare, gpu_run_close};
    return gpu_run_open(&kind, task, options, details, err);
}

static int advance(void *handle, uint32_t first, uint32_t steps, struct tanhd_error *err)
{
    struct fused_run *run = handle;
    struct gpu *gpu = &run->common.gpu;
    const struct fused_launch *launch = &run->launch;
    const unsigned members = (unsigned)run->common.task->member_count;
    run->arguments.first_step = first;
    run->arguments.steps = steps;
    void *arguments[] = {&run->arguments};
    gpu_enter(gpu);
    if (launch->plan.shares_members) {
        GPU_CALL(gpu, fill, run->arguments.arrivals, 0, arrival_count(run), gpu->stream);
        GPU_CALL(gpu, launch_together, run->kernel, launch->blocks, members, 1, launch->threads, 1,
                 1, launch->shared_bytes, gpu->stream, arguments);
    } else {
        GPU_CALL(gpu, launch, run->kernel, 1, members, 1, launch->threads, 1, 1,
                 launch->shared_bytes, gpu->stream, arguments, NULL);
    }
    return gpu_result(gpu, err);
}

const struct backend cuda_fused_backend = {
    .open = open_run,
    .close = gpu_run_close,
    .load = gpu_run_load,
    .advance = advance,
    .wait = gpu_run_wait,
    .read = gpu_run_read,
    .write = gpu_run_write,
    .distrust = gpu_run_distrust,
};

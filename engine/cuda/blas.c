/* cuda-blas trains any network, with library calls for its large products and a launch for all that
 * lies between two of them. Each takes longer to issue than to run. So the executor's steps are
 * captured once as CUDA graphs, and replayed. blas_device.c has the operations. */
#include <stdlib.h>

#include "cuda/backend.h"
#include "cuda/blas_device.h"

/* Steps in the longer graph. The GPU idles for some microseconds between two graphs. */
enum {
    SEVERAL_STEPS = 8
};

struct blas_run {
    struct gpu_run common;
    struct blas_device device;
    CUgraphExec one_step, several_steps;
};

static void issue_steps(struct blas_run *run, int steps)
{
    const struct task *task = run->common.task;
    const struct executor executor = {&task->graph, &run->device.workspace, &blas_ops,
                                      &run->device};
    for (int i = 0; i < steps; i++)
        execute_step(&executor, task->batch);
    blas_device_join(&run->device);
}

static void record(struct blas_run *run, int steps, CUgraphExec *replay)
{
    struct gpu *gpu = &run->common.gpu;
    if (!GPU_CALL(gpu, begin_capture, gpu->stream, CU_STREAM_CAPTURE_MODE_THREAD_LOCAL))
        return;
    issue_steps(run, steps);
    CUgraph graph = NULL;
    gpu_check(gpu, gpu->driver.end_capture(gpu->stream, &graph), "end_capture");
    GPU_CALL(gpu, instantiate, replay, graph, NULL, NULL, 0);
    if (graph)
        gpu->driver.destroy_graph(graph);
}

static void prepare(void *handle, const struct tanhd_options *options)
{
    struct blas_run *run = handle;
    struct gpu_run *common = &run->common;
    char *source =
        blas_device_plan(&run->device, common->task, &common->gpu.limits, &common->gpu.failure);
    const bool compiled = source && gpu_run_compile(common, source, options->kernel_cache);
    free(source);
    if (!compiled || !gpu_run_allocate(common))
        return;
    blas_device_init(&run->device, common);
    struct tanhd_error ignored; /* It is in the GPU too. */
    if (gpu_run_load(common, common->task, &ignored) < 0)
        return;
    /* A real step first: libraries load and algorithms fail where a capture could not stand it. */
    issue_steps(run, 1);
    gpu_wait(&common->gpu);
    record(run, 1, &run->one_step);
    record(run, SEVERAL_STEPS, &run->several_steps);
}

static void close_run(void *handle)
{
    struct blas_run *run = handle;
    gpu_enter(&run->common.gpu);
    if (run->one_step)
        run->common.gpu.driver.destroy_replay(run->one_step);
    if (run->several_steps)
        run->common.gpu.driver.destroy_replay(run->several_steps);
    blas_device_release(&run->device);
    gpu_run_close(run);
}

static void *open_run(const struct task *task, const struct tanhd_options *options, char *details,
                      struct tanhd_error *err)
{
    static const struct gpu_run_kind kind = {sizeof(struct blas_run), prepare, close_run};
    return gpu_run_open(&kind, task, options, details, err);
}

static int advance(void *handle, uint32_t first, uint32_t steps, struct tanhd_error *err)
{
    struct blas_run *run = handle;
    struct gpu *gpu = &run->common.gpu;
    gpu_enter(gpu);
    blas_device_seek(&run->device, first);
    for (; steps >= SEVERAL_STEPS; steps -= SEVERAL_STEPS)
        GPU_CALL(gpu, replay, run->several_steps, gpu->stream);
    for (; steps > 0; steps--)
        GPU_CALL(gpu, replay, run->one_step, gpu->stream);
    return gpu_result(gpu, err);
}

const struct backend cuda_blas_backend = {
    .open = open_run,
    .close = close_run,
    .advance = advance,
    GPU_RUN_FUNCTIONS,
};

/* cuda-blas for equations. A solver's steps are thousands of tiny operations in a row, so instead
 * of a launch for each, a step of training is the two launches of kernels/shooting.cu. */
#include "cuda/shooting.h"

#include <stdio.h>

#include "cuda/backend.h"
#include "cuda/gpu_run.h"
#include "support/support.h"

enum {
    MAX_WARPS = 64, /* For a member. In a larger batch, each takes several segments in turn. */
    UPDATE_THREADS = 128
};

struct shooting_run {
    struct gpu_run common;
    struct shooting_arguments arguments;
    CUfunction integrate, update;
};

void write_shooting_source(const struct system *system, char source[SHOOTING_SOURCE_SIZE])
{
    source += sprintf(source, "#include \"dynamics/system.h\"\n"
                              "__device__ constexpr struct system SYSTEM = {");
    source = write_ints(source, system, &system->instructions[system->instruction_count]);
    sprintf(source, "};\n#include \"kernels/shooting.cu\"\n");
}

static void prepare(void *handle, const struct tanhd_options *options)
{
    struct shooting_run *run = handle;
    struct gpu *gpu = &run->common.gpu;
    const struct task *task = run->common.task;
    const struct tanhd_graph *graph = &task->graph;
    const struct system *system = &graph->dynamics.system;
    char source[SHOOTING_SOURCE_SIZE];
    write_shooting_source(system, source);
    gpu_run_compile(&run->common, source, options->kernel_cache);
    GPU_CALL(gpu, find_kernel, &run->integrate, run->common.module, "integrate_segments");
    GPU_CALL(gpu, find_kernel, &run->update, run->common.module, "update_equations");
    gpu_run_allocate(&run->common);
    const size_t warps = smaller(task->batch, MAX_WARPS);
    const size_t warp_floats =
        (size_t)shared_size(system) + (size_t)tape_size(system, (int)graph->dynamics.length);
    run->arguments = (struct shooting_arguments){
        .task = run->common.arrays,
        .memory =
            gpu_allocate(gpu, task->member_count * (graph->padded_size + warps * warp_floats)),
        .warp_floats = warp_floats,
        .warps = (unsigned)warps,
        .batch = (unsigned)task->batch,
        .length = (unsigned)graph->dynamics.length,
        .feature_stride = (unsigned)stride_of(graph->inputs),
        .label_stride = (unsigned)stride_of(tanhd_graph_outputs(graph)),
        .packed_size = (unsigned)graph->packed_size,
        .padded_size = (unsigned)graph->padded_size,
        .numbers = graph->dynamics.numbers,
    };
}

static void *open_run(const struct task *task, const struct tanhd_options *options, char *details,
                      struct tanhd_error *err)
{
    struct tanhd_options exact = *options;
    exact.fp32 = true; /* There are no matrix products for TF32 to speed up. */
    return gpu_run_open(&(struct gpu_run_kind){sizeof(struct shooting_run), prepare, gpu_run_close},
                        task, &exact, details, err);
}

static int advance(void *handle, uint32_t first, uint32_t steps, struct tanhd_error *err)
{
    struct shooting_run *run = handle;
    struct gpu *gpu = &run->common.gpu;
    struct shooting_arguments *a = &run->arguments;
    const unsigned members = (unsigned)run->common.task->member_count;
    const unsigned blocks = (a->packed_size + UPDATE_THREADS - 1) / UPDATE_THREADS;
    void *arguments[] = {a};
    gpu_enter(gpu);
    for (uint32_t taken = 0; taken < steps && gpu_ok(gpu); taken++) {
        a->step = first + taken;
        GPU_CALL(gpu, launch, run->integrate, a->warps, members, 1, WARP, 1, 1, 0, gpu->stream,
                 arguments, NULL);
        GPU_CALL(gpu, launch, run->update, blocks, members, 1, UPDATE_THREADS, 1, 1, 0, gpu->stream,
                 arguments, NULL);
    }
    return gpu_result(gpu, err);
}

const struct backend cuda_shooting_backend = {
    .open = open_run,
    .close = gpu_run_close,
    .advance = advance,
    GPU_RUN_FUNCTIONS,
};

/* cuda-blas for equations. A solver's steps are thousands of tiny operations in a row, so instead
 * of a launch for each, a slice of a run is one launch of kernels/shooting.cu. */
#include "cuda/shooting.h"

#include <stdio.h>

#include "cuda/backend.h"
#include "cuda/gpu_run.h"
#include "support/support.h"

/* With up to this many, a thread keeps the parameters and their gradient to itself. */
enum {
    FEW_PARAMETERS = 160
};

struct shooting_run {
    struct gpu_run common;
    struct shooting_arguments arguments;
    CUfunction kernel;
};

void write_shooting_source(const struct system *system, char source[SHOOTING_SOURCE_SIZE])
{
    source += sprintf(source,
                      "#include \"graph/system.h\"\n#define SMALL_NETWORK %d\n"
                      "__device__ constexpr struct system SYSTEM = {",
                      shared_size(system) <= FEW_PARAMETERS);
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
    GPU_CALL(gpu, find_kernel, &run->kernel, run->common.module, "train_equations");
    gpu_run_allocate(&run->common);
    const size_t a_thread = (size_t)stretch_gradient_size(system) +
                            (size_t)tape_size(system, (int)graph->dynamics.length);
    const size_t member_floats = graph->padded_size + SHOOTING_THREADS * a_thread;
    run->arguments = (struct shooting_arguments){
        .task = run->common.arrays,
        .memory = gpu_allocate(gpu, task->member_count * member_floats),
        .member_floats = member_floats,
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
    run->arguments.first_step = first;
    run->arguments.steps = steps;
    void *arguments[] = {&run->arguments};
    gpu_enter(gpu);
    GPU_CALL(gpu, launch, run->kernel, (unsigned)run->common.task->member_count, 1, 1,
             SHOOTING_THREADS, 1, 1, 0, gpu->stream, arguments, NULL);
    return gpu_result(gpu, err);
}

const struct backend cuda_shooting_backend = {
    .open = open_run,
    .close = gpu_run_close,
    .load = gpu_run_load,
    .advance = advance,
    .wait = gpu_run_wait,
    .read = gpu_run_read,
    .write = gpu_run_write,
    .distrust = gpu_run_distrust,
};

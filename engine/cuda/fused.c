/* cuda-fused: each slice of a run is one launch of kernels/fused.cu, which explains the kernel.
 *
 * The kernel is compiled for one network, so that its loops unroll and its arrays are registers.
 * The plan says how. It cuts the weights into patches, takes as many row warps as shared memory has
 * room for, and gives the rest of the block to update warps. A block has 16 warps, or 12 if the row
 * warps need more registers than 16 would leave them. */
#include "cuda/fused.h"

#include <assert.h>
#include <stdio.h>

#include "cuda/backend.h"
#include "cuda/compiler.h"
#include "cuda/gpu_run.h"
#include "support/support.h"

enum {
    FRAGMENT_FLOATS = 4,
    MAX_ROW_WARPS = 8,

    /* Past this, so much spills from the registers that cuda-blas is quicker. */
    MAX_PATCHES = 96,

    /* Blocks that share a member meet once a step, which costs about as much as two tiles. */
    MIN_TILES_TO_SHARE = 6,
    MIN_TILES_A_BLOCK = 2,
    MAX_BLOCKS_A_MEMBER = 32,
};

static int patches_across(int width)
{
    return (int)divide_up((size_t)width, PATCH_SIDE);
}

/* Whole patches and two fragments more, which spreads the rows over the memory banks. */
static int fragments_across(int width)
{
    return patches_across(width) * PATCH_SIDE / 2 + 2;
}

static void describe_layers(const struct task *task, struct fused_plan *plan)
{
    const struct tanhd_graph *graph = &task->graph;
    plan->classifies = task->loss == TANHD_CROSS_ENTROPY;
    plan->padded_size = (int)graph->padded_size;
    plan->feature_stride = (int)stride_of(graph->inputs);
    plan->label_stride = (int)stride_of(tanhd_graph_outputs(graph));
    plan->layer_count = (int)graph->node_count;
    for (size_t i = 0; i < graph->node_count; i++) {
        const struct node *node = &graph->nodes[i];
        const int inputs = (int)node->inputs, outputs = (int)node->outputs;
        plan->layers[i] = (struct fused_layer){
            .inputs = inputs,
            .outputs = outputs,
            .activation = (int)node->activation,
            .state_weights = (int)node->weights,
            .state_stride = (int)stride_of(node->inputs),
            .state_biases = (int)node->biases,
            .weight_stride = patches_across(inputs) * PATCH_SIDE + 8,
            .input_stride = fragments_across(inputs),
            .delta_stride = fragments_across(outputs),
            .first_patch = plan->patches,
            .patch_columns = patches_across(inputs),
        };
        plan->patches += patches_across(inputs) * patches_across(outputs);
    }
}

static int reserve(struct fused_plan *plan, int fragments)
{
    plan->shared_size += fragments;
    return plan->shared_size - fragments;
}

/* Returns the bytes that it takes. */
static int lay_out_shared(struct fused_plan *plan, int row_warps)
{
    const int pairs = row_warps * WARP_ROWS / 2;
    plan->row_warps = row_warps;
    plan->shared_size = 0;
    for (int i = 0; i < plan->layer_count; i++) {
        struct fused_layer *layer = &plan->layers[i];
        const int rows = patches_across(layer->outputs) * PATCH_SIDE;
        layer->input = reserve(plan, pairs * layer->input_stride);
        layer->delta = reserve(plan, pairs * layer->delta_stride);
        layer->weights =
            FRAGMENT_FLOATS * reserve(plan, rows * layer->weight_stride / FRAGMENT_FLOATS);
        layer->biases = FRAGMENT_FLOATS * reserve(plan, rows / FRAGMENT_FLOATS);
    }
    return plan->shared_size * FRAGMENT_FLOATS * (int)sizeof(float);
}

/* The most row warps that fit, and then as few as get through the batch in as many tiles. */
static int choose_row_warps(struct fused_plan *plan, size_t batch, const struct gpu_limits *limits,
                            struct tanhd_error *err)
{
    const size_t strips = divide_up(batch, WARP_ROWS);
    int warps = (int)smaller(strips, plan->patches <= 16 ? MAX_ROW_WARPS : MAX_ROW_WARPS / 2);
    while (warps > 0 && lay_out_shared(plan, warps) > limits->shared_memory)
        warps--;
    if (warps == 0)
        return fail_with(err, TANHD_DECLINED,
                         "the network needs %d KiB of shared memory, and a block has %d",
                         (lay_out_shared(plan, 1) + 1023) / 1024, limits->shared_memory / 1024);
    lay_out_shared(plan, (int)divide_up(strips, divide_up(strips, (size_t)warps)));
    return 0;
}

/* Roughly what a row warp's thread holds: every slope, one layer's input and output, and
 * addresses. */
static int row_registers(const struct fused_plan *plan)
{
    int slopes = 0, widest = 0;
    for (int i = 0; i < plan->layer_count; i++) {
        const int floats = (int)round_up((size_t)plan->layers[i].outputs, PADDING) / 2;
        slopes += plan->layers[i].activation == ACTIVATION_NONE ? 0 : floats;
        widest = floats > widest ? floats : widest;
    }
    return slopes + 2 * widest + 32;
}

/* As many warps as leave the row warps their registers. */
static void choose_update_warps(struct fused_plan *plan, const struct gpu_limits *limits)
{
    const int warps = 16 * WARP_THREADS * row_registers(plan) <= limits->registers ? 16 : 12;
    const size_t patches = (size_t)plan->patches;
    plan->patches_per_warp = (int)divide_up(patches, (size_t)(warps - plan->row_warps));
    assert(plan->patches_per_warp > 0);
    plan->update_warps = (int)divide_up(patches, (size_t)plan->patches_per_warp);
}

/* A large batch is split between the multiprocessors that no other member needs. */
static void choose_blocks(const struct task *task, const struct gpu_limits *limits,
                          struct fused_launch *launch)
{
    const size_t tiles =
        larger(divide_up(task->batch, (size_t)launch->plan.row_warps * WARP_ROWS), 1);
    size_t blocks = 1;
    if (limits->cooperative && tiles >= MIN_TILES_TO_SHARE)
        blocks = larger(smaller((size_t)limits->multiprocessors / task->member_count,
                                smaller(tiles / MIN_TILES_A_BLOCK, MAX_BLOCKS_A_MEMBER)),
                        1);
    launch->tiles = (unsigned)larger(divide_up(tiles, blocks), 1);
    launch->blocks = (unsigned)divide_up(tiles, launch->tiles);
    launch->plan.shares_members = launch->blocks > 1;
}

static int check_size(const struct fused_plan *plan, const struct gpu_limits *limits,
                      struct tanhd_error *err)
{
    if (limits->architecture < 70)
        return fail_with(err, TANHD_DECLINED, "the fused kernel needs sm_70 or later, not sm_%d",
                         limits->architecture);
    for (int i = 0; i < plan->layer_count; i++)
        if (plan->layers[i].outputs > FUSED_MAX_WIDTH)
            return fail_with(err, TANHD_DECLINED,
                             "layer %d is %d wide, and the fused kernel takes %d", i + 1,
                             plan->layers[i].outputs, FUSED_MAX_WIDTH);
    if (plan->patches > MAX_PATCHES)
        return fail_with(err, TANHD_DECLINED,
                         "the network has %d weights with padding, and the fused kernel holds %d",
                         plan->patches * PATCH_SIDE * PATCH_SIDE,
                         MAX_PATCHES * PATCH_SIDE * PATCH_SIDE);
    return 0;
}

int plan_fused(const struct task *task, const struct gpu_limits *limits, bool tf32,
               struct fused_launch *launch, struct tanhd_error *err)
{
    *launch = (struct fused_launch){.plan.tf32 = tf32};
    struct fused_plan *plan = &launch->plan;
    if (tanhd_graph_is_dynamic(&task->graph))
        return fail_with(err, TANHD_DECLINED, "the fused kernel does not solve equations");
    const struct node *special = graph_first_special(&task->graph);
    if (special)
        return fail_with(err, TANHD_DECLINED,
                         "layer %zu is not dense, and the fused kernel takes only dense layers",
                         special->layer + 1);
    describe_layers(task, plan);
    if (check_size(plan, limits, err) < 0 || choose_row_warps(plan, task->batch, limits, err) < 0)
        return -1;
    choose_update_warps(plan, limits);
    choose_blocks(task, limits, launch);
    launch->threads = (unsigned)(plan->row_warps + plan->update_warps) * WARP_THREADS;
    launch->shared_bytes = (unsigned)plan->shared_size * FRAGMENT_FLOATS * (unsigned)sizeof(float);
    return 0;
}

void write_fused_source(const struct fused_plan *plan, char source[FUSED_SOURCE_SIZE])
{
    _Static_assert(FUSED_MAX_LAYERS == TANHD_MAX_LAYERS, "a plan holds any graph");
    _Static_assert(sizeof *plan / sizeof(int) * sizeof "-2147483648, " < FUSED_SOURCE_SIZE - 256,
                   "the source holds any plan");
    source += sprintf(source,
                      "#include \"kernels/fused_plan.h\"\n#define FUSED_TF32 %d\n"
                      "__device__ constexpr fused_plan PLAN = {",
                      plan->tf32);
    source = write_ints(source, plan, &plan->layers[plan->layer_count]);
    sprintf(source, "};\n#include \"kernels/fused.cu\"\n");
}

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
    .advance = advance,
    GPU_RUN_FUNCTIONS,
};

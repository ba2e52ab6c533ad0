/* cuda-fused: each slice of a run is one launch of kernels/fused.cu, which explains the kernel.
 *
 * The kernel is compiled for one network, so that its loops unroll and its arrays are registers.
 * The plan says how. It takes as many row warps as shared memory has room for, and cuts each
 * layer's weights into panels, one for each warp of the layer's team. */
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
    MAX_PATCHES = 192,

    /* Patches for each update warp, if there are warps enough. The row warps wait for the first
     * layer's update, so that is spread more thinly. A larger panel reads less shared memory for
     * each patch. */
    FRONT_PANEL = 2,
    BACK_PANEL = 4,
    LARGE_PANEL = 6, /* The most that leaves a thread of 12 warps registers to spare. */

    /* For each thread. With fewer, the compiler no longer starts loads ahead of their use. */
    USUAL_REGISTERS = 128,

    /* Blocks that share a member meet once a step, which costs about as much as two tiles. */
    MIN_TILES_TO_SHARE = 6,
    MIN_TILES_A_BLOCK = 2,
    MAX_BLOCKS_A_MEMBER = 32,
};

static int parts(int count, int each)
{
    assert(each > 0);
    return (int)divide_up((size_t)count, (size_t)each);
}

static int patches_down(const struct fused_layer *layer)
{
    return parts(layer->outputs, PATCH_OUTPUTS);
}

static int patches_across(const struct fused_layer *layer)
{
    return parts(layer->inputs, PATCH_INPUTS);
}

static int count_patches(const struct fused_plan *plan)
{
    int patches = 0;
    for (int i = 0; i < plan->layer_count; i++)
        patches += patches_down(&plan->layers[i]) * patches_across(&plan->layers[i]);
    return patches;
}

/* Each stride in shared memory has a little added, which spreads the rows over the memory banks. */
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
        plan->layers[i] = (struct fused_layer){
            .inputs = (int)node->inputs,
            .outputs = (int)node->outputs,
            .activation = (int)node->activation,
            .state_weights = (int)node->weights,
            .state_stride = (int)stride_of(node->inputs),
            .state_biases = (int)node->biases,
            .weight_stride = (int)round_up(node->inputs, 16) + 8,
            .input_stride = (int)round_up(node->inputs, PATCH_INPUTS) / 2 + 2,
            .delta_stride = (int)round_up(node->outputs, PATCH_OUTPUTS) / 2 + 2,
        };
    }
}

static int reserve(struct fused_plan *plan, int fragments)
{
    plan->shared_size += fragments;
    return plan->shared_size - fragments;
}

static int shared_bytes(const struct fused_plan *plan)
{
    return plan->shared_size * FRAGMENT_FLOATS * (int)sizeof(float);
}

/* Returns the bytes that it takes. */
static int lay_out_shared(struct fused_plan *plan, int row_warps)
{
    const int pairs = row_warps * WARP_ROWS / 2;
    plan->row_warps = row_warps;
    plan->shared_size = 0;
    for (int i = 0; i < plan->layer_count; i++) {
        struct fused_layer *layer = &plan->layers[i];
        const int rows = patches_down(layer) * PATCH_OUTPUTS;
        layer->input = reserve(plan, pairs * layer->input_stride);
        layer->delta = reserve(plan, pairs * layer->delta_stride);
        layer->weights =
            FRAGMENT_FLOATS * reserve(plan, rows * layer->weight_stride / FRAGMENT_FLOATS);
        layer->biases = FRAGMENT_FLOATS * reserve(plan, rows / FRAGMENT_FLOATS);
    }
    plan->draws = reserve(plan, pairs);
    return shared_bytes(plan);
}

/* The most row warps that fit, and then as few as get through the batch in as many tiles. */
static int choose_row_warps(struct fused_plan *plan, size_t batch, const struct gpu_limits *limits,
                            struct tanhd_error *err)
{
    const size_t strips = divide_up(batch, WARP_ROWS);
    int warps = (int)smaller(strips, count_patches(plan) <= 32 ? MAX_ROW_WARPS : MAX_ROW_WARPS / 2);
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

static int count_panels(const struct fused_layer *layer)
{
    return parts(patches_down(layer), layer->panel_down) *
           parts(patches_across(layer), layer->panel_across);
}

static int panel_size(const struct fused_layer *layer)
{
    return layer->panel_down * layer->panel_across;
}

/* The shared memory that a layer's panels read. A band's deltas are twice a patch's inputs. */
static int panel_reads(const struct fused_layer *layer)
{
    return count_panels(layer) * (2 * layer->panel_down + layer->panel_across);
}

/* Cuts a layer into as few panels of at most `most` patches as will do, and then into those that
 * read the least. */
static void cut_into_panels(struct fused_layer *layer, int most)
{
    struct fused_layer tried = *layer;
    for (int down = 1; down <= most && down <= patches_down(layer); down++) {
        tried.panel_down = down;
        tried.panel_across =
            parts(patches_across(layer), parts(patches_across(layer), most / down));
        const int saved = down == 1 ? 1 : count_panels(layer) - count_panels(&tried);
        if (saved > 0 || (saved == 0 && panel_reads(&tried) < panel_reads(layer)))
            *layer = tried;
    }
}

/* Gives each update warp at most so many patches. The first layer has a team to itself. Each other
 * layer joins the team before it if that has room. Returns whether there are few enough warps. */
static bool form_teams(struct fused_plan *plan, int front_most, int back_most, int most_warps)
{
    int teams = 0, room = 0;
    plan->warps = plan->row_warps;
    plan->partial_size = 0;
    for (struct fused_layer *layer = plan->layers; layer < plan->layers + plan->layer_count;
         layer++) {
        if (room > 0)
            cut_into_panels(layer, room);
        if (room > 0 && count_panels(layer) <= layer[-1].warps) {
            layer->warps = layer[-1].warps;
            room -= panel_size(layer);
        } else {
            cut_into_panels(layer, teams == 0 ? front_most : back_most);
            layer->warps = count_panels(layer);
            room = teams == 0 ? 0 : back_most - panel_size(layer);
            plan->warps += layer->warps;
            teams++;
        }
        layer->team = teams - 1;
        layer->first_warp = plan->warps - layer->warps;
        layer->first_partial = plan->partial_size;
        plan->partial_size += count_panels(layer) * WARP_THREADS *
                              (FRAGMENT_FLOATS * panel_size(layer) + layer->panel_down);
    }
    return plan->warps <= most_warps && teams <= FUSED_MAX_TEAMS;
}

/* Lets the panels grow up to `largest` patches, until so many warps are enough. */
static bool fit_teams(struct fused_plan *plan, int largest, int most_warps)
{
    for (int most = FRONT_PANEL; most <= largest; most++)
        if (form_teams(plan, most, most > BACK_PANEL ? most : BACK_PANEL, most_warps))
            return true;
    return false;
}

/* A block spends most of its time waiting for itself, so others on its multiprocessor cost it
 * little. Each must then do with half the warps, which is worth a slower first layer if the members
 * crowd the GPU. A block that is alone has 12 warps, which leaves each thread more registers, or 16
 * if that saves the panels from growing large. */
static void choose_update_warps(struct fused_plan *plan, size_t members,
                                const struct gpu_limits *limits)
{
    const int warps = limits->registers / (USUAL_REGISTERS * WARP_THREADS);
    const bool is_lean = row_registers(plan) <= USUAL_REGISTERS;
    const bool is_crowded = 2 * members > (size_t)limits->multiprocessors;
    assert(shared_bytes(plan) > 0);
    const int room = is_lean ? limits->shared_memory / shared_bytes(plan) : 1;
    /* Blocks that must share do better still as two of 6 warps, with registers to spare. */
    if (room > 1 && members > (size_t)limits->multiprocessors &&
        form_teams(plan, FRONT_PANEL, LARGE_PANEL, 6) && plan->warps == 6) {
        plan->resident_blocks = 2;
        return;
    }
    if (room > 1 && fit_teams(plan, is_crowded ? BACK_PANEL : FRONT_PANEL, warps / 2)) {
        plan->resident_blocks = room < warps / plan->warps ? room : warps / plan->warps;
        return;
    }
    plan->resident_blocks = 1;
    if (!fit_teams(plan, LARGE_PANEL, 12))
        fit_teams(plan, MAX_PATCHES, is_lean ? 16 : 12); /* At worst, two warps take them all. */
}

/* A large batch is split between the multiprocessors that no other member needs. */
static void choose_blocks(const struct task *task, const struct gpu_limits *limits,
                          struct fused_launch *launch)
{
    assert(launch->plan.row_warps > 0);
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
    launch->plan.has_tiles = launch->tiles > 1;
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
    if (count_patches(plan) > MAX_PATCHES)
        return fail_with(err, TANHD_DECLINED,
                         "the network has %d weights with padding, and the fused kernel holds %d",
                         count_patches(plan) * PATCH_OUTPUTS * PATCH_INPUTS,
                         MAX_PATCHES * PATCH_OUTPUTS * PATCH_INPUTS);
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
    choose_update_warps(plan, task->member_count, limits);
    choose_blocks(task, limits, launch);
    launch->threads = (unsigned)plan->warps * WARP_THREADS;
    launch->shared_bytes = (unsigned)shared_bytes(plan);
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
        run->arguments.partials = gpu_allocate(gpu, task->member_count * 2 * launch->blocks *
                                                        (size_t)launch->plan.partial_size);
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

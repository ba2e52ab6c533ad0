#include "cuda/blas_device.h"

#include <assert.h>
#include <stdio.h>

#include "support/support.h"

enum {
    /* Of all members' values and deltas together. A larger batch goes in several passes. The
     * gradient's slices may take as much again. */
    MAX_WORKSPACE_FLOATS = 16 << 20,
    MIN_PASS_ROWS = 16,

    /* The libraries take twice as long over a layer with no more outputs than this; and with one,
     * CUDA 11's bias epilogue silently skips some of the results. */
    MAX_THIN_OUTPUTS = 8,

    /* Enough slices to keep every multiprocessor busy, and few enough to add up quickly. */
    SLICES_A_MULTIPROCESSOR = 4,
    MAX_SLICES = 128,
};

_Static_assert(BLAS_MAX_OPERATIONS >= 5 * MAX_NODES + 2, "a plan holds any graph");
_Static_assert(BLAS_MAX_RANGES > TANHD_MAX_LAYERS, "one launch updates any graph");

static bool uses_library(const struct node *node)
{
    return node->kind == NODE_DENSE && node->outputs > MAX_THIN_OUTPUTS;
}

/* Whether the update can start before the backward pass ends, and run beside the next gather. */
static bool updates_aside(const struct tanhd_graph *graph)
{
    return !graph_first_special(graph) && uses_library(graph->nodes);
}

static size_t weight_count(const struct node *node)
{
    const bool has_weights = node->kind == NODE_DENSE || node->kind == NODE_CONV;
    return has_weights ? node->units * stride_of(node->fan) : 0;
}

static size_t rows_in_pass(const struct task *task)
{
    if (graph_has_batchnorm(&task->graph))
        return task->batch;
    const size_t a_row = workspace_for(&task->graph, MIN_PASS_ROWS).size / MIN_PASS_ROWS;
    const size_t most = larger(MAX_WORKSPACE_FLOATS / task->member_count / a_row, MIN_PASS_ROWS);
    return divide_up(task->batch, divide_up(task->batch, most));
}

static size_t count_slices(const struct blas_device *device, const struct gpu_limits *limits,
                           size_t slice_floats)
{
    const size_t members = device->task->member_count, rows = device->workspace.rows;
    const size_t blocks = SLICES_A_MULTIPROCESSOR * (size_t)limits->multiprocessors;
    const size_t room = MAX_WORKSPACE_FLOATS / members / larger(slice_floats, 1);
    const size_t most = larger(smaller(smaller(blocks / members, room), MAX_SLICES), 1);
    return divide_up(rows, divide_up(rows, most));
}

/* Places the weights' gradients that a library writes, or else the others. Returns their end. */
static size_t place_gradients(struct blas_device *device, size_t at, bool by_library)
{
    const struct tanhd_graph *graph = &device->task->graph;
    for (size_t i = 0; i < graph->node_count; i++) {
        if (uses_library(&graph->nodes[i]) == by_library) {
            device->weight_gradients[i] = at;
            at += weight_count(&graph->nodes[i]);
        }
    }
    return at;
}

/* A member's memory is the workspace, the gradients that a library writes whole, and then the
 * slices. Each slice has the other weights' gradients, and then those of the biases and the rest.
 */
static int lay_out(struct blas_device *device, const struct gpu_limits *limits,
                   struct tanhd_error *err)
{
    const struct task *task = device->task;
    const struct tanhd_graph *graph = &task->graph;
    device->workspace = workspace_for(graph, rows_in_pass(task));
    const size_t first_slice = place_gradients(device, device->workspace.size, true);
    device->bias_gradients = place_gradients(device, first_slice, false);
    const size_t slice_floats =
        device->bias_gradients - first_slice + graph->padded_size - graph->first_bias;
    const size_t slices = count_slices(device, limits, slice_floats);
    const size_t end = first_slice + slices * slice_floats;
    if (end > INT32_MAX) /* The kernels' offsets have 32 bits. */
        return fail_with(err, TANHD_DECLINED,
                         "batchnorm takes a batch at once, and %zu rows are too many; lower batch",
                         task->batch);
    const size_t rows = device->workspace.rows;
    device->plan = (struct blas_plan){
        .member_floats = (unsigned)end,
        .labels = (unsigned)device->workspace.labels,
        .row_scales = (unsigned)device->workspace.row_scales,
        .label_width = (unsigned)tanhd_graph_outputs(graph),
        .label_stride = (unsigned)stride_of(tanhd_graph_outputs(graph)),
        .classifies = task->loss == TANHD_CROSS_ENTROPY,
        .padded_size = (unsigned)graph->padded_size,
        .first_bias = (unsigned)graph->first_bias,
        .first_statistic = (unsigned)graph->first_statistic,
        .slices = (unsigned)slices,
        .slice_floats = (unsigned)slice_floats,
        .slice_rows = (unsigned)divide_up(rows, slices),
        .slices_are_full = rows % slices == 0 && task->batch % rows == 0,
        .batch = (unsigned)task->batch,
    };
    return 0;
}

/* The executor takes one pass without a GPU, in which add_operation() fills the plan in. */
char *blas_device_plan(struct blas_device *device, const struct task *task,
                       const struct gpu_limits *limits, struct tanhd_error *err)
{
    device->task = task;
    if (lay_out(device, limits, err) < 0)
        return NULL;
    execute_step(&(struct executor){&task->graph, &device->workspace, &blas_ops, device},
                 device->workspace.rows);
    device->side_is_busy = false;

    const struct blas_plan *plan = &device->plan;
    char *source = calloc_or_fail(sizeof *plan / sizeof(int), sizeof "2147483647, " + 1, err);
    if (!source)
        return NULL;
    char *end = stpcpy(source, "#include \"kernels/blas_plan.h\"\n"
                               "__device__ constexpr blas_plan PLAN = {");
    end = write_ints(end, plan, &plan->operations[plan->operation_count]);
    sprintf(end, "};\n#include \"kernels/blas.cu\"\n");
    return source;
}

/* As NVIDIA advises. */
static size_t workspace_bytes(const struct gpu *gpu)
{
    return gpu->limits.architecture >= 90 ? 32 << 20 : 4 << 20;
}

static void open_libraries(struct blas_device *device)
{
    struct gpu *gpu = &device->run->gpu;
    device->main.workspace = gpu_allocate(gpu, workspace_bytes(gpu) / sizeof(float));
    device->side.workspace = gpu_allocate(gpu, workspace_bytes(gpu) / sizeof(float));
    GPU_CALL(gpu, create_stream, &device->side.handle, CU_STREAM_NON_BLOCKING);
    GPU_CALL(gpu, create_event, &device->ordering, CU_EVENT_DISABLE_TIMING);
    if (gpu_ok(gpu))
        device->gemm = gemm_open(gpu, device->run->details);
}

void blas_device_init(struct blas_device *device, struct gpu_run *run)
{
    struct gpu *gpu = &run->gpu;
    const struct task *task = run->task;
    device->run = run;
    device->arguments.task = run->arrays;
    device->arguments.memory = gpu_allocate(gpu, task->member_count * device->plan.member_floats);
    device->arguments.steps = gpu_allocate(gpu, task->member_count * device->plan.slices);
    device->main.handle = gpu->stream;
    GPU_CALL(gpu, find_kernel, &device->operate_on_rows, run->module, "operate_on_rows");
    GPU_CALL(gpu, find_kernel, &device->batchnorm, run->module, "batchnorm");
    GPU_CALL(gpu, find_kernel, &device->batchnorm_gradient, run->module, "batchnorm_gradient");
    GPU_CALL(gpu, find_kernel, &device->update, run->module, "update");
    for (size_t i = 0; i < task->graph.node_count; i++) {
        if (uses_library(&task->graph.nodes[i])) {
            open_libraries(device);
            break;
        }
    }
}

void blas_device_release(struct blas_device *device)
{
    gemm_close(device->gemm);
    if (device->ordering)
        device->run->gpu.driver.destroy_event(device->ordering);
    if (device->side.handle)
        device->run->gpu.driver.destroy_stream(device->side.handle);
}

void blas_device_seek(struct blas_device *device, uint32_t step)
{
    GPU_CALL(&device->run->gpu, fill, device->arguments.steps, step,
             device->task->member_count * device->plan.slices, device->main.handle);
}

/* Streams. */

static void launch(struct blas_device *device, const struct blas_stream *stream, CUfunction kernel,
                   void *arguments, size_t blocks, size_t grid_rows, unsigned threads)
{
    if (!device->run)
        return;
    GPU_CALL(&device->run->gpu, launch, kernel, (unsigned)blocks, (unsigned)grid_rows,
             (unsigned)device->task->member_count, threads, 1, 1, 0, stream->handle, &arguments,
             NULL);
}

static void launch_waiting(struct blas_device *device)
{
    if (device->arguments.operation < device->next_operation)
        launch(device, &device->main, device->operate_on_rows, &device->arguments,
               device->plan.slices, 1, BLAS_SLICE_THREADS);
    device->arguments.operation = device->next_operation;
}

/* Every pass must add the same operations, and launch them at the same places. */
static void add_operation(struct blas_device *device, enum blas_kind kind,
                          struct blas_operation operation)
{
    operation.kind = kind;
    operation.leader = device->arguments.operation;
    if (!device->run)
        device->plan.operations[device->plan.operation_count++] = operation;
    assert(device->plan.operations[device->next_operation].leader == operation.leader);
    device->next_operation++;
}

/* Makes one stream wait for all that is now in the other. */
static void add_dependency(struct blas_device *device, const struct blas_stream *from,
                           const struct blas_stream *to)
{
    if (!device->run)
        return;
    GPU_CALL(&device->run->gpu, record_event, device->ordering, from->handle);
    GPU_CALL(&device->run->gpu, await_event, to->handle, device->ordering, 0);
}

/* Returns the side stream, to start from where the main one now is. */
static const struct blas_stream *fork_side(struct blas_device *device)
{
    launch_waiting(device);
    add_dependency(device, &device->main, &device->side);
    device->side_is_busy = true;
    return &device->side;
}

void blas_device_join(struct blas_device *device)
{
    if (device->side_is_busy)
        add_dependency(device, &device->side, &device->main);
    device->side_is_busy = false;
}

/* Describing the work. */

static struct blas_operation about_value(const struct blas_device *device, size_t value)
{
    const size_t width = graph_width(&device->task->graph, value);
    return (struct blas_operation){
        .values = (unsigned)device->workspace.values[value],
        .deltas = (unsigned)device->workspace.deltas[value],
        .width = (unsigned)width,
        .stride = (unsigned)stride_of(width),
    };
}

static size_t weight_gradient_of(const struct blas_device *device, const struct node *node)
{
    return device->weight_gradients[node - device->task->graph.nodes];
}

/* Its gradient is that of the biases. */
static struct blas_operation about_node(const struct blas_device *device, const struct node *node)
{
    const struct tanhd_graph *graph = &device->task->graph;
    struct blas_operation operation = about_value(device, node->result);
    operation.source = (unsigned)device->workspace.values[node->source];
    if (graph_is_learned(graph, node->source))
        operation.source_deltas = (unsigned)device->workspace.deltas[node->source];
    operation.source_width = (unsigned)node->inputs;
    operation.source_stride = (unsigned)stride_of(node->inputs);
    operation.activation = node->activation;
    operation.units = (unsigned)node->units;
    operation.weights = (unsigned)node->weights;
    operation.weight_stride = (unsigned)stride_of(node->fan);
    operation.biases = (unsigned)node->biases;
    operation.means = (unsigned)node->means;
    operation.variances = (unsigned)node->variances;
    if (node->biases >= graph->first_bias)
        operation.gradient = (unsigned)(device->bias_gradients + node->biases - graph->first_bias);
    operation.convolution = node->convolution;
    return operation;
}

static struct blas_operation about_weights(const struct blas_device *device,
                                           const struct node *node)
{
    struct blas_operation operation = about_node(device, node);
    operation.gradient = (unsigned)weight_gradient_of(device, node);
    return operation;
}

/* BLAS is column-major, so it sees each of our matrices as its transpose. */
static struct gemm_matrix in_workspace(const struct blas_device *device, size_t offset,
                                       size_t width, bool transposed)
{
    return (struct gemm_matrix){device->arguments.memory + offset * sizeof(float), stride_of(width),
                                device->plan.member_floats, transposed};
}

static struct gemm_matrix weights_of(const struct blas_device *device, const struct node *node,
                                     bool transposed)
{
    return (struct gemm_matrix){device->arguments.task.states + node->weights * sizeof(float),
                                stride_of(node->inputs), state_size(&device->task->graph),
                                transposed};
}

static bool multiply_in(struct blas_device *device, const struct blas_stream *stream,
                        struct gemm_call call)
{
    launch_waiting(device);
    if (!device->run)
        return false;
    call.members = device->task->member_count;
    call.stream = stream->handle;
    call.workspace = stream->workspace;
    call.workspace_bytes = workspace_bytes(&device->run->gpu);
    return gemm_run(device->gemm, &call);
}

/* The executor's operations. All those of a launch belong to one pass, which gather() notes. */

static void gather(void *context, struct pass pass)
{
    struct blas_device *device = context;
    launch_waiting(device);
    /* Beside the last step's update, but after the gradients of the pass before. */
    if (pass.first > 0)
        blas_device_join(device);
    device->arguments.first = (unsigned)pass.first;
    device->arguments.rows = (unsigned)pass.rows;
    device->arguments.operation = device->next_operation = 0;
    add_operation(device, BLAS_GATHER, about_value(device, 0));
    if (updates_aside(&device->task->graph)) {
        launch_waiting(device);
        blas_device_join(device);
    }
}

static void dense(void *context, const struct node *node, struct pass pass)
{
    struct blas_device *device = context;
    struct blas_operation operation = about_node(device, node);
    if (!uses_library(node)) {
        add_operation(device, BLAS_THIN_DENSE, operation);
        return;
    }
    const size_t *values = device->workspace.values;
    const struct gemm_call call = {
        .m = node->outputs,
        .n = pass.rows,
        .k = node->inputs,
        .a = weights_of(device, node, true),
        .b = in_workspace(device, values[node->source], node->inputs, false),
        .c = in_workspace(device, values[node->result], node->outputs, false),
        .bias = device->arguments.task.states + node->biases * sizeof(float),
    };
    device->arguments.adds_biases = !multiply_in(device, &device->main, call);
    add_operation(device, BLAS_FINISH_DENSE, operation);
}

static void loss_gradient(void *context, struct pass pass)
{
    (void)pass;
    struct blas_device *device = context;
    add_operation(device, BLAS_LOSS_GRADIENT, about_value(device, device->task->graph.node_count));
}

static void activation_gradient(void *context, const struct node *node, struct pass pass)
{
    (void)pass;
    if (node->activation != ACTIVATION_NONE)
        add_operation(context, BLAS_APPLY_SLOPES, about_node(context, node));
    add_operation(context, BLAS_BIAS_GRADIENT, about_node(context, node));
}

static void weight_gradient(void *context, const struct node *node, struct pass pass)
{
    struct blas_device *device = context;
    if (!uses_library(node)) {
        add_operation(device, BLAS_THIN_WEIGHT_GRADIENT, about_weights(device, node));
        return;
    }
    const struct gemm_call call = {
        .m = node->inputs,
        .n = node->outputs,
        .k = pass.rows,
        .a = in_workspace(device, device->workspace.values[node->source], node->inputs, false),
        .b = in_workspace(device, device->workspace.deltas[node->result], node->outputs, true),
        .c = in_workspace(device, weight_gradient_of(device, node), node->inputs, false),
        .accumulate = pass.first > 0,
    };
    /* One that reads the features takes the main stream, where the next gather waits for it. In a
     * chain it is the last work of the backward pass. The side stream still catches up to here, and
     * is then free to update the other layers beside it. */
    const struct blas_stream *side = fork_side(device);
    const size_t *values = device->workspace.values;
    multiply_in(device, values[node->source] == values[0] ? &device->main : side, call);
}

static void source_gradient(void *context, const struct node *node, struct pass pass)
{
    struct blas_device *device = context;
    if (!uses_library(node)) {
        add_operation(device, BLAS_THIN_SOURCE_GRADIENT, about_node(device, node));
        return;
    }
    const size_t *deltas = device->workspace.deltas;
    const struct gemm_call call = {
        .m = node->inputs,
        .n = pass.rows,
        .k = node->outputs,
        .a = weights_of(device, node, false),
        .b = in_workspace(device, deltas[node->result], node->outputs, false),
        .c = in_workspace(device, deltas[node->source], node->inputs, false),
    };
    multiply_in(device, &device->main, call);
}

/* Updates the weights of the nodes from `first` to just before `end`. With the biases go
 * batchnorm's scales and statistics. */
static void update_nodes(struct blas_device *device, const struct blas_stream *stream, size_t first,
                         size_t end, bool with_biases)
{
    const struct tanhd_graph *graph = &device->task->graph;
    struct blas_update_arguments arguments = {.common = device->arguments};
    size_t count = 0, threads = 1;
    if (with_biases)
        arguments.ranges[count++] =
            (struct blas_range){(unsigned)graph->first_bias, (unsigned)graph->padded_size,
                                (unsigned)device->bias_gradients, true};
    for (const struct node *node = graph->nodes + end; node-- > graph->nodes + first;)
        if (weight_count(node) > 0)
            arguments.ranges[count++] = (struct blas_range){
                (unsigned)node->weights, (unsigned)(node->weights + weight_count(node)),
                (unsigned)weight_gradient_of(device, node), !uses_library(node)};
    for (const struct blas_range *range = arguments.ranges; range < arguments.ranges + count;
         range++)
        threads = larger(threads, (size_t)(range->end - range->first) / 4 *
                                      (range->is_sliced ? BLAS_SUM_LANES : 1));
    launch(device, stream, device->update, &arguments, divide_up(threads, BLAS_THREADS), count,
           BLAS_THREADS);
}

static void update(void *context)
{
    struct blas_device *device = context;
    const struct tanhd_graph *graph = &device->task->graph;
    if (updates_aside(graph)) {
        update_nodes(device, &device->side, 1, graph->node_count, true);
        update_nodes(device, fork_side(device), 0, 1, false);
    } else {
        launch_waiting(device);
        blas_device_join(device);
        update_nodes(device, &device->main, 0, graph->node_count, true);
    }
}

static void conv(void *context, const struct node *node, struct pass pass)
{
    (void)pass;
    add_operation(context, BLAS_CONV, about_node(context, node));
}

static void conv_gradient(void *context, const struct node *node, struct pass pass)
{
    struct blas_device *device = context;
    activation_gradient(device, node, pass);
    add_operation(device, BLAS_CONV_WEIGHT_GRADIENT, about_weights(device, node));
    if (graph_is_learned(&device->task->graph, node->source))
        add_operation(device, BLAS_CONV_SOURCE_GRADIENT, about_node(device, node));
}

static void launch_on_channels(struct blas_device *device, enum blas_kind kind, CUfunction kernel,
                               const struct node *node)
{
    launch_waiting(device);
    add_operation(device, kind, about_node(device, node));
    launch(device, &device->main, kernel, &device->arguments, node->units, 1, BLAS_THREADS);
    device->arguments.operation = device->next_operation;
}

static void batchnorm(void *context, const struct node *node, struct pass pass)
{
    (void)pass;
    struct blas_device *device = context;
    launch_on_channels(device, BLAS_BATCHNORM, device->batchnorm, node);
}

static void batchnorm_gradient(void *context, const struct node *node, struct pass pass)
{
    (void)pass;
    struct blas_device *device = context;
    launch_on_channels(device, BLAS_BATCHNORM_GRADIENT, device->batchnorm_gradient, node);
}

static void softmax(void *context, const struct node *node, struct pass pass)
{
    (void)pass;
    add_operation(context, BLAS_SOFTMAX, about_node(context, node));
}

static void softmax_gradient(void *context, const struct node *node, struct pass pass)
{
    (void)pass;
    add_operation(context, BLAS_SOFTMAX_GRADIENT, about_node(context, node));
}

static void mix(void *context, struct mix mix, struct pass pass)
{
    (void)pass;
    const struct blas_operation operation = {
        .values = (unsigned)mix.to,
        .width = (unsigned)mix.width,
        .stride = (unsigned)stride_of(mix.width),
        .source = (unsigned)mix.from,
        .adds = mix.adds,
        .addend = (unsigned)mix.addend,
        .runs = (unsigned)mix.runs,
    };
    add_operation(context, BLAS_MIX, operation);
}

const struct device_ops blas_ops = {
    .gather = gather,
    .dense = dense,
    .loss_gradient = loss_gradient,
    .activation_gradient = activation_gradient,
    .weight_gradient = weight_gradient,
    .source_gradient = source_gradient,
    .update = update,
    .conv = conv,
    .conv_gradient = conv_gradient,
    .batchnorm = batchnorm,
    .batchnorm_gradient = batchnorm_gradient,
    .softmax = softmax,
    .softmax_gradient = softmax_gradient,
    .mix = mix,
};

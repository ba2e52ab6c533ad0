#include "cuda/blas_device.h"

#include "support/support.h"

/* Of all members' values and deltas together. A larger batch goes in several passes. */
enum {
    MAX_WORKSPACE_FLOATS = 16 << 20,
    MIN_PASS_ROWS = 16
};

_Static_assert((int)BLAS_THIN == (int)PADDING,
               "the kernels take a thin layer's stride for granted");

const char *blas_source(const struct tanhd_graph *graph)
{
    return graph_first_special(graph) ? BLAS_LAYERS_SOURCE : BLAS_SOURCE;
}

static size_t rows_in_pass(const struct task *task)
{
    if (graph_has_batchnorm(&task->graph))
        return task->batch;
    const size_t a_row = workspace_for(&task->graph, MIN_PASS_ROWS).size / MIN_PASS_ROWS;
    const size_t most = larger(MAX_WORKSPACE_FLOATS / task->member_count / a_row, MIN_PASS_ROWS);
    return divide_up(task->batch, divide_up(task->batch, most));
}

static void lay_out(struct blas_device *device)
{
    const struct task *task = device->run->task;
    const struct tanhd_graph *graph = &task->graph;
    device->workspace = workspace_for(graph, rows_in_pass(task));
    const size_t gradient = device->workspace.size, bias_slices = gradient + graph->first_bias;
    const size_t end = bias_slices + BLAS_BIAS_SLICES * (graph->padded_size - graph->first_bias);
    if (end > INT32_MAX) /* The kernels' offsets have 32 bits. */
        fail_with(&device->run->gpu.failure, TANHD_DECLINED,
                  "batchnorm takes a batch at once, and %zu rows are too many; lower batch",
                  task->batch);
    device->arguments = (struct blas_arguments){
        .task = device->run->arrays,
        .member_floats = (unsigned)end,
        .labels = (unsigned)device->workspace.labels,
        .row_scales = (unsigned)device->workspace.row_scales,
        .gradient = (unsigned)gradient,
        .bias_slices = (unsigned)bias_slices,
        .padded_size = (unsigned)graph->padded_size,
        .first_bias = (unsigned)graph->first_bias,
        .first_statistic = (unsigned)graph->first_statistic,
        .batch = (unsigned)task->batch,
        .label_width = (unsigned)tanhd_graph_outputs(graph),
        .label_stride = (unsigned)stride_of(tanhd_graph_outputs(graph)),
        .classifies = task->loss == TANHD_CROSS_ENTROPY,
    };
}

/* As NVIDIA advises. */
static size_t workspace_bytes(const struct gpu *gpu)
{
    return gpu->limits.architecture >= 90 ? 32 << 20 : 4 << 20;
}

static void find_kernel(struct gpu_run *run, CUfunction *kernel, const char *name)
{
    GPU_CALL(&run->gpu, find_kernel, kernel, run->module, name);
}

void blas_device_init(struct blas_device *device, struct gpu_run *run)
{
    struct gpu *gpu = &run->gpu;
    device->run = run;
    lay_out(device);
    device->arguments.memory =
        gpu_allocate(gpu, run->task->member_count * device->arguments.member_floats);
    device->arguments.step = gpu_allocate(gpu, 1);
    device->main.handle = gpu->stream;
    device->main.workspace = gpu_allocate(gpu, workspace_bytes(gpu) / sizeof(float));
    device->side.workspace = gpu_allocate(gpu, workspace_bytes(gpu) / sizeof(float));
    GPU_CALL(gpu, create_stream, &device->side.handle, CU_STREAM_NON_BLOCKING);
    GPU_CALL(gpu, create_event, &device->ordering, CU_EVENT_DISABLE_TIMING);
    find_kernel(run, &device->gather, "gather");
    find_kernel(run, &device->thin_dense, "thin_dense");
    find_kernel(run, &device->finish_dense, "finish_dense");
    find_kernel(run, &device->loss_gradient, "loss_gradient");
    find_kernel(run, &device->activation_gradient, "activation_gradient");
    find_kernel(run, &device->update, "update");
    if (graph_first_special(&run->task->graph)) {
        find_kernel(run, &device->layers.conv, "conv");
        find_kernel(run, &device->layers.conv_weight_gradient, "conv_weight_gradient");
        find_kernel(run, &device->layers.conv_source_gradient, "conv_source_gradient");
        find_kernel(run, &device->layers.batchnorm, "batchnorm");
        find_kernel(run, &device->layers.batchnorm_gradient, "batchnorm_gradient");
        find_kernel(run, &device->layers.softmax, "softmax_rows");
        find_kernel(run, &device->layers.softmax_gradient, "softmax_gradient");
        find_kernel(run, &device->layers.mix, "mix");
    }
    if (gpu_ok(gpu))
        device->gemm = gemm_open(gpu, run->details);
}

void blas_device_release(struct blas_device *device)
{
    gemm_close(device->gemm);
    if (device->ordering)
        device->run->gpu.driver.destroy_event(device->ordering);
    if (device->side.handle)
        device->run->gpu.driver.destroy_stream(device->side.handle);
}

/* Makes one stream wait for all that is now in the other. */
static void add_dependency(struct blas_device *device, const struct blas_stream *from,
                           const struct blas_stream *to)
{
    GPU_CALL(&device->run->gpu, record_event, device->ordering, from->handle);
    GPU_CALL(&device->run->gpu, await_event, to->handle, device->ordering, 0);
}

/* Returns the side stream, to start from where the main one now is. */
static const struct blas_stream *fork_side(struct blas_device *device)
{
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

/* The arguments of a kernel that works on one value and its delta. */
static struct blas_arguments about_value(const struct blas_device *device, size_t value,
                                         struct pass pass)
{
    const size_t width = graph_width(&device->run->task->graph, value);
    struct blas_arguments arguments = device->arguments;
    arguments.first = (unsigned)pass.first;
    arguments.rows = (unsigned)pass.rows;
    arguments.values = (unsigned)device->workspace.values[value];
    arguments.deltas = (unsigned)device->workspace.deltas[value];
    arguments.width = (unsigned)width;
    arguments.stride = (unsigned)stride_of(width);
    return arguments;
}

static struct blas_arguments about_node(const struct blas_device *device, const struct node *node,
                                        struct pass pass)
{
    struct blas_arguments arguments = about_value(device, node->result, pass);
    arguments.activation = node->activation;
    arguments.weights = (unsigned)node->weights;
    arguments.biases = (unsigned)node->biases;
    arguments.source = (unsigned)device->workspace.values[node->source];
    arguments.source_width = (unsigned)node->inputs;
    arguments.source_stride = (unsigned)stride_of(node->inputs);
    return arguments;
}

static void launch(struct blas_device *device, const struct blas_stream *stream, CUfunction kernel,
                   struct blas_arguments arguments, size_t threads, unsigned slices)
{
    void *pointers[] = {&arguments};
    GPU_CALL(&device->run->gpu, launch, kernel, (unsigned)divide_up(threads, BLAS_THREADS), slices,
             (unsigned)device->run->task->member_count, BLAS_THREADS, 1, 1, 0, stream->handle,
             pointers, NULL);
}

/* BLAS is column-major, so it sees each of our matrices as its transpose. */
static struct gemm_matrix in_workspace(const struct blas_device *device, size_t offset,
                                       size_t width, bool transposed)
{
    return (struct gemm_matrix){device->arguments.memory + offset * sizeof(float), stride_of(width),
                                device->arguments.member_floats, transposed};
}

static struct gemm_matrix weights_of(const struct blas_device *device, const struct node *node,
                                     bool transposed)
{
    return (struct gemm_matrix){device->run->arrays.states + node->weights * sizeof(float),
                                stride_of(node->inputs), state_size(&device->run->task->graph),
                                transposed};
}

static bool multiply_in(struct blas_device *device, const struct blas_stream *stream,
                        struct gemm_call call)
{
    call.members = device->run->task->member_count;
    call.stream = stream->handle;
    call.workspace = stream->workspace;
    call.workspace_bytes = workspace_bytes(&device->run->gpu);
    return gemm_run(device->gemm, &call);
}

static void gather(void *context, struct pass pass)
{
    struct blas_device *device = context;
    /* Beside the last step's update, but after the gradients of the pass before. */
    if (pass.first > 0)
        blas_device_join(device);
    launch(device, &device->main, device->gather, about_value(device, 0, pass), pass.rows * WARP,
           1);
    blas_device_join(device);
}

/* The libraries take twice as long over a thin layer; and with one output, CUDA 11's bias epilogue
 * silently skips some of the results. */
static void dense(void *context, const struct node *node, struct pass pass)
{
    struct blas_device *device = context;
    struct blas_arguments arguments = about_node(device, node, pass);
    if (node->outputs <= BLAS_THIN) {
        launch(device, &device->main, device->thin_dense, arguments, pass.rows * WARP, 1);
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
        .bias = device->run->arrays.states + node->biases * sizeof(float),
    };
    arguments.add_biases = !multiply_in(device, &device->main, call);
    if (arguments.add_biases || node->activation != ACTIVATION_NONE)
        launch(device, &device->main, device->finish_dense, arguments,
               pass.rows * arguments.stride / 4, 1);
}

static void loss_gradient(void *context, struct pass pass)
{
    struct blas_device *device = context;
    const size_t last = device->run->task->graph.node_count;
    launch(device, &device->main, device->loss_gradient, about_value(device, last, pass),
           pass.rows * WARP, 1);
}

static void activation_gradient(void *context, const struct node *node, struct pass pass)
{
    struct blas_device *device = context;
    struct blas_arguments arguments = about_node(device, node, pass);
    const struct node *thin = device->thin_readers[node->result];
    if (thin) {
        arguments.thin_width = (unsigned)thin->outputs;
        arguments.thin_deltas = (unsigned)device->workspace.deltas[thin->result];
        arguments.thin_weights = (unsigned)thin->weights;
    }
    /* If the deltas stay as they are, only the update needs this kernel, for its sums. */
    const bool changes_deltas = thin || node->activation != ACTIVATION_NONE;
    launch(device, changes_deltas ? &device->main : fork_side(device), device->activation_gradient,
           arguments, divide_up(node->outputs, WARP) * BLAS_THREADS, BLAS_BIAS_SLICES);
}

static void weight_gradient(void *context, const struct node *node, struct pass pass)
{
    struct blas_device *device = context;
    const struct gemm_call call = {
        .m = node->inputs,
        .n = node->outputs,
        .k = pass.rows,
        .a = in_workspace(device, device->workspace.values[node->source], node->inputs, false),
        .b = in_workspace(device, device->workspace.deltas[node->result], node->outputs, true),
        .c = in_workspace(device, device->arguments.gradient + node->weights, node->inputs, false),
        .accumulate = pass.first > 0,
    };
    /* One that reads the features takes the main stream, where the next gather waits for it. In a
     * chain it is the last work of the backward pass. The side stream still catches up to here, and
     * is then free to update the other layers beside it. */
    const struct blas_stream *side = fork_side(device);
    const size_t *values = device->workspace.values;
    multiply_in(device, values[node->source] == values[0] ? &device->main : side, call);
}

/* Whether activation_gradient is the next to touch the delta of a value that a dense layer reads.
 */
static bool is_plain_link(const struct tanhd_graph *graph, size_t value)
{
    for (const struct node *node = graph->nodes; node < graph->nodes + graph->node_count; node++)
        if (node->kind == NODE_FORK && node->source == value)
            return false;
    return graph->nodes[value - 1].kind == NODE_DENSE;
}

static void source_gradient(void *context, const struct node *node, struct pass pass)
{
    struct blas_device *device = context;
    if (node->outputs <= BLAS_THIN && is_plain_link(&device->run->task->graph, node->source)) {
        device->thin_readers[node->source] = node;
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

static void update_range(struct blas_device *device, const struct blas_stream *stream, size_t first,
                         size_t end)
{
    struct blas_arguments arguments = device->arguments;
    arguments.update_first = (unsigned)first;
    arguments.update_end = (unsigned)end;
    launch(device, stream, device->update, arguments, (end - first) / 4, 1);
}

static void update(void *context)
{
    struct blas_device *device = context;
    const struct tanhd_graph *graph = &device->run->task->graph;
    if (graph_first_special(graph)) {
        update_range(device, fork_side(device), 0, graph->padded_size);
        return;
    }
    const size_t first_layer = graph->nodes[0].outputs * stride_of(graph->inputs);
    update_range(device, &device->side, first_layer, graph->padded_size);
    update_range(device, fork_side(device), 0, first_layer);
}

/* The layers that are not dense, whose kernels are in kernels/layers.cu. */

static void launch_on(struct blas_device *device, CUfunction kernel, const struct node *node,
                      struct pass pass, size_t threads, size_t slices)
{
    struct blas_arguments arguments = about_node(device, node, pass);
    if (graph_is_learned(&device->run->task->graph, node->source))
        arguments.source_deltas = (unsigned)device->workspace.deltas[node->source];
    arguments.channels = (unsigned)node->units;
    arguments.means = (unsigned)node->means;
    arguments.variances = (unsigned)node->variances;
    arguments.weight_stride = (unsigned)stride_of(node->fan);
    arguments.convolution = node->convolution;
    launch(device, &device->main, kernel, arguments, threads, (unsigned)slices);
}

static void conv(void *context, const struct node *node, struct pass pass)
{
    struct blas_device *device = context;
    launch_on(device, device->layers.conv, node, pass, pass.rows * node->outputs, 1);
}

static void conv_gradient(void *context, const struct node *node, struct pass pass)
{
    struct blas_device *device = context;
    launch_on(device, device->layers.conv_weight_gradient, node, pass,
              (node->fan + 1) * BLAS_THREADS, divide_up(node->units, BLAS_FILTERS));
    if (graph_is_learned(&device->run->task->graph, node->source))
        launch_on(device, device->layers.conv_source_gradient, node, pass, pass.rows * node->inputs,
                  1);
}

static void batchnorm(void *context, const struct node *node, struct pass pass)
{
    struct blas_device *device = context;
    launch_on(device, device->layers.batchnorm, node, pass, node->units * BLAS_THREADS, 1);
}

static void batchnorm_gradient(void *context, const struct node *node, struct pass pass)
{
    struct blas_device *device = context;
    launch_on(device, device->layers.batchnorm_gradient, node, pass, node->units * BLAS_THREADS, 1);
}

static void softmax(void *context, const struct node *node, struct pass pass)
{
    struct blas_device *device = context;
    launch_on(device, device->layers.softmax, node, pass, pass.rows * WARP, 1);
}

static void softmax_gradient(void *context, const struct node *node, struct pass pass)
{
    struct blas_device *device = context;
    launch_on(device, device->layers.softmax_gradient, node, pass, pass.rows * WARP, 1);
}

static void mix(void *context, struct mix mix, struct pass pass)
{
    struct blas_device *device = context;
    struct blas_arguments arguments = device->arguments;
    arguments.rows = (unsigned)pass.rows;
    arguments.width = (unsigned)mix.width;
    arguments.stride = (unsigned)stride_of(mix.width);
    arguments.values = (unsigned)mix.to;
    arguments.source = (unsigned)mix.from;
    arguments.addend = (unsigned)mix.addend;
    arguments.adds = mix.adds;
    arguments.runs = (unsigned)mix.runs;
    launch(device, &device->main, device->layers.mix, arguments, pass.rows * mix.width, 1);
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

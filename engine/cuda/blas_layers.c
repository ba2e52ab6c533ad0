#include "cuda/blas_layers.h"

#include "support/support.h"

void blas_find_layers(struct blas_device *device)
{
    const struct {
        CUfunction *kernel;
        const char *name;
    } kernels[] = {
        {&device->layers.conv, "conv"},
        {&device->layers.conv_weight_gradient, "conv_weight_gradient"},
        {&device->layers.conv_source_gradient, "conv_source_gradient"},
        {&device->layers.batchnorm, "batchnorm"},
        {&device->layers.batchnorm_gradient, "batchnorm_gradient"},
        {&device->layers.softmax, "softmax_rows"},
        {&device->layers.softmax_gradient, "softmax_gradient"},
        {&device->layers.mix, "mix"},
    };
    for (size_t i = 0; i < COUNT_OF(kernels); i++)
        GPU_CALL(&device->run->gpu, find_kernel, kernels[i].kernel, device->run->module,
                 kernels[i].name);
}

static void launch_on(struct blas_device *device, CUfunction kernel, const struct node *node,
                      struct pass pass, size_t threads, size_t slices)
{
    struct blas_arguments arguments = blas_about_node(device, node, pass);
    if (graph_is_learned(&device->run->task->graph, node->source))
        arguments.source_deltas = (unsigned)device->workspace.deltas[node->source];
    arguments.channels = (unsigned)node->units;
    arguments.means = (unsigned)node->means;
    arguments.variances = (unsigned)node->variances;
    arguments.weight_stride = (unsigned)stride_of(node->fan);
    arguments.convolution = node->convolution;
    blas_launch(device, &device->main, kernel, arguments, threads, (unsigned)slices);
}

void blas_conv(void *context, const struct node *node, struct pass pass)
{
    struct blas_device *device = context;
    launch_on(device, device->layers.conv, node, pass, pass.rows * node->outputs, 1);
}

void blas_conv_gradient(void *context, const struct node *node, struct pass pass)
{
    struct blas_device *device = context;
    launch_on(device, device->layers.conv_weight_gradient, node, pass,
              (node->fan + 1) * BLAS_THREADS, divide_up(node->units, BLAS_FILTERS));
    if (graph_is_learned(&device->run->task->graph, node->source))
        launch_on(device, device->layers.conv_source_gradient, node, pass, pass.rows * node->inputs,
                  1);
}

void blas_batchnorm(void *context, const struct node *node, struct pass pass)
{
    struct blas_device *device = context;
    launch_on(device, device->layers.batchnorm, node, pass, node->units * BLAS_THREADS, 1);
}

void blas_batchnorm_gradient(void *context, const struct node *node, struct pass pass)
{
    struct blas_device *device = context;
    launch_on(device, device->layers.batchnorm_gradient, node, pass, node->units * BLAS_THREADS, 1);
}

void blas_softmax(void *context, const struct node *node, struct pass pass)
{
    struct blas_device *device = context;
    launch_on(device, device->layers.softmax, node, pass, pass.rows * WARP, 1);
}

void blas_softmax_gradient(void *context, const struct node *node, struct pass pass)
{
    struct blas_device *device = context;
    launch_on(device, device->layers.softmax_gradient, node, pass, pass.rows * WARP, 1);
}

void blas_mix(void *context, struct mix mix, struct pass pass)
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
    blas_launch(device, &device->main, device->layers.mix, arguments, pass.rows * mix.width, 1);
}

#include "onnx/network.h"

#include "support/support.h"

static struct tensor activate(struct onnx *onnx, enum activation activation, struct tensor x)
{
    switch (activation) {
    case ACTIVATION_TANH:
        return onnx_unary(onnx, "Tanh", x);
    case ACTIVATION_RELU:
        return onnx_unary(onnx, "Relu", x);
    case ACTIVATION_SIGMOID:
        return onnx_unary(onnx, "Sigmoid", x);
    case ACTIVATION_NONE:
        break;
    }
    return x;
}

/* ONNX has channels first. One dimension goes as two, which is all that TensorRT takes. */
static struct tensor convolve(struct onnx *onnx, const struct node *node, const float *weights,
                              struct tensor x)
{
    const struct convolution *c = &node->convolution;
    x = onnx_reshape(onnx, x, (size_t[]){c->height, c->width, c->channels}, 3);
    x = onnx_transpose(onnx, x, (size_t[]){0, 3, 1, 2}, 4);
    x = onnx_conv(onnx, x, weights, weights + node->units * node->fan,
                  (size_t[]){c->filters, c->channels, c->tall, c->wide});
    x = onnx_transpose(onnx, x, (size_t[]){0, 2, 3, 1}, 4);
    return onnx_reshape(onnx, x, &node->outputs, 1);
}

/* The operator's default epsilon is BATCHNORM_EPSILON. */
static struct tensor normalise(struct onnx *onnx, const struct node *node, const float *parameters,
                               struct tensor x)
{
    struct node_array arrays[MAX_NODE_ARRAYS];
    struct tensor operands[1 + MAX_NODE_ARRAYS];
    const size_t count = node_arrays(node, arrays);
    operands[0] = onnx_reshape(onnx, x, (size_t[]){node->units, 1, 1}, 3);
    for (size_t i = 0; i < count; i++)
        operands[1 + i] = onnx_constant(onnx, parameters + arrays[i].packed, &node->units, 1);
    x = onnx_apply(onnx, "BatchNormalization", operands, 1 + count);
    return onnx_reshape(onnx, x, &node->outputs, 1);
}

static struct tensor deal_series(struct onnx *onnx, const struct node *node, struct tensor x)
{
    x = onnx_reshape(onnx, x, (size_t[]){node->units, node->outputs / node->units}, 2);
    x = onnx_transpose(onnx, x, (size_t[]){0, 2, 1}, 3);
    return onnx_reshape(onnx, x, &node->outputs, 1);
}

/* `values` has a tensor for each of the graph's values so far. */
static struct tensor apply_node(struct onnx *onnx, const struct node *node, const float *parameters,
                                const struct tensor *values)
{
    const struct tensor x = values[node->source];
    const float *weights = parameters + node->packed;
    switch (node->kind) {
    case NODE_DENSE:
        return onnx_dense(onnx, x, weights, weights + node->units * node->fan, node->fan,
                          node->units);
    case NODE_CONV:
        return convolve(onnx, node, weights, x);
    case NODE_BATCHNORM:
        return normalise(onnx, node, parameters, x);
    case NODE_SOFTMAX:
        return onnx_unary(onnx, "Softmax", x);
    case NODE_SERIES:
        return deal_series(onnx, node, x);
    case NODE_ADD:
        return onnx_binary(onnx, "Add", x, values[node->addend]);
    case NODE_FORK:
        break;
    }
    return x;
}

struct tensor onnx_network(struct onnx *onnx, const struct tanhd_graph *graph,
                           const float *parameters, struct tensor x)
{
    struct tensor values[COUNT_OF(graph->nodes) + 1] = {x};
    for (const struct node *node = graph->nodes; node < graph->nodes + graph->node_count; node++)
        x = values[node->result] =
            activate(onnx, node->activation, apply_node(onnx, node, parameters, values));
    return x;
}

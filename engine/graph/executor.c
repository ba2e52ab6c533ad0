#include "graph/executor.h"

#include "support/support.h"

static size_t reserve(struct workspace *workspace, size_t floats)
{
    const size_t offset = workspace->size;
    workspace->size += round_up(floats, CACHE_LINE / sizeof(float));
    return offset;
}

struct workspace workspace_for(const struct tanhd_graph *graph, size_t rows)
{
    struct workspace workspace = {.rows = rows};
    /* Convolutions on vectors write whole groups of rows. */
    const size_t room = graph_first_special(graph) ? round_up(rows, PADDING) : rows;
    workspace.values[0] = reserve(&workspace, room * stride_of(graph->inputs));
    for (const struct node *node = graph->nodes; node < graph->nodes + graph->node_count; node++) {
        const size_t floats = room * stride_of(node->outputs);
        workspace.values[node->result] =
            node->kind == NODE_FORK ? workspace.values[node->source] : reserve(&workspace, floats);
        workspace.deltas[node->result] = reserve(&workspace, floats);
    }
    workspace.labels = reserve(&workspace, rows * stride_of(tanhd_graph_outputs(graph)));
    workspace.row_scales = reserve(&workspace, rows);
    return workspace;
}

static struct mix interleaved(const struct node *node, size_t to, size_t from, size_t runs)
{
    return (struct mix){.to = to, .from = from, .width = node->outputs, .runs = runs};
}

static struct mix added(const struct node *node, size_t to, size_t from, size_t addend)
{
    return (struct mix){to, from, node->outputs, .runs = 1, .adds = true, .addend = addend};
}

static void forward(const struct executor *executor, const struct node *node, struct pass pass)
{
    const struct device_ops *ops = executor->ops;
    void *device = executor->device;
    const size_t *values = executor->workspace->values;
    const size_t source = values[node->source], result = values[node->result];
    switch (node->kind) {
    case NODE_DENSE:
        ops->dense(device, node, pass);
        break;
    case NODE_CONV:
        ops->conv(device, node, pass);
        break;
    case NODE_BATCHNORM:
        ops->batchnorm(device, node, pass);
        break;
    case NODE_SOFTMAX:
        ops->softmax(device, node, pass);
        break;
    case NODE_SERIES:
        ops->mix(device, interleaved(node, result, source, node->units), pass);
        break;
    case NODE_ADD:
        ops->mix(device, added(node, result, source, values[node->addend]), pass);
        break;
    case NODE_FORK:
        break;
    }
}

void execute_forward(const struct executor *executor, struct pass pass)
{
    for (size_t i = 0; i < executor->graph->node_count; i++)
        forward(executor, &executor->graph->nodes[i], pass);
}

static void backward(const struct executor *executor, const struct node *node, struct pass pass)
{
    const struct device_ops *ops = executor->ops;
    void *device = executor->device;
    const size_t *deltas = executor->workspace->deltas;
    const size_t source = deltas[node->source], result = deltas[node->result];
    switch (node->kind) {
    case NODE_DENSE:
        ops->activation_gradient(device, node, pass);
        ops->weight_gradient(device, node, pass);
        if (graph_is_learned(executor->graph, node->source))
            ops->source_gradient(device, node, pass);
        break;
    case NODE_CONV:
        ops->conv_gradient(device, node, pass);
        break;
    case NODE_BATCHNORM:
        ops->batchnorm_gradient(device, node, pass);
        break;
    case NODE_SOFTMAX:
        ops->softmax_gradient(device, node, pass);
        break;
    case NODE_SERIES:
        ops->mix(device, interleaved(node, source, result, node->outputs / node->units), pass);
        break;
    case NODE_ADD:
        if (graph_is_learned(executor->graph, node->source))
            ops->mix(device, interleaved(node, source, result, 1), pass);
        if (graph_is_learned(executor->graph, node->addend))
            ops->mix(device, interleaved(node, deltas[node->addend], result, 1), pass);
        break;
    case NODE_FORK:
        ops->mix(device, added(node, source, result, source), pass);
        break;
    }
}

void execute_step(const struct executor *executor, size_t batch)
{
    const struct tanhd_graph *graph = executor->graph;
    const size_t pass_rows = executor->workspace->rows;
    for (size_t first = 0; first < batch; first += pass_rows) {
        const struct pass pass = {first, smaller(pass_rows, batch - first)};
        executor->ops->gather(executor->device, pass);
        execute_forward(executor, pass);
        executor->ops->loss_gradient(executor->device, pass);
        for (size_t i = graph->node_count; i-- > 0;)
            if (graph->nodes[i].is_learned)
                backward(executor, &graph->nodes[i], pass);
    }
    executor->ops->update(executor->device);
}

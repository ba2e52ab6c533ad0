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
    for (size_t value = 0; value <= graph->node_count; value++) {
        const size_t floats = rows * stride_of(graph_width(graph, value));
        workspace.values[value] = reserve(&workspace, floats);
        if (value > 0)
            workspace.deltas[value] = reserve(&workspace, floats);
    }
    workspace.labels = reserve(&workspace, rows * stride_of(tanhd_graph_outputs(graph)));
    workspace.row_scales = reserve(&workspace, rows);
    return workspace;
}

void execute_forward(const struct tanhd_graph *graph, const struct device_ops *ops, void *device,
                     struct pass pass)
{
    for (size_t i = 0; i < graph->node_count; i++)
        ops->dense(device, &graph->nodes[i], pass);
}

static void execute_backward(const struct tanhd_graph *graph, const struct device_ops *ops,
                             void *device, struct pass pass)
{
    ops->loss_gradient(device, pass);
    for (size_t i = graph->node_count; i-- > 0;) {
        const struct node *node = &graph->nodes[i];
        ops->activation_gradient(device, node, pass);
        ops->weight_gradient(device, node, pass);
        if (node->source > 0)
            ops->source_gradient(device, node, pass);
    }
}

void execute_step(const struct tanhd_graph *graph, const struct device_ops *ops, void *device,
                  size_t batch, size_t pass_rows)
{
    for (size_t first = 0; first < batch; first += pass_rows) {
        const struct pass pass = {first, smaller(pass_rows, batch - first)};
        ops->gather(device, pass);
        execute_forward(graph, ops, device, pass);
        execute_backward(graph, ops, device, pass);
    }
    ops->update(device);
}

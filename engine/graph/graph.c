#include "graph/graph.h"

#include <stdlib.h>
#include <string.h>

#include "support/support.h"

size_t graph_width(const struct tanhd_graph *graph, size_t value)
{
    return value == 0 ? graph->inputs : graph->nodes[value - 1].outputs;
}

bool graph_is_learned(const struct tanhd_graph *graph, size_t value)
{
    return value > 0 && graph->nodes[value - 1].is_learned;
}

const struct node *graph_first_special(const struct tanhd_graph *graph)
{
    for (size_t i = 0; i < graph->node_count; i++)
        if (graph->nodes[i].kind != NODE_DENSE)
            return &graph->nodes[i];
    return NULL;
}

static bool has_parameters(const struct node *node)
{
    return node->fan > 0 || node->kind == NODE_BATCHNORM;
}

/* Returns where `count` floats go, and moves `end` past them. */
static size_t claim(size_t *end, size_t count)
{
    *end += count;
    return *end - count;
}

static void lay_out(struct tanhd_graph *graph)
{
    struct node *const end = graph->nodes + graph->node_count;
    size_t padded = 0, packed = 0;
    for (struct node *node = graph->nodes; node < end; node++)
        if (node->fan > 0)
            node->weights = claim(&padded, node->units * stride_of(node->fan));
    graph->first_bias = padded;
    for (struct node *node = graph->nodes; node < end; node++) {
        if (node->kind == NODE_BATCHNORM)
            node->weights = claim(&padded, round_up(node->units, PADDING));
        if (has_parameters(node)) {
            node->biases = claim(&padded, round_up(node->units, PADDING));
            node->packed = claim(&packed, node->units * (larger(node->fan, 1) + 1));
        }
    }
    graph->first_statistic = padded;
    for (struct node *node = graph->nodes; node < end; node++) {
        if (node->kind == NODE_BATCHNORM) {
            node->means = claim(&padded, round_up(node->units, PADDING));
            node->variances = claim(&padded, round_up(node->units, PADDING));
            node->packed_statistics = claim(&packed, 2 * node->units);
        }
    }
    graph->padded_size = padded;
    graph->packed_size = packed;
}

size_t graph_add(struct tanhd_graph *graph, struct node node)
{
    node.result = graph->node_count + 1;
    node.inputs = graph_width(graph, node.source);
    node.is_learned = has_parameters(&node) || graph_is_learned(graph, node.source) ||
                      graph_is_learned(graph, node.addend);
    graph->nodes[graph->node_count++] = node;
    lay_out(graph);
    return node.result;
}

void graph_add_dense(struct tanhd_graph *graph, size_t outputs, enum activation activation)
{
    const size_t last = graph->node_count;
    graph_add(graph, (struct node){.kind = NODE_DENSE,
                                   .layer = last,
                                   .source = last,
                                   .outputs = outputs,
                                   .units = outputs,
                                   .fan = graph_width(graph, last),
                                   .activation = activation});
}

void graph_set_stretches(struct tanhd_graph *graph, size_t stretches, size_t length)
{
    struct dynamics *dynamics = &graph->dynamics;
    const struct system *system = &dynamics->system;
    dynamics->stretches = stretches;
    dynamics->length = length;
    graph->inputs = stretches > 0 ? (size_t)point_at(system, (int)length + 1)
                                  : (size_t)(system->inputs + system->targets) * dynamics->history;
    graph->packed_size = (size_t)first_start(system) + stretches * (size_t)system->states;
    graph->padded_size = graph->first_statistic = round_up(graph->packed_size, PADDING);
}

void graph_imply_softmax(struct tanhd_graph *graph)
{
    if (!graph->softmax_is_implied && graph->nodes[graph->node_count - 1].kind == NODE_SOFTMAX)
        graph->node_count--;
    graph->softmax_is_implied = true;
}

size_t node_arrays(const struct node *node, struct node_array arrays[MAX_NODE_ARRAYS])
{
    const size_t units = node->units, statistics = node->packed_statistics;
    if (node->fan > 0) {
        arrays[0] = (struct node_array){"weight", units, node->fan, node->packed, node->weights};
        arrays[1] =
            (struct node_array){"bias", 1, units, node->packed + units * node->fan, node->biases};
        return 2;
    }
    if (node->kind != NODE_BATCHNORM)
        return 0;
    arrays[0] = (struct node_array){"weight", 1, units, node->packed, node->weights};
    arrays[1] = (struct node_array){"bias", 1, units, node->packed + units, node->biases};
    arrays[2] = (struct node_array){"running_mean", 1, units, statistics, node->means};
    arrays[3] = (struct node_array){"running_var", 1, units, statistics + units, node->variances};
    return MAX_NODE_ARRAYS;
}

static void convert_array(const struct node_array *array, const float *from, float *to, bool pads)
{
    for (size_t r = 0; r < array->rows; r++) {
        const size_t packed = array->packed + r * array->columns;
        const size_t padded = array->padded + r * stride_of(array->columns);
        memcpy(to + (pads ? padded : packed), from + (pads ? packed : padded),
               array->columns * sizeof *to);
    }
}

static void convert(const struct tanhd_graph *graph, const float *from, float *to, bool pads)
{
    if (tanhd_graph_is_dynamic(graph))
        memcpy(to, from, graph->packed_size * sizeof *to);
    struct node_array arrays[MAX_NODE_ARRAYS];
    for (size_t i = 0; i < graph->node_count; i++)
        for (size_t a = node_arrays(&graph->nodes[i], arrays); a-- > 0;)
            convert_array(&arrays[a], from, to, pads);
}

void graph_pad(const struct tanhd_graph *graph, const float *packed, float *padded)
{
    memset(padded, 0, graph->padded_size * sizeof *padded);
    convert(graph, packed, padded, true);
}

void graph_unpad(const struct tanhd_graph *graph, const float *padded, float *packed)
{
    convert(graph, padded, packed, false);
}

int graph_check_members(const struct tanhd_graph *graph, size_t members, struct tanhd_error *err)
{
    if (members < 1 || members > TANHD_MAX_MEMBERS)
        return fail_with(err, TANHD_INVALID, "%zu members; expected 1 to %d", members,
                         TANHD_MAX_MEMBERS);
    if (members * graph->packed_size > TANHD_MAX_PARAMETERS)
        return fail_with(err, TANHD_INVALID,
                         "%zu members of %zu parameters pass the limit of %d in all", members,
                         graph->packed_size, TANHD_MAX_PARAMETERS);
    return 0;
}

void tanhd_graph_free(struct tanhd_graph *graph)
{
    free(graph);
}

const char *tanhd_graph_text(const struct tanhd_graph *graph)
{
    return graph->text;
}

size_t tanhd_graph_inputs(const struct tanhd_graph *graph)
{
    return graph->inputs;
}

size_t tanhd_graph_outputs(const struct tanhd_graph *graph)
{
    if (tanhd_graph_is_dynamic(graph))
        return (graph->dynamics.length + 1) * (size_t)graph->dynamics.system.targets;
    return graph_width(graph, graph->node_count);
}

bool tanhd_graph_is_dynamic(const struct tanhd_graph *graph)
{
    return graph->dynamics.system.states > 0;
}

size_t tanhd_graph_parameters(const struct tanhd_graph *graph)
{
    return graph->packed_size;
}

#include "graph/graph.h"

#include <stdlib.h>
#include <string.h>

#include "support/support.h"

size_t graph_width(const struct tanhd_graph *graph, size_t value)
{
    return value == 0 ? graph->inputs : graph->nodes[value - 1].outputs;
}

static void lay_out(struct tanhd_graph *graph)
{
    size_t padded = 0, packed = 0;
    for (size_t i = 0; i < graph->node_count; i++) {
        struct node *node = &graph->nodes[i];
        node->weights = padded;
        node->packed = packed;
        padded += node->outputs * stride_of(node->inputs);
        packed += node->outputs * (node->inputs + 1);
    }
    graph->first_bias = padded;
    for (size_t i = 0; i < graph->node_count; i++) {
        graph->nodes[i].biases = padded;
        padded += round_up(graph->nodes[i].outputs, PADDING);
    }
    graph->padded_size = padded;
    graph->packed_size = packed;
}

void graph_add_dense(struct tanhd_graph *graph, size_t outputs, enum activation activation)
{
    const size_t last = graph->node_count++;
    graph->nodes[last] = (struct node){
        .source = last,
        .result = last + 1,
        .inputs = graph_width(graph, last),
        .outputs = outputs,
        .activation = activation,
    };
    lay_out(graph);
}

void graph_pad(const struct tanhd_graph *graph, const float *packed, float *padded)
{
    memset(padded, 0, graph->padded_size * sizeof *padded);
    for (size_t i = 0; i < graph->node_count; i++) {
        const struct node *node = &graph->nodes[i];
        const float *from = packed + node->packed;
        for (size_t o = 0; o < node->outputs; o++, from += node->inputs)
            memcpy(padded + node->weights + o * stride_of(node->inputs), from,
                   node->inputs * sizeof *from);
        memcpy(padded + node->biases, from, node->outputs * sizeof *from);
    }
}

void graph_unpad(const struct tanhd_graph *graph, const float *padded, float *packed)
{
    for (size_t i = 0; i < graph->node_count; i++) {
        const struct node *node = &graph->nodes[i];
        float *to = packed + node->packed;
        for (size_t o = 0; o < node->outputs; o++, to += node->inputs)
            memcpy(to, padded + node->weights + o * stride_of(node->inputs),
                   node->inputs * sizeof *to);
        memcpy(to, padded + node->biases, node->outputs * sizeof *to);
    }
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

float random_signed(uint64_t seed, size_t index)
{
    const unsigned key = scramble(scramble((unsigned)(seed >> 32) + 1) ^ (unsigned)seed);
    const unsigned bits = scramble(scramble((unsigned)index + 0x9E3779B9U) ^ key);
    return (float)(bits >> 8) * 0x1p-23F - 1;
}

/* Uniform weights that keep the signal's variance: He's for relu, and Glorot's otherwise. */
void tanhd_graph_initialise(const struct tanhd_graph *graph, uint64_t seed, float *parameters)
{
    memset(parameters, 0, graph->packed_size * sizeof *parameters);
    for (size_t i = 0; i < graph->node_count; i++) {
        const struct node *node = &graph->nodes[i];
        const size_t fan = node->inputs + (node->activation == ACTIVATION_RELU ? 0 : node->outputs);
        const float bound = sqrtf(6 / (float)fan);
        for (size_t k = node->packed; k < node->packed + node->outputs * node->inputs; k++)
            parameters[k] = bound * random_signed(seed, k);
    }
}

void tanhd_graph_initialise_steep(const struct tanhd_graph *graph, uint64_t seed, float *parameters)
{
    const float slope = 3.5F, reach = 1.5F, other_inputs = 0.3F;
    const struct node *first = &graph->nodes[0];
    tanhd_graph_initialise(graph, seed, parameters);
    if (graph->node_count == 1 || first->inputs == 0 ||
        (first->activation != ACTIVATION_TANH && first->activation != ACTIVATION_SIGMOID))
        return;
    float *biases = parameters + first->outputs * first->inputs;
    for (size_t unit = 0; unit < first->outputs; unit++) {
        float *weights = parameters + unit * first->inputs;
        for (size_t i = 0; i < first->inputs; i++)
            weights[i] *= other_inputs;
        float *own = &weights[(seed * first->outputs + unit) % first->inputs];
        *own += copysignf(slope, *own);
        biases[unit] = reach * slope * random_signed(seed, graph->packed_size + unit);
    }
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
    return graph_width(graph, graph->node_count);
}

size_t tanhd_graph_parameters(const struct tanhd_graph *graph)
{
    return graph->packed_size;
}

/* Where training starts from. */
#include <string.h>

#include "graph/graph.h"

float random_signed(uint64_t seed, size_t index)
{
    const unsigned key = scramble(scramble((unsigned)(seed >> 32) + 1) ^ (unsigned)seed);
    const unsigned bits = scramble(scramble((unsigned)index + 0x9E3779B9U) ^ key);
    return (float)(bits >> 8) * 0x1p-23F - 1;
}

/* Uniform weights that keep the signal's variance: He's for relu, and Glorot's otherwise. */
static void draw_weights(const struct node *node, uint64_t seed, float *parameters)
{
    const size_t cells = node->kind == NODE_CONV ? node->fan / node->convolution.channels : 1;
    const size_t fan = node->fan + (node->activation == ACTIVATION_RELU ? 0 : node->units * cells);
    const float bound = sqrtf(6 / (float)fan);
    for (size_t k = node->packed; k < node->packed + node->units * node->fan; k++)
        parameters[k] = bound * random_signed(seed, k);
}

/* The network starts out nearly silent, so that the known terms explain what they can. A last relu
 * starts just above 0, where it has a gradient. */
static void initialise_system(const struct system *system, uint64_t seed, float *parameters)
{
    const float quiet = 0.1F;
    for (int l = 0; l < system->layer_count; l++) {
        const struct system_layer layer = system->layers[l];
        const struct node node = {.units = (size_t)layer.outputs,
                                  .fan = (size_t)layer.inputs,
                                  .activation = (enum activation)layer.activation,
                                  .packed = (size_t)layer.weights};
        draw_weights(&node, seed, parameters);
        float *weights = parameters + node.packed, *biases = weights + node.units * node.fan;
        for (size_t i = 0; l + 1 == system->layer_count && i < node.units * node.fan; i++) {
            weights[i] *= quiet;
            biases[i / node.fan] = node.activation == ACTIVATION_RELU ? 3 * quiet : 0;
        }
    }
    for (int i = 0; i < NOISES; i++)
        parameters[shared_size(system) + i] = USUAL_NOISE;
}

void tanhd_graph_initialise(const struct tanhd_graph *graph, uint64_t seed, float *parameters)
{
    memset(parameters, 0, graph->packed_size * sizeof *parameters);
    if (tanhd_graph_is_dynamic(graph))
        initialise_system(&graph->dynamics.system, seed, parameters);
    for (const struct node *node = graph->nodes; node < graph->nodes + graph->node_count; node++) {
        if (node->fan > 0)
            draw_weights(node, seed, parameters);
        for (size_t c = 0; node->kind == NODE_BATCHNORM && c < node->units; c++)
            parameters[node->packed + c] = parameters[node->packed_statistics + node->units + c] =
                1;
    }
}

void tanhd_graph_initialise_steep(const struct tanhd_graph *graph, uint64_t seed, float *parameters)
{
    const float slope = 3.5F, reach = 1.5F, other_inputs = 0.3F;
    const struct node *first = &graph->nodes[0];
    tanhd_graph_initialise(graph, seed, parameters);
    if (graph->node_count <= 1 || first->kind != NODE_DENSE || first->inputs == 0 ||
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

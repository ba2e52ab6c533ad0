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

void graph_set_segments(struct tanhd_graph *graph, size_t segments, size_t length)
{
    struct dynamics *dynamics = &graph->dynamics;
    const struct system *system = &dynamics->system;
    dynamics->segments = segments;
    dynamics->length = length;
    graph->inputs = segments > 0 ? (size_t)point_at(system, (int)length + 1)
                                 : (size_t)(system->inputs + system->targets) * dynamics->history;
    graph->packed_size = (size_t)first_start(system) + segments * (size_t)system->states;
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

int graph_check_members(const struct tanhd_graph *graph, size_t members, size_t most,
                        struct tanhd_error *err)
{
    if (members < 1 || members > most)
        return fail_with(err, TANHD_INVALID, "%zu members; expected 1 to %zu", members, most);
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

float random_signed(uint64_t seed, size_t index)
{
    const unsigned key = hash32(hash32((unsigned)(seed >> 32) + 1) ^ (unsigned)seed);
    const unsigned bits = hash32(hash32((unsigned)index + 0x9E3779B9U) ^ key);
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

/* In the manner of Nguyen and Widrow, each unit of the first layer becomes a soft step along one
 * input. `slope` is how steep it is, and its middle lies within `reach` of 0. The unit's usual
 * weights are kept at the share `other_inputs`. */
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

/* A network lowered to operations, with the shapes and offsets that back ends work by.
 *
 * Back ends hold parameters in the *padded* layout: every layer's weights as [out][stride_of(in)],
 * and after all of them every layer's biases. Padding is zero and stays zero, here and in the
 * values that flow through the network, so kernels may work on whole vectors. */
#ifndef GRAPH_GRAPH_H
#define GRAPH_GRAPH_H

#include <tanhd/graph.h>

#include "graph/rules.h"

enum {
    PADDING = 8
}; /* Rows and tensors start at multiples of this many floats. */

/* A dense layer. Value 0 is the features, and node i makes value i + 1. */
struct node {
    size_t source, result; /* Values. */
    size_t inputs, outputs;
    enum activation activation;
    size_t weights, biases; /* Offsets in the padded layout. */
    size_t packed;          /* Offset in the public layout. */
};

struct tanhd_graph {
    size_t inputs, node_count;
    struct node nodes[TANHD_MAX_LAYERS];
    size_t packed_size;
    size_t padded_size, first_bias;
    char text[TANHD_MAX_LAYERS * sizeof "dense(4096, sigmoid), "];
};

/* Floats from one row to the next. Rows a large power of two apart would share a few cache sets. */
static inline size_t stride_of(size_t width)
{
    const size_t padded = (width + PADDING - 1) / PADDING * PADDING;
    return padded % 128 == 0 ? padded + 16 : padded;
}

size_t graph_width(const struct tanhd_graph *graph, size_t value);

/* Appends a layer that reads the last value, and lays the parameters out again. */
void graph_add_dense(struct tanhd_graph *graph, size_t outputs, enum activation activation);

/* Convert one member's parameters between the public layout and the padded one. */
void graph_pad(const struct tanhd_graph *graph, const float *packed, float *padded);
void graph_unpad(const struct tanhd_graph *graph, const float *padded, float *packed);

/* Checks the limits on a population of this shape. */
int graph_check_members(const struct tanhd_graph *graph, size_t members, struct tanhd_error *err);

/* Evenly spread over [-1, 1), and decided by the two arguments alone. */
float random_signed(uint64_t seed, size_t index);

#endif

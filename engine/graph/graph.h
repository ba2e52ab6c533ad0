/* A network lowered to operations, with the shapes and offsets that back ends work by.
 *
 * Back ends hold parameters in the *padded* layout: every layer's weights as
 * [units][stride_of(fan)], then all that does not decay (biases, and batchnorm's scales), then
 * batchnorm's running statistics. Padding is zero and stays zero, here and in the values that flow
 * through the network, so kernels may work on whole vectors. */
#ifndef GRAPH_GRAPH_H
#define GRAPH_GRAPH_H

#include <stdbool.h>

#include <tanhd/dynamics.h>
#include <tanhd/graph.h>

#include "dynamics/dynamics.h"
#include "graph/convolution.h"
#include "graph/rules.h"

enum {
    PADDING = 8, /* Rows and tensors start at multiples of this many floats. */
    MAX_VALUE_WIDTH = 1 << 16,
    MAX_NODES = TANHD_MAX_LAYERS * 3 / 2 /* An add makes two, but under half are adds. */
};

/* A value is a flat row whatever its shape, so reshape and flatten need no node. */
enum node_kind {
    NODE_DENSE,
    NODE_CONV,
    NODE_BATCHNORM,
    NODE_SOFTMAX,
    NODE_SERIES,
    NODE_FORK, /* Its source under another name, so that every value's delta has one writer. */
    NODE_ADD,
};

/* Value 0 is the features, and node i makes value i + 1. */
struct node {
    enum node_kind kind;
    size_t layer;           /* Its place in the text, from 0. */
    size_t source, result;  /* Values. */
    size_t addend;          /* The other value that an add reads. */
    size_t inputs, outputs; /* The widths of the source and the result. */
    size_t units;           /* Dense outputs, filters, or the channels of a batchnorm or series. */
    size_t fan;             /* The weights of one unit of a dense layer or a convolution. */
    enum activation activation;
    struct convolution convolution;
    bool is_planar;  /* The convolution has two dimensions. */
    bool is_learned; /* The result depends on parameters, so training needs its delta. */

    size_t weights, biases, means, variances; /* Offsets in the padded layout. */
    size_t packed, packed_statistics;         /* Offsets in the public layout. */
};

struct tanhd_graph {
    size_t inputs, layer_count, node_count;
    struct node nodes[MAX_NODES];
    size_t packed_size;
    size_t padded_size, first_bias, first_statistic;
    bool softmax_is_implied; /* By graph_imply_softmax(). */
    char text[TANHD_MAX_LAYERS * sizeof "(conv(4096x4096, 4096, sigmoid)), "];
    struct dynamics dynamics;
};

/* Floats from one row to the next. Rows a large power of two apart would share a few cache sets. */
static inline size_t stride_of(size_t width)
{
    const size_t padded = (width + PADDING - 1) / PADDING * PADDING;
    return padded % 128 == 0 ? padded + 16 : padded;
}

size_t graph_width(const struct tanhd_graph *graph, size_t value);
bool graph_is_learned(const struct tanhd_graph *graph, size_t value);

/* The first node that is not a dense layer, or NULL in a plain chain. */
const struct node *graph_first_special(const struct tanhd_graph *graph);

/* Whether the text names nothing but dense layers. */
static inline bool graph_is_dense_text(const struct tanhd_graph *graph)
{
    return !graph_first_special(graph) && graph->node_count == graph->layer_count;
}

/* Lays a graph of equations out: for training on so many segments or, with none, for a model. */
void graph_set_segments(struct tanhd_graph *graph, size_t segments, size_t length);

/* Whether the rows of a batch affect each other, so that training must see them all at once. */
static inline bool graph_has_batchnorm(const struct tanhd_graph *graph)
{
    return graph->first_statistic < graph->padded_size;
}

/* Appends a node, fills in its result, inputs and offsets, and returns its result. */
size_t graph_add(struct tanhd_graph *graph, struct node node);

/* Classifiers apply a softmax of their own. This drops a final one, so that it is not doubled. */
void graph_imply_softmax(struct tanhd_graph *graph);

/* Convert one member's parameters between the public layout and the padded one. */
void graph_pad(const struct tanhd_graph *graph, const float *packed, float *padded);
void graph_unpad(const struct tanhd_graph *graph, const float *padded, float *packed);

/* One of a node's arrays of parameters: [rows][columns], with stride_of(columns) if padded. */
struct node_array {
    const char *name; /* As PyTorch has it. */
    size_t rows, columns;
    size_t packed, padded;
};

enum {
    MAX_NODE_ARRAYS = 4
};

/* Lists a node's arrays, weights first, and returns how many it has. */
size_t node_arrays(const struct node *node, struct node_array arrays[MAX_NODE_ARRAYS]);

/* Checks the limits on a population of this shape, which may have `most` members. */
int graph_check_members(const struct tanhd_graph *graph, size_t members, size_t most,
                        struct tanhd_error *err);

/* Evenly spread over [-1, 1), and decided by the two arguments alone. */
float random_signed(uint64_t seed, size_t index);

#endif

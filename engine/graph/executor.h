/* Backpropagation: runs any graph, forward and backward, over a table of device operations. The
 * order of the work is written here once, and a device only says how each operation is done. */
#ifndef GRAPH_EXECUTOR_H
#define GRAPH_EXECUTOR_H

#include <stdbool.h>

#include "graph/graph.h"

/* A batch goes through the graph in one or more passes, which bounds the working memory. */
struct pass {
    size_t first, rows; /* Slots of the batch. Passes after the first add to the gradient. */
};

/* Where a pass keeps its matrices, as offsets into one array of floats. Each has a row for every
 * row of the pass, stride_of() its width apart. */
struct workspace {
    size_t rows;                  /* The most in one pass. */
    size_t values[MAX_NODES + 1]; /* What each node put out. */
    size_t deltas[MAX_NODES + 1]; /* The loss's derivative by it; not for the features. */
    size_t labels;
    size_t row_scales; /* [rows]: a row's weight times the member's loss_scale. */
    size_t size;
};

struct workspace workspace_for(const struct tanhd_graph *graph, size_t rows);

/* A matrix in the workspace from one or two others, all of one width. `from` holds `runs` runs in
 * each row, which are interleaved; so a single run is copied as it is. */
struct mix {
    size_t to, from, width, runs;
    bool adds;
    size_t addend; /* May be `to`. */
};

/* A device that can fail remembers its first failure, and its owner asks afterwards. */
struct device_ops {
    /* Fetches the pass's features, labels and row scales. */
    void (*gather)(void *device, struct pass pass);
    /* result = activation(source * weights' + biases) */
    void (*dense)(void *device, const struct node *node, struct pass pass);
    /* The delta of the last value, from the labels. */
    void (*loss_gradient)(void *device, struct pass pass);
    /* Multiplies the result's delta by the activation's slope, and sums it into the biases'
     * gradient. The next two then read that delta. */
    void (*activation_gradient)(void *device, const struct node *node, struct pass pass);
    /* weights' gradient = delta' * source */
    void (*weight_gradient)(void *device, const struct node *node, struct pass pass);
    /* source's delta = delta * weights */
    void (*source_gradient)(void *device, const struct node *node, struct pass pass);
    /* Applies AdamW, follows the batch's statistics, and moves on to the next step. */
    void (*update)(void *device);

    /* The other layers. Each gradient turns the result's delta into the parameters' gradient and,
     * if the source is learned, into its delta. */
    void (*conv)(void *device, const struct node *node, struct pass pass);
    void (*conv_gradient)(void *device, const struct node *node, struct pass pass);
    void (*batchnorm)(void *device, const struct node *node, struct pass pass);
    void (*batchnorm_gradient)(void *device, const struct node *node, struct pass pass);
    void (*softmax)(void *device, const struct node *node, struct pass pass);
    void (*softmax_gradient)(void *device, const struct node *node, struct pass pass);
    void (*mix)(void *device, struct mix mix, struct pass pass);
};

/* A graph on a device. */
struct executor {
    const struct tanhd_graph *graph;
    const struct workspace *workspace;
    const struct device_ops *ops;
    void *device;
};

/* Computes every value from the features, which are in place. */
void execute_forward(const struct executor *executor, struct pass pass);

/* Takes one training step on `batch` rows, in passes as large as the workspace allows. */
void execute_step(const struct executor *executor, size_t batch);

#endif

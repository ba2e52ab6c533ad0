/* Adds layers to a graph, following the shape of what flows through them. */
#ifndef GRAPH_LAYERS_H
#define GRAPH_LAYERS_H

#include "graph/graph.h"

enum {
    MAX_RANK = 3
};

/* The shape of one row's values, or of a window. Row-major, with channels last. */
struct extent {
    size_t rank, sizes[MAX_RANK];
};

/* The end of the layers so far, or of a branch. */
struct tip {
    size_t value;
    struct extent extent;
};

struct builder {
    struct tanhd_graph *graph;
    struct tip tip;
    size_t layer; /* The one in hand, from 1, counting those in branches too. */
    struct tanhd_error *err;
};

/* Each moves the tip past one layer, or fails with the layer's number and both shapes. */
int build_dense(struct builder *builder, size_t width, enum activation activation);
int build_conv(struct builder *builder, struct extent window, size_t filters,
               enum activation activation);
int build_batchnorm(struct builder *builder);
int build_softmax(struct builder *builder);
int build_reshape(struct builder *builder, struct extent extent);
int build_flatten(struct builder *builder);
int build_series(struct builder *builder, size_t lags);

/* An add: fork, build one branch, put the tip back to where it was before the fork, build the
 * other, and join the two. */
void build_fork(struct builder *builder);
int build_join(struct builder *builder, struct tip first_branch, size_t layer);

/* Checks what the whole network must have. */
int build_end(const struct builder *builder);

#endif

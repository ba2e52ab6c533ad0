/* What a model holds. */
#ifndef MODEL_MODEL_H
#define MODEL_MODEL_H

#include <tanhd/model.h>

#include "graph/graph.h"

struct tanhd_model {
    struct tanhd_model_parts parts; /* Points into what follows. */
    struct tanhd_graph graph;
    float *packed, *padded; /* Every member's parameters, in both layouts. */
    double *numbers;        /* Shares, scaling and ranges. */
    struct tanhd_note *notes;
};

/* The arrays of doubles in a model's parts, so that they are copied, saved and loaded alike. */
struct model_array {
    const char *name; /* In the model file. */
    const double **values;
    size_t count; /* 0 if this model has none. */
    size_t rows;  /* 0 for a vector. */
    double fallback;
    bool unbounded; /* May hold infinities. */
};

enum {
    MODEL_ARRAYS = 9
};

/* Lists the arrays of `parts`, whose graph, member count and has_linear are set. */
void model_arrays(struct tanhd_model_parts *parts, struct model_array arrays[MODEL_ARRAYS]);

/* The parts with their parameters, also of a model that was trimmed. The caller frees *restored. */
int model_whole_parts(const struct tanhd_model *model, struct tanhd_model_parts *parts,
                      float **restored, struct tanhd_error *err);

/* Checks the limits on a model with those three. */
int model_check_size(const struct tanhd_model_parts *parts, struct tanhd_error *err);

#endif

/* A model's training keys, and the network that they describe. */
#ifndef MODEL_TRAIN_CONFIG_H
#define MODEL_TRAIN_CONFIG_H

#include <stddef.h>
#include <stdint.h>

#include <tanhd/graph.h>

#include "base/error.h"
#include "features/feature_spec.h"

enum train_method {
    TRAIN_AUTO,
    TRAIN_PLAIN,
};

/* Zero or NULL leaves a part to the recipe. */
struct train_config {
    enum train_method kind;
    const char *layers;
    uint32_t members, steps, batch;
    double learning_rate;
    uint64_t seed;
    double coverage; /* The share of labels that intervals should hold, between 0 and 1. */

    /* With equations, the network stands for what they leave out. */
    const char *equations, *states, *parameters;
    int64_t time_unit;
    uint32_t substeps;
};

/* Fills in what is left to the recipe, and returns the network for rows of this shape, which the
 * caller releases with tanhd_graph_free(). NULL, with ERROR_CONFIG, if the recipe cannot serve such
 * rows or is past a limit. */
struct tanhd_graph *train_config_complete(struct train_config *config,
                                          const struct feature_spec *rows, struct error *err);

/* Fails as train_config_complete() would. */
int train_config_check(const struct train_config *config, const struct feature_spec *rows,
                       struct error *err);

#endif

/* A model's training keys, and the network that they describe. */
#ifndef LEARN_RECIPE_H
#define LEARN_RECIPE_H

#include <stddef.h>
#include <stdint.h>

#include <tanhd/graph.h>

#include "base/error.h"
#include "rows/row_recipe.h"

enum recipe_kind {
    RECIPE_AUTO,
    RECIPE_PLAIN,
};

/* Zero or NULL leaves a part to the recipe. */
struct recipe {
    enum recipe_kind kind;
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
struct tanhd_graph *recipe_complete(struct recipe *recipe, const struct row_recipe *rows,
                                    struct error *err);

/* Fails as recipe_complete() would. */
int recipe_check(const struct recipe *recipe, const struct row_recipe *rows, struct error *err);

#endif

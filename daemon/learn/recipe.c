#include "learn/recipe.h"

#include <stdio.h>

#define HIDDEN_LAYERS "dense(32, tanh), dense(32, tanh)"

static const struct recipe defaults[] = {
    [RECIPE_AUTO] = {.members = 10, .steps = 4000, .batch = 32, .learning_rate = 0.005},
    [RECIPE_PLAIN] = {.members = 1, .steps = 2000, .batch = 64, .learning_rate = 0.001},
};

static void fill_defaults(struct recipe *recipe, const struct tanhd_graph *graph)
{
    const struct recipe *usual = &defaults[recipe->kind];
    const size_t fitting = TANHD_MAX_PARAMETERS / tanhd_graph_parameters(graph);
    if (recipe->members == 0)
        recipe->members =
            fitting < usual->members && fitting > 0 ? (uint32_t)fitting : usual->members;
    recipe->steps = recipe->steps ? recipe->steps : usual->steps;
    recipe->batch = recipe->batch ? recipe->batch : usual->batch;
    if (recipe->learning_rate <= 0)
        recipe->learning_rate = usual->learning_rate;
}

static int check_graph(const struct tanhd_graph *graph, size_t members, size_t outputs,
                       struct error *err)
{
    if (tanhd_graph_outputs(graph) != outputs)
        return error_set(err, ERROR_CONFIG,
                         "layers: the last layer has %zu outputs, but the target needs %zu",
                         tanhd_graph_outputs(graph), outputs);
    if (members > TANHD_MAX_MEMBERS)
        return error_set(err, ERROR_CONFIG, "%zu members pass the limit of %d", members,
                         TANHD_MAX_MEMBERS);
    if (members * tanhd_graph_parameters(graph) > TANHD_MAX_PARAMETERS)
        return error_set(err, ERROR_CONFIG,
                         "layers: %zu members of %zu parameters pass the limit of %d in all",
                         members, tanhd_graph_parameters(graph), TANHD_MAX_PARAMETERS);
    return 0;
}

struct tanhd_graph *recipe_complete(struct recipe *recipe, const struct row_recipe *rows,
                                    struct error *err)
{
    const size_t outputs = row_recipe_labels(rows);
    char usual[sizeof HIDDEN_LAYERS + 32];
    snprintf(usual, sizeof usual, HIDDEN_LAYERS ", dense(%zu)", outputs);
    struct tanhd_error cause;
    struct tanhd_graph *graph =
        tanhd_graph_parse_lagged(recipe->layers ? recipe->layers : usual, row_recipe_features(rows),
                                 row_recipe_series_length(rows), &cause);
    if (!graph) {
        error_from_engine(err, ERROR_CONFIG, &cause);
        return NULL;
    }
    fill_defaults(recipe, graph);
    if (check_graph(graph, recipe->members, outputs, err) == 0)
        return graph;
    tanhd_graph_free(graph);
    return NULL;
}

int recipe_check(const struct recipe *recipe, const struct row_recipe *rows, struct error *err)
{
    struct recipe whole = *recipe;
    struct tanhd_graph *graph = recipe_complete(&whole, rows, err);
    const int result = graph ? 0 : -1;
    tanhd_graph_free(graph);
    return result;
}

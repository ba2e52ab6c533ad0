#include "learn/recipe.h"

#include <stdio.h>
#include <string.h>

#include <tanhd/dynamics.h>

#define HIDDEN_LAYERS "dense(32, tanh), dense(32, tanh)"

static const struct recipe defaults[] = {
    [RECIPE_AUTO] = {.members = 10, .steps = 4000, .batch = 32, .learning_rate = 0.005},
    [RECIPE_PLAIN] = {.members = 1, .steps = 2000, .batch = 64, .learning_rate = 0.001},
};

/* A step goes through the solver hundreds of times, and its batch is of stretches. */
static const struct recipe dynamic_defaults[] = {
    [RECIPE_AUTO] = {.members = 4, .steps = 3000, .batch = 16, .learning_rate = 0.05},
    [RECIPE_PLAIN] = {.members = 1, .steps = 2000, .batch = 16, .learning_rate = 0.005},
};

static void fill_defaults(struct recipe *recipe, const struct tanhd_graph *graph)
{
    const struct recipe *usual = &(recipe->equations ? dynamic_defaults : defaults)[recipe->kind];
    const size_t fitting = TANHD_MAX_PARAMETERS / tanhd_graph_parameters(graph);
    if (recipe->members == 0)
        recipe->members =
            fitting < usual->members && fitting > 0 ? (uint32_t)fitting : usual->members;
    recipe->steps = recipe->steps ? recipe->steps : usual->steps;
    recipe->batch = recipe->batch ? recipe->batch : usual->batch;
    if (recipe->learning_rate <= 0)
        recipe->learning_rate = usual->learning_rate;
}

static int check_batch(const struct tanhd_graph *graph, uint32_t batch, struct error *err)
{
    if (batch == 1 && strstr(tanhd_graph_text(graph), "batchnorm"))
        return error_set(err, ERROR_CONFIG, "layers: batchnorm needs a batch of at least 2 rows");
    return 0;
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

static struct tanhd_graph *parse_layers(const struct recipe *recipe, const struct row_recipe *rows,
                                        struct tanhd_error *cause)
{
    char usual[sizeof HIDDEN_LAYERS + 32];
    snprintf(usual, sizeof usual, HIDDEN_LAYERS ", dense(%zu)", row_recipe_labels(rows));
    return tanhd_graph_parse_lagged(recipe->layers ? recipe->layers : usual,
                                    row_recipe_features(rows), row_recipe_series_length(rows),
                                    cause);
}

/* Has room for more names than equations take, so that it is they which refuse too many. */
struct name_list {
    char text[4 * TANHD_MAX_STATES * (NAME_SIZE + 2)];
};

static void list_names(struct name_list *list, const struct row_channel *channels, size_t count)
{
    list->text[0] = '\0';
    for (size_t i = 0, length = 0; i < count && length + NAME_SIZE + 2 < sizeof list->text; i++)
        length += (size_t)sprintf(list->text + length, "%s%s", i ? ", " : "", channels[i].name);
}

static struct tanhd_graph *parse_equations(const struct recipe *recipe,
                                           const struct row_recipe *rows, struct tanhd_error *cause)
{
    struct name_list inputs, targets;
    list_names(&inputs, rows->inputs, rows->input_count);
    list_names(&targets, rows->targets, rows->target_count);
    const int64_t horizon = rows->horizon / rows->step;
    const struct tanhd_dynamics dynamics = {
        .states = recipe->states ? recipe->states : targets.text,
        .inputs = inputs.text,
        .targets = targets.text,
        .parameters = recipe->parameters,
        .equations = recipe->equations,
        .layers = recipe->layers,
        .step = (double)rows->step / (double)recipe->time_unit,
        .substeps = recipe->substeps,
        .history = (unsigned)rows->lags.count,
        .horizon = horizon < INT32_MAX ? (unsigned)horizon : INT32_MAX,
    };
    return tanhd_dynamics_parse(&dynamics, cause);
}

struct tanhd_graph *recipe_complete(struct recipe *recipe, const struct row_recipe *rows,
                                    struct error *err)
{
    struct tanhd_error cause;
    struct tanhd_graph *graph =
        (recipe->equations ? parse_equations : parse_layers)(recipe, rows, &cause);
    if (!graph) {
        error_from_engine(err, ERROR_CONFIG, &cause);
        return NULL;
    }
    fill_defaults(recipe, graph);
    if (check_batch(graph, recipe->batch, err) == 0 &&
        check_graph(graph, recipe->members, row_recipe_labels(rows), err) == 0)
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

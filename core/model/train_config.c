#include "model/train_config.h"

#include <stdio.h>
#include <string.h>

#include <tanhd/dynamics.h>

#define HIDDEN_LAYERS "dense(32, tanh), dense(32, tanh)"

static const struct train_config defaults[] = {
    [TRAIN_AUTO] = {.members = 10, .steps = 4000, .batch = 32, .learning_rate = 0.005},
    [TRAIN_PLAIN] = {.members = 1, .steps = 2000, .batch = 64, .learning_rate = 0.001},
};

/* A step goes through the solver hundreds of times, and its batch is of stretches. */
static const struct train_config dynamic_defaults[] = {
    [TRAIN_AUTO] = {.members = 4, .steps = 3000, .batch = 16, .learning_rate = 0.05},
    [TRAIN_PLAIN] = {.members = 1, .steps = 2000, .batch = 16, .learning_rate = 0.005},
};

static void fill_defaults(struct train_config *config, const struct tanhd_graph *graph)
{
    const struct train_config *usual =
        &(config->equations ? dynamic_defaults : defaults)[config->kind];
    const size_t fitting = TANHD_MAX_PARAMETERS / tanhd_graph_parameters(graph);
    if (config->members == 0)
        config->members =
            fitting < usual->members && fitting > 0 ? (uint32_t)fitting : usual->members;
    config->steps = config->steps ? config->steps : usual->steps;
    config->batch = config->batch ? config->batch : usual->batch;
    if (config->learning_rate <= 0)
        config->learning_rate = usual->learning_rate;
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

static struct tanhd_graph *parse_layers(const struct train_config *config,
                                        const struct feature_spec *rows, struct tanhd_error *cause)
{
    char usual[sizeof HIDDEN_LAYERS + 32];
    snprintf(usual, sizeof usual, HIDDEN_LAYERS ", dense(%zu)", feature_spec_labels(rows));
    return tanhd_graph_parse_lagged(config->layers ? config->layers : usual,
                                    feature_spec_features(rows), feature_spec_series_length(rows),
                                    cause);
}

/* Has room for more names than equations take, so that it is they which refuse too many. */
struct name_list {
    char text[4 * TANHD_MAX_STATES * (NAME_SIZE + 2)];
};

static void list_names(struct name_list *list, const struct channel_spec *channels, size_t count)
{
    list->text[0] = '\0';
    for (size_t i = 0, length = 0; i < count && length + NAME_SIZE + 2 < sizeof list->text; i++)
        length += (size_t)sprintf(list->text + length, "%s%s", i ? ", " : "", channels[i].name);
}

static struct tanhd_graph *parse_equations(const struct train_config *config,
                                           const struct feature_spec *rows,
                                           struct tanhd_error *cause)
{
    struct name_list inputs, targets;
    list_names(&inputs, rows->inputs, rows->input_count);
    list_names(&targets, rows->targets, rows->target_count);
    const int64_t horizon = rows->horizon / rows->step;
    const struct tanhd_dynamics dynamics = {
        .states = config->states ? config->states : targets.text,
        .inputs = inputs.text,
        .targets = targets.text,
        .parameters = config->parameters,
        .equations = config->equations,
        .layers = config->layers,
        .step = (double)rows->step / (double)config->time_unit,
        .substeps = config->substeps,
        .history = (unsigned)rows->lags.count,
        .horizon = horizon < INT32_MAX ? (unsigned)horizon : INT32_MAX,
    };
    return tanhd_dynamics_parse(&dynamics, cause);
}

struct tanhd_graph *train_config_complete(struct train_config *config,
                                          const struct feature_spec *rows, struct error *err)
{
    struct tanhd_error cause;
    struct tanhd_graph *graph =
        (config->equations ? parse_equations : parse_layers)(config, rows, &cause);
    if (!graph) {
        error_from_engine(err, ERROR_CONFIG, &cause);
        return NULL;
    }
    fill_defaults(config, graph);
    if (check_batch(graph, config->batch, err) == 0 &&
        check_graph(graph, config->members, feature_spec_labels(rows), err) == 0)
        return graph;
    tanhd_graph_free(graph);
    return NULL;
}

int train_config_check(const struct train_config *config, const struct feature_spec *rows,
                       struct error *err)
{
    struct train_config whole = *config;
    struct tanhd_graph *graph = train_config_complete(&whole, rows, err);
    const int result = graph ? 0 : -1;
    tanhd_graph_free(graph);
    return result;
}

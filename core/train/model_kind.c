#include "train/model_kind.h"

#include <stdlib.h>
#include <string.h>

const struct model_kind *model_kind(const struct train_config *config)
{
    if (config->equations)
        return config->method == TRAIN_AUTO ? &ode_kind : &plain_ode_kind;
    return config->method == TRAIN_AUTO ? &ensemble_kind : &plain_kind;
}

/* Of a large network there are only as many members as fit within the limit. */
static void fill_defaults(struct train_config *config, const struct tanhd_graph *graph)
{
    const struct train_config *usual = &model_kind(config)->defaults;
    const size_t fitting = TANHD_MAX_PARAMETERS / tanhd_graph_parameters(graph);
    if (config->members == 0)
        config->members =
            fitting < usual->members && fitting > 0 ? (uint32_t)fitting : usual->members;
    if (config->steps == 0)
        config->steps = usual->steps;
    if (config->batch == 0)
        config->batch = usual->batch;
    if (config->learning_rate <= 0)
        config->learning_rate = usual->learning_rate;
}

size_t model_kind_first_units(const struct tanhd_graph *graph)
{
    static const char dense[] = "dense(";
    const char *text = tanhd_graph_text(graph);
    return strncmp(text, dense, strlen(dense)) == 0 ? strtoul(text + strlen(dense), NULL, 10) : 0;
}

static int check_graph(const struct tanhd_graph *graph, const struct train_config *config,
                       const struct feature_spec *spec, struct error *err)
{
    const size_t members = config->members, outputs = spec->output_count;
    if (spec->is_auto && model_kind_first_units(graph) == 0)
        return error_set(err, ERROR_CONFIG,
                         "layers: with features = auto the first must be dense, since the number "
                         "of features changes");
    if (config->batch == 1 && strstr(tanhd_graph_text(graph), "batchnorm"))
        return error_set(err, ERROR_CONFIG, "layers: batchnorm needs a batch of at least 2 rows");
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

struct tanhd_graph *model_kind_build(struct train_config *config, const struct feature_spec *spec,
                                     const char **key, struct error *err)
{
    struct tanhd_error cause;
    struct tanhd_graph *graph = model_kind(config)->parse(config, spec, key, &cause);
    if (!graph) {
        error_from_engine(err, ERROR_CONFIG, &cause);
        return NULL;
    }
    fill_defaults(config, graph);
    if (check_graph(graph, config, spec, err) == 0)
        return graph;
    *key = "layers";
    tanhd_graph_free(graph);
    return NULL;
}

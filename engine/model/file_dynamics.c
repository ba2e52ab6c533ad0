#include "model/file_dynamics.h"

#include <stdio.h>
#include <stdlib.h>

#include "support/support.h"

json_t *dynamics_describe(const struct dynamics *dynamics)
{
    json_t *object =
        json_pack("{sf si si si}", "step", dynamics->step, "substeps", dynamics->system.substeps,
                  "history", (int)dynamics->history, "horizon", (int)dynamics->horizon);
    int failed = 0;
    for (size_t i = 0; i < TEXTS; i++)
        failed |= json_object_set_new(object, dynamics_list_names[i],
                                      json_string(dynamics->text + dynamics->lists[i]));
    char *text = failed ? NULL : json_dumps(object, JSON_COMPACT);
    json_t *description = json_string(text);
    json_decref(object);
    free(text);
    return description;
}

struct tanhd_graph *dynamics_read(const char *description, const char *layers,
                                  struct tanhd_error *err)
{
    struct tanhd_dynamics given = {.layers = layers};
    struct tanhd_graph *graph = NULL;
    json_t *object = json_loads(description, JSON_REJECT_DUPLICATES, NULL);
    if (json_unpack(object, "{ss ss ss ss ss sF si si si !}", "states", &given.states, "inputs",
                    &given.inputs, "targets", &given.targets, "parameters", &given.parameters,
                    "equations", &given.equations, "step", &given.step, "substeps", &given.substeps,
                    "history", &given.history, "horizon", &given.horizon) == 0)
        graph = tanhd_dynamics_parse(&given, err);
    else
        fail_with(err, TANHD_INVALID, "its \"" DYNAMICS_KEY "\" is malformed");
    json_decref(object);
    return graph;
}

struct listing {
    struct tensor *tensors;
    size_t count;
    char prefix[32];
};

/* A vector has 0 columns. Empty tensors are left out. */
static void list(struct listing *listing, const char *name, const float *values, int rows,
                 int columns)
{
    if (rows > 0 && listing->tensors) {
        struct tensor *tensor = &listing->tensors[listing->count];
        *tensor =
            (struct tensor){.sizes = {(size_t)rows, (size_t)columns}, .values = (float *)values};
        snprintf(tensor->name, sizeof tensor->name, "%s%s", listing->prefix, name);
    }
    listing->count += rows > 0;
}

static void list_member(struct listing *listing, const struct system *system, unsigned member,
                        const float *parameters)
{
    for (int l = 0; l < system->layer_count; l++) {
        const struct system_layer layer = system->layers[l];
        const int biases = layer.weights + layer.outputs * layer.inputs;
        snprintf(listing->prefix, sizeof listing->prefix, "members.%hu.layers.%hu.",
                 (unsigned short)member, (unsigned short)l);
        list(listing, "weight", parameters + layer.weights, layer.outputs, layer.inputs);
        list(listing, "bias", parameters + biases, layer.outputs, 0);
    }
    snprintf(listing->prefix, sizeof listing->prefix, "members.%u.", member);
    list(listing, "parameters", parameters + system->network_size, system->physical, 0);
    list(listing, "noise", parameters + shared_size(system), NOISES, 0);
}

size_t dynamics_tensors(const struct tanhd_model_parts *parts, struct tensor *tensors)
{
    const struct system *system = &parts->graph->dynamics.system;
    const struct system_numbers *numbers = &parts->graph->dynamics.numbers;
    struct listing listing = {tensors, 0, DYNAMICS_KEY "."};
    list(&listing, "state.offset", numbers->state_offset, system->states, 0);
    list(&listing, "state.scale", numbers->state_scale, system->states, 0);
    list(&listing, "input.offset", numbers->input_offset, system->inputs, 0);
    list(&listing, "input.scale", numbers->input_scale, system->inputs, 0);
    list(&listing, "net.scale", numbers->net_scale, system->nets, 0);
    list(&listing, "parameter.scale", numbers->physical_scale, system->physical, 0);
    for (unsigned m = 0; m < parts->members; m++)
        list_member(&listing, system, m, parts->parameters + m * parts->graph->packed_size);
    return listing.count;
}

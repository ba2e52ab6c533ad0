/* The model file, as docs/model-file.md describes it. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "model/model.h"
#include "model/safetensors.h"
#include "support/support.h"

#define FORMAT "tanhd"
#define FORMAT_VERSION 2
#define DYNAMICS_KEY "dynamics"

/* Every other key of the metadata is a note. */
static const char *const own_keys[] = {
    "format", "format_version", "layers", "inputs",   "members",
    "task",   "clamp",          "linear", "checksum",
};

/* A new JSON string that describes the graph's equations, or NULL. */
static json_t *dynamics_describe(const struct dynamics *dynamics)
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

/* The graph of such a description, with the scales still to be read; or NULL. */
static struct tanhd_graph *dynamics_read(const char *description, const char *layers,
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

/* Lists the scales and every member's parameters, unless `tensors` is NULL. Returns how many. */
static size_t dynamics_tensors(const struct tanhd_model_parts *parts, struct tensor *tensors)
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

/* A model without equations may have a note by the name that they go under. */
static bool is_own_key(const struct tanhd_graph *graph, const char *key)
{
    if (tanhd_graph_is_dynamic(graph) && strcmp(key, DYNAMICS_KEY) == 0)
        return true;
    for (size_t i = 0; i < COUNT_OF(own_keys); i++)
        if (strcmp(key, own_keys[i]) == 0)
            return true;
    return false;
}

/* The oldest format that holds the model, so that older releases read all that they can run. */
static int format_for(const struct tanhd_graph *graph)
{
    return graph_is_dense_text(graph) && !tanhd_graph_is_dynamic(graph) ? 1 : 2;
}

static size_t tensor_count(const struct tanhd_model_parts *parts)
{
    const size_t linear_maps = 2;
    size_t count = MODEL_ARRAYS - (parts->has_linear ? 0 : linear_maps);
    struct node_array arrays[MAX_NODE_ARRAYS];
    for (size_t i = 0; i < parts->graph->node_count; i++)
        count += parts->members * node_arrays(&parts->graph->nodes[i], arrays);
    return count + (tanhd_graph_is_dynamic(parts->graph) ? dynamics_tensors(parts, NULL) : 0);
}

/* In the shape that PyTorch gives it. */
static struct tensor weights_tensor(const struct node *node)
{
    const struct convolution *c = &node->convolution;
    if (node->kind != NODE_CONV)
        return (struct tensor){.sizes = {node->units, node->fan}};
    if (node->is_planar)
        return (struct tensor){.sizes = {c->filters, c->channels, c->tall, c->wide}};
    return (struct tensor){.sizes = {c->filters, c->channels, c->wide}};
}

/* Returns the place after the node's tensors. */
static struct tensor *list_node(const struct node *node, size_t member, const float *parameters,
                                struct tensor *next)
{
    struct node_array arrays[MAX_NODE_ARRAYS];
    const size_t count = node_arrays(node, arrays);
    for (size_t i = 0; i < count; i++, next++) {
        *next = i == 0 ? weights_tensor(node) : (struct tensor){.sizes = {node->units}};
        next->values = (float *)parameters + arrays[i].packed;
        snprintf(next->name, sizeof next->name, "members.%u.layers.%u.%s", (unsigned)member,
                 (unsigned)node->layer, arrays[i].name);
    }
    return next;
}

/* Returns the tensors of a model in the file's order, pointing into its parts; or NULL. */
static struct tensor *list_tensors(struct tanhd_model_parts parts)
{
    struct tensor *tensors = calloc(tensor_count(&parts), sizeof *tensors), *next = tensors;
    if (!tensors)
        return NULL;
    struct model_array arrays[MODEL_ARRAYS];
    model_arrays(&parts, arrays);
    for (const struct model_array *array = arrays; array < arrays + MODEL_ARRAYS; array++) {
        if (array->count == 0)
            continue;
        *next = (struct tensor){"", true, {array->count}, (double *)*array->values};
        if (array->rows > 0) {
            next->sizes[0] = array->rows;
            next->sizes[1] = array->count / array->rows;
        }
        snprintf(next->name, sizeof next->name, "%s", array->name);
        next++;
    }
    const struct tanhd_graph *graph = parts.graph;
    if (tanhd_graph_is_dynamic(graph))
        dynamics_tensors(&parts, next);
    for (size_t m = 0; m < parts.members; m++)
        for (size_t i = 0; i < graph->node_count; i++)
            next = list_node(&graph->nodes[i], m, parts.parameters + m * graph->packed_size, next);
    return tensors;
}

static const char *task_of(const struct tanhd_model_parts *parts)
{
    return tanhd_graph_is_dynamic(parts->graph) ? DYNAMICS_KEY
           : parts->classifies                  ? "classification"
                                                : "regression";
}

static json_t *write_metadata(const struct tanhd_model_parts *parts, struct tanhd_error *err)
{
    json_t *metadata =
        json_pack("{ss so ss so so ss ss ss}", "format", FORMAT, "format_version",
                  json_sprintf("%d", format_for(parts->graph)), "layers", parts->graph->text,
                  "inputs", json_sprintf("%zu", parts->graph->inputs), "members",
                  json_sprintf("%zu", parts->members), "task", task_of(parts), "clamp",
                  parts->clamp ? "true" : "false", "linear", parts->has_linear ? "true" : "false");
    if (tanhd_graph_is_dynamic(parts->graph) &&
        json_object_set_new(metadata, DYNAMICS_KEY, dynamics_describe(&parts->graph->dynamics)) <
            0) {
        fail_with(err, TANHD_INVALID, "the equations or their names are not UTF-8");
        json_decref(metadata);
        return NULL;
    }
    if (!metadata)
        fail_no_memory(err);
    for (size_t i = 0; metadata && i < parts->note_count; i++) {
        const struct tanhd_note *note = &parts->notes[i];
        if (is_own_key(parts->graph, note->key) || json_object_get(metadata, note->key) ||
            json_object_set_new(metadata, note->key, json_string(note->value)) < 0) {
            fail_with(err, TANHD_INVALID,
                      "the note \"%s\" has a key that is taken, or is not UTF-8", note->key);
            json_decref(metadata);
            return NULL;
        }
    }
    return metadata;
}

void *tanhd_model_save(const struct tanhd_model *model, size_t *size, struct tanhd_error *err)
{
    struct tanhd_model_parts parts;
    float *restored;
    json_t *metadata = write_metadata(&model->parts, err);
    if (!metadata)
        return NULL;
    struct tensor *tensors =
        model_whole_parts(model, &parts, &restored, err) == 0 ? list_tensors(parts) : NULL;
    void *file = NULL;
    if (tensors)
        file = safetensors_write(tensors, tensor_count(&model->parts), metadata, size, err);
    else
        fail_no_memory(err);
    free(tensors);
    free(restored);
    json_decref(metadata);
    return file;
}

/* A model's parts while they are read, and the memory that they point to. */
struct loader {
    struct safetensors file;
    struct tanhd_model_parts parts;
    struct tanhd_graph *graph;
    float *parameters;
    double *numbers[MODEL_ARRAYS];
    struct tanhd_note *notes;
    struct tensor *tensors;
};

static const char *text_of(const struct loader *loader, const char *key)
{
    const char *text = json_string_value(json_object_get(loader->file.metadata, key));
    return text ? text : "";
}

static size_t number_of(const struct loader *loader, const char *key)
{
    return strtoul(text_of(loader, key), NULL, 10);
}

static int read_shape(struct loader *loader, struct tanhd_error *err)
{
    const size_t version = number_of(loader, "format_version");
    if (strcmp(text_of(loader, "format"), FORMAT) != 0 || version == 0)
        return fail_with(err, TANHD_CORRUPT, "a safetensors file, but not a tanhd model");
    if (version > FORMAT_VERSION)
        return fail_with(
            err, TANHD_TOO_NEW,
            "the model file has format %zu and this release reads up to %d; upgrade tanhd", version,
            FORMAT_VERSION);
    const char *layers = text_of(loader, "layers");
    loader->graph = strcmp(text_of(loader, "task"), DYNAMICS_KEY) == 0
                        ? dynamics_read(text_of(loader, DYNAMICS_KEY), layers, err)
                        : tanhd_graph_parse(layers, number_of(loader, "inputs"), err);
    if (!loader->graph)
        return -1;
    loader->parts.graph = loader->graph;
    loader->parts.members = number_of(loader, "members");
    loader->parts.classifies = strcmp(text_of(loader, "task"), "classification") == 0;
    loader->parts.clamp = strcmp(text_of(loader, "clamp"), "true") == 0;
    loader->parts.has_linear = strcmp(text_of(loader, "linear"), "true") == 0;
    return model_check_size(&loader->parts, err);
}

static int read_tensors(struct loader *loader, struct tanhd_error *err)
{
    struct tanhd_model_parts *parts = &loader->parts;
    struct model_array arrays[MODEL_ARRAYS];
    model_arrays(parts, arrays);
    for (size_t i = 0; i < MODEL_ARRAYS; i++) {
        *arrays[i].values = loader->numbers[i] = calloc(arrays[i].count + 1, sizeof(double));
        if (!loader->numbers[i])
            return fail_no_memory(err);
    }
    parts->parameters = loader->parameters = new_floats(parts->members * parts->graph->packed_size);
    loader->tensors = loader->parameters ? list_tensors(*parts) : NULL;
    if (!loader->tensors)
        return fail_no_memory(err);
    return safetensors_read(&loader->file, loader->tensors, tensor_count(parts), err);
}

static int read_notes(struct loader *loader, struct tanhd_error *err)
{
    loader->notes = calloc(json_object_size(loader->file.metadata), sizeof *loader->notes);
    if (!loader->notes)
        return fail_no_memory(err);
    loader->parts.notes = loader->notes;
    const char *key;
    json_t *value;
    json_object_foreach (loader->file.metadata, key, value) {
        if (!is_own_key(loader->graph, key))
            loader->notes[loader->parts.note_count++] =
                (struct tanhd_note){key, json_string_value(value)};
    }
    return 0;
}

struct tanhd_model *tanhd_model_load(const void *file, size_t size, struct tanhd_error *err)
{
    struct loader loader = {0};
    struct tanhd_model *model = NULL;
    if (safetensors_open(&loader.file, file, size, err) < 0)
        goto done;
    if (read_shape(&loader, err) < 0)
        goto done;
    if (read_tensors(&loader, err) < 0)
        goto done;
    if (read_notes(&loader, err) < 0)
        goto done;
    model = tanhd_model_create(&loader.parts, err);

done:
    safetensors_close(&loader.file);
    tanhd_graph_free(loader.graph);
    free(loader.parameters);
    for (size_t i = 0; i < MODEL_ARRAYS; i++)
        free(loader.numbers[i]);
    free(loader.notes);
    free(loader.tensors);

    if (!model && err->code == TANHD_INVALID) {
        const struct tanhd_error cause = *err;
        fail_with(err, TANHD_CORRUPT, "the model file is damaged: %s", cause.message);
    }
    return model;
}

#include "model/model.h"

#include <stdlib.h>
#include <string.h>

#include "support/support.h"

void model_arrays(struct tanhd_model_parts *parts, struct model_array arrays[MODEL_ARRAYS])
{
    const size_t inputs = parts->graph->inputs, outputs = tanhd_graph_outputs(parts->graph);
    const size_t blended = parts->members + parts->has_linear;
    const size_t map = parts->has_linear ? outputs * (inputs + 1) : 0;
    const struct model_array all[MODEL_ARRAYS] = {
        {"shares", &parts->shares, blended, 0, 1 / (double)blended, false},
        {"input.offset", &parts->input_offset, inputs, 0, 0, false},
        {"input.scale", &parts->input_scale, inputs, 0, 1, false},
        {"input.low", &parts->input_low, inputs, 0, -INFINITY, true},
        {"input.high", &parts->input_high, inputs, 0, INFINITY, true},
        {"output.offset", &parts->output_offset, outputs, 0, 0, false},
        {"output.scale", &parts->output_scale, outputs, 0, 1, false},
        {"shortcut", &parts->shortcut, map, outputs, 0, false},
        {"linear", &parts->linear, map, outputs, 0, false},
    };
    memcpy(arrays, all, sizeof all);
}

int model_check_size(const struct tanhd_model_parts *parts, struct tanhd_error *err)
{
    const size_t map = tanhd_graph_outputs(parts->graph) * (parts->graph->inputs + 1);
    if (parts->has_linear && map > TANHD_MAX_PARAMETERS)
        return fail_with(err, TANHD_INVALID, "a linear map of %zu values passes the limit of %d",
                         map, TANHD_MAX_PARAMETERS);
    if (tanhd_graph_is_dynamic(parts->graph) &&
        (parts->has_linear || parts->classifies || parts->graph->dynamics.segments > 0))
        return fail_with(err, TANHD_INVALID,
                         "a model of equations has no linear maps, classes or stretches");
    return graph_check_members(parts->graph, parts->members, TANHD_MAX_MEMBERS, err);
}

static int copy_numbers(struct tanhd_model *model, struct tanhd_error *err)
{
    struct model_array arrays[MODEL_ARRAYS];
    model_arrays(&model->parts, arrays);
    size_t total = 0;
    for (size_t a = 0; a < MODEL_ARRAYS; a++)
        total += arrays[a].count;
    double *next = model->numbers = calloc(total, sizeof *next);
    if (!next)
        return fail_no_memory(err);
    for (const struct model_array *array = arrays; array < arrays + MODEL_ARRAYS; array++) {
        for (size_t i = 0; i < array->count; i++) {
            next[i] = *array->values ? (*array->values)[i] : array->fallback;
            if (isnan(next[i]) || (isinf(next[i]) && !array->unbounded))
                return fail_with(err, TANHD_INVALID, "%s[%zu] is not finite", array->name, i);
        }
        *array->values = array->count ? next : NULL;
        next += array->count;
    }
    return 0;
}

static int check_numbers(const struct tanhd_model_parts *parts, struct tanhd_error *err)
{
    double shares = 0;
    for (size_t i = 0; i < parts->members + parts->has_linear; i++)
        shares += parts->shares[i];
    if (fabs(shares - 1) > 1e-6)
        return fail_with(err, TANHD_INVALID, "the members' shares sum to %g, not 1", shares);
    for (size_t i = 0; i < parts->graph->inputs; i++) {
        if (parts->input_scale[i] == 0)
            return fail_with(err, TANHD_INVALID, "input.scale[%zu] is 0", i);
        if (parts->input_low[i] > parts->input_high[i])
            return fail_with(err, TANHD_INVALID, "input.low[%zu] is above input.high[%zu]", i, i);
    }
    return 0;
}

static int copy_parameters(struct tanhd_model *model, struct tanhd_error *err)
{
    const struct tanhd_graph *graph = &model->graph;
    const size_t members = model->parts.members, count = members * graph->packed_size;
    model->packed = new_floats(count);
    model->padded = new_floats(members * graph->padded_size);
    if (!model->packed || !model->padded)
        return fail_no_memory(err);
    model->parts.parameters = memcpy(model->packed, model->parts.parameters, count * sizeof(float));
    for (size_t i = 0; i < count; i++)
        if (!isfinite(model->packed[i]))
            return fail_with(err, TANHD_INVALID, "member %zu has a parameter that is not finite",
                             i / graph->packed_size);
    for (size_t i = 0; i < members; i++)
        graph_pad(graph, model->packed + i * graph->packed_size,
                  model->padded + i * graph->padded_size);
    return 0;
}

/* The notes and their texts go in one allocation. */
static int copy_notes(struct tanhd_model *model, struct tanhd_error *err)
{
    const struct tanhd_note *notes = model->parts.notes;
    const size_t count = model->parts.note_count;
    size_t bytes = (count + 1) * sizeof *notes;
    for (size_t i = 0; i < count; i++)
        bytes += strlen(notes[i].key) + strlen(notes[i].value) + 2;
    model->parts.notes = model->notes = malloc(bytes);
    if (!model->notes)
        return fail_no_memory(err);
    char *text = (char *)(model->notes + count);
    for (size_t i = 0; i < count; i++) {
        model->notes[i].key = text;
        text = stpcpy(text, notes[i].key) + 1;
        model->notes[i].value = text;
        text = stpcpy(text, notes[i].value) + 1;
    }
    return 0;
}

struct tanhd_model *tanhd_model_create(const struct tanhd_model_parts *parts,
                                       struct tanhd_error *err)
{
    if (!parts->graph || !parts->parameters) {
        fail_with(err, TANHD_INVALID, "a model needs a graph and parameters");
        return NULL;
    }
    if (model_check_size(parts, err) < 0)
        return NULL;
    struct tanhd_model *model = calloc_or_fail(1, sizeof *model, err);
    if (!model)
        return NULL;
    model->graph = *parts->graph;
    if (parts->classifies)
        graph_imply_softmax(&model->graph);
    model->parts = *parts;
    model->parts.graph = &model->graph;
    if (copy_numbers(model, err) < 0 || check_numbers(&model->parts, err) < 0 ||
        copy_parameters(model, err) < 0 || copy_notes(model, err) < 0) {
        tanhd_model_free(model);
        return NULL;
    }
    return model;
}

void tanhd_model_free(struct tanhd_model *model)
{
    if (!model)
        return;
    free(model->packed);
    free(model->padded);
    free(model->numbers);
    free(model->notes);
    free(model);
}

const struct tanhd_model_parts *tanhd_model_parts(const struct tanhd_model *model)
{
    return &model->parts;
}

/* Equations are solved from the packed parameters, and are small. */
void tanhd_model_trim(struct tanhd_model *model)
{
    if (tanhd_graph_is_dynamic(&model->graph))
        return;
    free(model->packed);
    model->parts.parameters = model->packed = NULL;
}

int model_whole_parts(const struct tanhd_model *model, struct tanhd_model_parts *parts,
                      float **restored, struct tanhd_error *err)
{
    const struct tanhd_graph *graph = &model->graph;
    *parts = model->parts;
    *restored = NULL;
    if (parts->parameters)
        return 0;
    parts->parameters = *restored = new_floats(parts->members * graph->packed_size);
    if (!*restored)
        return fail_no_memory(err);
    for (size_t i = 0; i < parts->members; i++)
        graph_unpad(graph, model->padded + i * graph->padded_size,
                    *restored + i * graph->packed_size);
    return 0;
}

const char *tanhd_model_note(const struct tanhd_model *model, const char *key)
{
    for (size_t i = 0; i < model->parts.note_count; i++)
        if (strcmp(model->notes[i].key, key) == 0)
            return model->notes[i].value;
    return NULL;
}

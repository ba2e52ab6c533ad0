/* What model/predictor.c computes, as ONNX operators. Use only those that TensorRT has. */
#include <float.h>
#include <stdlib.h>

#include <tanhd/onnx.h>

#include "graph/graph.h"
#include "model/model.h"
#include "onnx/writer.h"
#include "support/support.h"

static const char *const activation_types[] = {
    [ACTIVATION_TANH] = "Tanh", [ACTIVATION_RELU] = "Relu", [ACTIVATION_SIGMOID] = "Sigmoid"};

/* ONNX has channels first. One dimension goes as two, which is all that TensorRT takes. */
static struct tensor convolve(struct onnx *onnx, const struct node *node, const float *weights,
                              struct tensor x)
{
    const struct convolution *c = &node->convolution;
    x = onnx_reshape(onnx, x, (size_t[]){c->height, c->width, c->channels}, 3);
    x = onnx_transpose(onnx, x, (size_t[]){0, 3, 1, 2}, 4);
    x = onnx_conv(onnx, x, weights, weights + node->units * node->fan,
                  (size_t[]){c->filters, c->channels, c->tall, c->wide});
    x = onnx_transpose(onnx, x, (size_t[]){0, 2, 3, 1}, 4);
    return onnx_reshape(onnx, x, &node->outputs, 1);
}

/* The operator's default epsilon is BATCHNORM_EPSILON. */
static struct tensor normalise(struct onnx *onnx, const struct node *node, const float *parameters,
                               struct tensor x)
{
    struct node_array arrays[MAX_NODE_ARRAYS];
    struct tensor operands[1 + MAX_NODE_ARRAYS];
    const size_t count = node_arrays(node, arrays);
    operands[0] = onnx_reshape(onnx, x, (size_t[]){node->units, 1, 1}, 3);
    for (size_t i = 0; i < count; i++)
        operands[1 + i] = onnx_constant(onnx, parameters + arrays[i].packed, &node->units, 1);
    x = onnx_apply(onnx, "BatchNormalization", operands, 1 + count);
    return onnx_reshape(onnx, x, &node->outputs, 1);
}

static struct tensor interleave_series(struct onnx *onnx, const struct node *node, struct tensor x)
{
    x = onnx_reshape(onnx, x, (size_t[]){node->units, node->outputs / node->units}, 2);
    x = onnx_transpose(onnx, x, (size_t[]){0, 2, 1}, 3);
    return onnx_reshape(onnx, x, &node->outputs, 1);
}

/* `values` has a tensor for each of the graph's values so far. */
static struct tensor apply_node(struct onnx *onnx, const struct node *node, const float *parameters,
                                const struct tensor *values)
{
    const struct tensor x = values[node->source];
    const float *weights = parameters + node->packed;
    switch (node->kind) {
    case NODE_DENSE:
        return onnx_dense(onnx, x, weights, weights + node->units * node->fan, node->fan,
                          node->units);
    case NODE_CONV:
        return convolve(onnx, node, weights, x);
    case NODE_BATCHNORM:
        return normalise(onnx, node, parameters, x);
    case NODE_SOFTMAX:
        return onnx_unary(onnx, "Softmax", x);
    case NODE_SERIES:
        return interleave_series(onnx, node, x);
    case NODE_ADD:
        return onnx_binary(onnx, "Add", x, values[node->addend]);
    case NODE_FORK:
        break;
    }
    return x;
}

/* Turns [rows][inputs] into [rows][outputs]. `parameters` are in the public layout. */
static struct tensor apply_network(struct onnx *onnx, const struct tanhd_graph *graph,
                                   const float *parameters, struct tensor x)
{
    struct tensor values[COUNT_OF(graph->nodes) + 1] = {x};
    for (const struct node *node = graph->nodes; node < graph->nodes + graph->node_count; node++) {
        x = apply_node(onnx, node, parameters, values);
        if (node->activation != ACTIVATION_NONE)
            x = onnx_unary(onnx, activation_types[node->activation], x);
        values[node->result] = x;
    }
    return x;
}

struct exporter {
    const struct tanhd_model_parts *parts;
    size_t inputs, outputs;
    struct onnx onnx;
    float *floats;     /* Room for the largest constant that is converted from doubles. */
    const char *unfit; /* What float32 could not hold, or NULL. */
};

static float narrow(struct exporter *exporter, double value, const char *what)
{
    if (fabs(value) <= FLT_MAX)
        return (float)value;
    exporter->unfit = what;
    return 0;
}

/* Applies an operator to each row of `x` and the first `count` of the exporter's floats. */
static struct tensor with_floats(struct exporter *exporter, const char *type, struct tensor x,
                                 size_t count)
{
    const struct tensor row =
        onnx_constant(&exporter->onnx, exporter->floats, (size_t[]){1, count}, 2);
    return onnx_binary(&exporter->onnx, type, x, row);
}

static struct tensor with_doubles(struct exporter *exporter, const char *type, struct tensor x,
                                  const double *values, size_t count, const char *what)
{
    for (size_t i = 0; i < count; i++)
        exporter->floats[i] = narrow(exporter, values[i], what);
    return with_floats(exporter, type, x, count);
}

static struct tensor with_scales(struct exporter *exporter, const char *type, struct tensor x,
                                 const double *scales, size_t count, const char *what)
{
    for (size_t i = 0; i < count; i++)
        if (scales[i] != 0 && fabs(scales[i]) < FLT_MIN)
            exporter->unfit = what;
    return with_doubles(exporter, type, x, scales, count, what);
}

/* The offset goes in two parts, its float32 and the rest, so that a small change on a large offset
 * loses no more than it did on entering the matrix. */
static struct tensor scale_features(struct exporter *exporter, struct tensor x)
{
    const double *offsets = exporter->parts->input_offset;
    x = with_doubles(exporter, "Sub", x, offsets, exporter->inputs, "an input's offset");
    for (size_t i = 0; !exporter->unfit && i < exporter->inputs; i++)
        exporter->floats[i] = (float)(offsets[i] - exporter->floats[i]);
    x = with_floats(exporter, "Sub", x, exporter->inputs);
    return with_scales(exporter, "Div", x, exporter->parts->input_scale, exporter->inputs,
                       "an input's scale");
}

/* One end of an input's learned range, once scaled. A negative scale turns the range around. */
static float scaled_end(const struct tanhd_model_parts *parts, size_t i, bool upper, bool widely)
{
    const double low = parts->input_low[i], high = parts->input_high[i];
    const double margin = widely ? high - low : 0;
    const double end = upper == (parts->input_scale[i] > 0) ? high + margin : low - margin;
    const double scaled = (end - parts->input_offset[i]) / parts->input_scale[i];
    return (float)fmax(-FLT_MAX, fmin(scaled, FLT_MAX));
}

/* Clip would take only one range for all columns. */
static struct tensor clamp(struct exporter *exporter, struct tensor x, bool widely)
{
    for (int upper = 0; exporter->parts->clamp && upper <= 1; upper++) {
        for (size_t i = 0; i < exporter->inputs; i++)
            exporter->floats[i] = scaled_end(exporter->parts, i, upper, widely);
        x = with_floats(exporter, upper ? "Min" : "Max", x, exporter->inputs);
    }
    return x;
}

static struct tensor apply_map(struct exporter *exporter, struct tensor x, const double *map)
{
    const size_t inputs = exporter->inputs, outputs = exporter->outputs;
    float *weights = exporter->floats, *biases = weights + outputs * inputs;
    for (size_t o = 0; o < outputs; o++, map += inputs + 1) {
        for (size_t i = 0; i < inputs; i++)
            weights[o * inputs + i] = narrow(exporter, map[i], "a linear map");
        biases[o] = narrow(exporter, map[inputs], "a linear map");
    }
    return onnx_dense(&exporter->onnx, x, weights, biases, inputs, outputs);
}

static struct tensor blend_members(struct exporter *exporter, struct tensor scaled)
{
    const struct tanhd_model_parts *parts = exporter->parts;
    const float *parameters = parts->parameters;
    struct onnx *onnx = &exporter->onnx;
    const struct tensor narrowly = clamp(exporter, scaled, false);
    struct tensor widely = scaled, shortcut = scaled, blend = {0};
    if (parts->has_linear) {
        widely = clamp(exporter, scaled, true);
        shortcut = apply_map(exporter, widely, parts->shortcut);
    }
    for (size_t m = 0; m < parts->members + parts->has_linear; m++) {
        if (parts->shares[m] == 0)
            continue;
        const bool is_network = m < parts->members;
        struct tensor own =
            is_network ? apply_network(onnx, parts->graph,
                                       parameters + m * parts->graph->packed_size, narrowly)
                       : apply_map(exporter, widely, parts->linear);
        if (is_network && parts->has_linear)
            own = onnx_binary(onnx, "Add", own, shortcut);
        if (parts->classifies)
            own = onnx_unary(onnx, "Softmax", own);
        own = with_doubles(exporter, "Mul", own, &parts->shares[m], 1, "a member's share");
        blend = *blend.name ? onnx_binary(onnx, "Add", blend, own) : own;
    }
    return blend;
}

static void give_values(struct exporter *exporter, struct tensor y, const double *widths)
{
    const struct tanhd_model_parts *parts = exporter->parts;
    const size_t count = exporter->outputs;
    y = with_scales(exporter, "Mul", y, parts->output_scale, count, "a target's scale");
    y = with_doubles(exporter, "Add", y, parts->output_offset, count, "a target's offset");
    onnx_output(&exporter->onnx, "values", y, count);
    for (int upper = 0; widths && upper <= 1; upper++)
        onnx_output(&exporter->onnx, upper ? "high" : "low",
                    with_doubles(exporter, upper ? "Add" : "Sub", y, widths, count, "an interval"),
                    count);
}

static void write_model(struct exporter *exporter, const struct tanhd_onnx_extras *extras)
{
    struct onnx *onnx = &exporter->onnx;
    const struct tensor features = onnx_input(onnx, "features", exporter->inputs);
    const struct tensor blend = blend_members(exporter, scale_features(exporter, features));
    if (exporter->parts->classifies)
        onnx_output(onnx, "probabilities", blend, exporter->outputs);
    else
        give_values(exporter, blend, extras->widths);
    onnx_end_graph(onnx);
    onnx_notes(onnx, exporter->parts->notes, exporter->parts->note_count);
    onnx_notes(onnx, extras->notes, extras->note_count);
}

void *tanhd_model_to_onnx(const struct tanhd_model *model, const struct tanhd_onnx_extras *extras,
                          size_t *size, struct tanhd_error *err)
{
    if (tanhd_graph_is_dynamic(&model->graph)) {
        fail_with(err, TANHD_INVALID,
                  "a model of equations has no ONNX form, as it estimates a state and integrates "
                  "from it; export it as safetensors");
        return NULL;
    }
    struct tanhd_model_parts whole, *parts = &whole;
    float *restored;
    if (model_whole_parts(model, parts, &restored, err) < 0)
        return NULL;
    const size_t inputs = parts->graph->inputs, outputs = tanhd_graph_outputs(parts->graph);
    struct exporter exporter = {
        .parts = parts,
        .inputs = inputs,
        .outputs = outputs,
        .floats = new_floats(parts->has_linear ? outputs * (inputs + 1) : larger(inputs, outputs)),
    };
    if (!exporter.floats) {
        free(restored);
        fail_no_memory(err);
        return NULL;
    }
    write_model(&exporter, extras ? extras : &(struct tanhd_onnx_extras){0});
    free(exporter.floats);
    free(restored);
    void *file = onnx_finish(&exporter.onnx, size);
    if (file && !exporter.unfit)
        return file;
    free(file);
    if (exporter.unfit)
        fail_with(err, TANHD_INVALID,
                  "%s is beyond the range of float32, which ONNX files use; rescale the data",
                  exporter.unfit);
    else
        fail_no_memory(err);
    return NULL;
}

#include "model/predictor.h"

#include <stdlib.h>

#include "support/support.h"

struct tanhd_predictor *tanhd_predictor_create(const struct tanhd_model *model,
                                               struct tanhd_error *err)
{
    struct tanhd_predictor *predictor = calloc(1, sizeof *predictor);
    if (!predictor) {
        fail_no_memory(err);
        return NULL;
    }
    predictor->model = model;
    predictor->wide = calloc(model->graph.inputs, sizeof *predictor->wide);
    predictor->shortcut = new_floats(tanhd_graph_outputs(&model->graph));
    predictor->linear = new_floats(tanhd_graph_outputs(&model->graph));
    if (!predictor->wide || !predictor->shortcut || !predictor->linear)
        fail_no_memory(err);
    else if (cpu_device_init(&predictor->device, &model->graph, cpu_fastest_ops(), 1, err) == 0)
        return predictor;
    tanhd_predictor_free(predictor);
    return NULL;
}

void tanhd_predictor_free(struct tanhd_predictor *predictor)
{
    if (!predictor)
        return;
    cpu_device_release(&predictor->device);
    free(predictor->wide);
    free(predictor->shortcut);
    free(predictor->linear);
    free(predictor);
}

/* In doubles, so that a small change on a large offset survives. */
static double scale_feature(const struct tanhd_model_parts *parts, size_t i, double x, bool widely)
{
    const double low = parts->input_low[i], high = parts->input_high[i];
    const double margin = widely ? high - low : 0;
    if (parts->clamp && x < low - margin)
        x = low - margin;
    if (parts->clamp && x > high + margin)
        x = high + margin;
    return (x - parts->input_offset[i]) / parts->input_scale[i];
}

static void apply_map(const double *map, const double *x, size_t inputs, size_t outputs, float *y)
{
    for (size_t o = 0; o < outputs; o++, map += inputs + 1) {
        double sum = map[inputs];
        for (size_t i = 0; i < inputs; i++)
            sum += map[i] * x[i];
        y[o] = (float)sum;
    }
}

static void take_features(struct tanhd_predictor *predictor, const double *features)
{
    const struct tanhd_model_parts *parts = &predictor->model->parts;
    const size_t inputs = parts->graph->inputs, outputs = tanhd_graph_outputs(parts->graph);
    float *scaled = cpu_value(&predictor->device, 0);
    for (size_t i = 0; i < inputs; i++)
        scaled[i] = (float)scale_feature(parts, i, features[i], false);
    if (!parts->has_linear)
        return;
    for (size_t i = 0; i < inputs; i++)
        predictor->wide[i] = scale_feature(parts, i, features[i], true);
    apply_map(parts->shortcut, predictor->wide, inputs, outputs, predictor->shortcut);
    apply_map(parts->linear, predictor->wide, inputs, outputs, predictor->linear);
}

/* Probabilities or scaled outputs, valid until the next call. Ask once for each member. */
static const float *run_member(struct tanhd_predictor *predictor, size_t member)
{
    const struct tanhd_model *model = predictor->model;
    const size_t count = tanhd_graph_outputs(&model->graph);
    float *own = predictor->linear;
    if (member < model->parts.members) {
        own = cpu_forward(&predictor->device, model->padded + member * model->graph.padded_size, 1);
        for (size_t o = 0; model->parts.has_linear && o < count; o++)
            own[o] += predictor->shortcut[o];
    }
    if (model->parts.classifies)
        softmax(own, count, own);
    return own;
}

static double unscale(const struct tanhd_model_parts *parts, size_t output, double y)
{
    return parts->classifies ? y : y * parts->output_scale[output] + parts->output_offset[output];
}

void tanhd_predict(struct tanhd_predictor *predictor, const double *features, double *outputs)
{
    const struct tanhd_model_parts *parts = &predictor->model->parts;
    const size_t count = tanhd_graph_outputs(parts->graph);
    if (tanhd_graph_is_dynamic(parts->graph)) {
        tanhd_simulate(predictor, features, NULL, parts->graph->dynamics.horizon, NULL, outputs);
        return;
    }
    take_features(predictor, features);
    for (size_t o = 0; o < count; o++)
        outputs[o] = 0;
    for (size_t m = 0; m < parts->members + parts->has_linear; m++) {
        if (parts->shares[m] == 0)
            continue;
        const float *own = run_member(predictor, m);
        for (size_t o = 0; o < count; o++)
            outputs[o] += parts->shares[m] * own[o];
    }
    for (size_t o = 0; o < count; o++)
        outputs[o] = unscale(parts, o, outputs[o]);
}

void tanhd_predict_members(struct tanhd_predictor *predictor, const double *features,
                           double *outputs)
{
    const struct tanhd_model_parts *parts = &predictor->model->parts;
    const size_t count = tanhd_graph_outputs(parts->graph);
    if (tanhd_graph_is_dynamic(parts->graph)) {
        for (size_t m = 0; m < parts->members; m++)
            forecast_member(predictor->model, m, features, outputs + m * count);
        return;
    }
    take_features(predictor, features);
    for (size_t m = 0; m < parts->members + parts->has_linear; m++) {
        const float *own = run_member(predictor, m);
        for (size_t o = 0; o < count; o++)
            *outputs++ = unscale(parts, o, own[o]);
    }
}

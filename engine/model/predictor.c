#include <stdlib.h>

#include "cpu/device.h"
#include "model/model.h"
#include "support/support.h"

struct tanhd_predictor {
    const struct tanhd_model *model;
    struct cpu_device device;
};

struct tanhd_predictor *tanhd_predictor_create(const struct tanhd_model *model,
                                               struct tanhd_error *err)
{
    struct tanhd_predictor *predictor = calloc(1, sizeof *predictor);
    if (!predictor) {
        fail_no_memory(err);
        return NULL;
    }
    predictor->model = model;
    if (cpu_device_init(&predictor->device, &model->graph, cpu_fastest_ops(), 1, err) < 0) {
        tanhd_predictor_free(predictor);
        return NULL;
    }
    return predictor;
}

void tanhd_predictor_free(struct tanhd_predictor *predictor)
{
    if (predictor)
        cpu_device_release(&predictor->device);
    free(predictor);
}

/* In doubles, so that a small change on a large offset survives. */
static void scale_features(const struct tanhd_model_parts *parts, const double *features,
                           float *scaled)
{
    for (size_t i = 0; i < parts->graph->inputs; i++) {
        double x = features[i];
        if (parts->clamp && x < parts->input_low[i])
            x = parts->input_low[i];
        if (parts->clamp && x > parts->input_high[i])
            x = parts->input_high[i];
        scaled[i] = (float)((x - parts->input_offset[i]) / parts->input_scale[i]);
    }
}

void tanhd_predict(struct tanhd_predictor *predictor, const double *features, double *outputs)
{
    const struct tanhd_model *model = predictor->model;
    const struct tanhd_model_parts *parts = &model->parts;
    struct cpu_device *device = &predictor->device;
    const size_t count = tanhd_graph_outputs(&model->graph);
    scale_features(parts, features, cpu_value(device, 0));
    for (size_t o = 0; o < count; o++)
        outputs[o] = 0;
    for (size_t m = 0; m < parts->members; m++) {
        float *own = cpu_forward(device, model->padded + m * model->graph.padded_size, 1);
        if (parts->classifies)
            softmax(own, count, own);
        for (size_t o = 0; o < count; o++)
            outputs[o] += parts->shares[m] * own[o];
    }
    for (size_t o = 0; !parts->classifies && o < count; o++)
        outputs[o] = outputs[o] * parts->output_scale[o] + parts->output_offset[o];
}

#include "train/reference.h"

#include <math.h>
#include <stdlib.h>

#include "model/score.h"

/* An error of so many levels is far. For normal errors, one in 15,000 is. */
#define FAR_LEVELS 5

/* A model that has learned wild labels has a wild idea of its usual error. So the level is at most
 * QUARTILE_FACTOR times what three quarters of SAMPLED_ROWS rows stay within. */
#define QUARTILE_FACTOR 8
#define SAMPLED_ROWS 128

#define LEAST_CLASS_LEVEL 0.04

static double find_quartile(const struct reference *reference, const struct dataset *dataset,
                            size_t target)
{
    double sizes[SAMPLED_ROWS];
    for (size_t i = 0; i < SAMPLED_ROWS; i++) {
        const size_t row = i * dataset->count / SAMPLED_ROWS;
        tanhd_predict(reference->predictor, dataset->features + row * dataset->inputs,
                      reference->outputs);
        sizes[i] =
            fmin(fabs(score_label(dataset, row, target) - reference->outputs[target]), 1e300);
    }
    score_sort(sizes, SAMPLED_ROWS);
    return sizes[SAMPLED_ROWS * 3 / 4];
}

int reference_open(struct reference *reference, const struct model_bundle *bundle,
                   const struct dataset *dataset, struct error *err)
{
    struct tanhd_error cause;
    *reference = (struct reference){
        .spec = bundle->spec,
        .parts = tanhd_model_parts(bundle->model),
        .type = output_type(bundle->spec),
        .predictor = tanhd_predictor_create(bundle->model, &cause),
        .outputs = calloc(dataset->outputs, sizeof(double)),
        .levels = calloc(bundle->stats->target_count, sizeof(double)),
    };
    if (!reference->predictor || !reference->outputs || !reference->levels)
        return error_no_memory(err);
    for (size_t t = 0; t < bundle->stats->target_count; t++) {
        const struct target_stats *stats = &bundle->stats->targets[t];
        if (reference->type->is_categorical) {
            reference->levels[t] = fmax(stats->typical_error, LEAST_CLASS_LEVEL);
            continue;
        }
        const double level =
            fmin(stats->typical_error, QUARTILE_FACTOR * find_quartile(reference, dataset, t));
        const double one_count = 1.5 * stats->resolution / FAR_LEVELS;
        reference->levels[t] = fmax(level, fmax(model_stats_slight_error(stats), one_count));
    }
    return 0;
}

void reference_free(struct reference *reference)
{
    tanhd_predictor_free(reference->predictor);
    free(reference->outputs);
    free(reference->levels);
}

struct misfit reference_misfit(const struct reference *reference, const double *features,
                               const double *labels)
{
    const struct output_type *type = reference->type;
    const size_t count = reference->spec->output_count;
    tanhd_predict(reference->predictor, features, reference->outputs);
    double error = 0;
    for (size_t t = 0; t < reference->spec->value_count; t++) {
        const double size = fabs(
            type->error(type->value(labels, count, t), type->value(reference->outputs, count, t)));
        error = fmax(error, fmin(size / reference->levels[t], 1e300));
    }
    if (!type->is_categorical)
        return (struct misfit){error, log1p(error), error > FAR_LEVELS};
    const double likelihood = reference->outputs[(size_t)type->value(labels, count, 0)];
    return (struct misfit){error, 1 - likelihood, error > 0};
}

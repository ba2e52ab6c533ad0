#include "train/reference.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "model/score.h"
#include "train/row_profile.h"

/* An error of so many levels is far. For normal errors, one in 15,000 is. */
#define FAR_LEVELS 5

/* A model that has learned wild labels has a wild idea of its usual error. So the level is at most
 * QUARTILE_FACTOR times what three quarters of SAMPLED_ROWS rows stay within. */
#define QUARTILE_FACTOR 8
#define SAMPLED_ROWS 128

/* Likewise, a classifier's is at most SHARE_FACTOR times its median share of mistakes in BLOCKS
 * parts of the window. */
#define SHARE_FACTOR 3
#define BLOCKS 7
#define LEAST_CLASS_LEVEL 0.04

/* A class's loss is its cross-entropy, as if this share of labels had nothing to do with the model.
 */
#define STRAY_SHARE 0.02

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

static double find_median_share(const struct reference *reference, const struct dataset *dataset)
{
    double shares[BLOCKS] = {0};
    const size_t count = (size_t)BLOCKS * SAMPLED_ROWS;
    for (size_t i = 0; i < count; i++) {
        const size_t row = i * dataset->count / count;
        shares[i / SAMPLED_ROWS] +=
            (double)reference_misfit(reference, dataset, row).is_far / SAMPLED_ROWS;
    }
    score_sort(shares, BLOCKS);
    return shares[BLOCKS / 2];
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
        .outputs = calloc(REFERENCE_ROWS * dataset->outputs, sizeof(double)),
        .features = calloc(REFERENCE_ROWS * dataset->inputs, sizeof(double)),
        .levels = calloc(bundle->stats->target_count, sizeof(double)),
    };
    if (!reference->predictor || !reference->outputs || !reference->features || !reference->levels)
        return error_no_memory(err);
    for (size_t t = 0; t < bundle->stats->target_count; t++) {
        const struct target_stats *stats = &bundle->stats->targets[t];
        if (reference->type->is_categorical) {
            reference->levels[t] = LEAST_CLASS_LEVEL;
            if (stats->typical_error > LEAST_CLASS_LEVEL) {
                const double most = SHARE_FACTOR * find_median_share(reference, dataset);
                reference->levels[t] = fmax(fmin(stats->typical_error, most), LEAST_CLASS_LEVEL);
            }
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
    free(reference->features);
    free(reference->levels);
}

bool reference_is_beyond(const struct reference *reference, size_t feature, double value,
                         double spans)
{
    const struct tanhd_model_parts *parts = reference->parts;
    return row_value_is_beyond(value, parts->input_low[feature], parts->input_high[feature], spans);
}

static struct misfit misfit_of(const struct reference *reference, const double *labels,
                               const double *outputs)
{
    const struct output_type *type = reference->type;
    const size_t count = reference->spec->output_count;
    double error = 0;
    for (size_t t = 0; t < reference->spec->value_count; t++) {
        const double size =
            fabs(type->error(type->value(labels, count, t), type->value(outputs, count, t)));
        error = fmax(error, fmin(size / reference->levels[t], 1e300));
    }
    if (!type->is_categorical)
        return (struct misfit){error, log1p(error), error > FAR_LEVELS};
    const double likelihood = outputs[(size_t)type->value(labels, count, 0)];
    return (struct misfit){error, -log(STRAY_SHARE + (1 - STRAY_SHARE) * likelihood), error > 0};
}

void reference_misfits(const struct reference *reference, const struct dataset *rows, size_t first,
                       size_t stride, size_t count, struct misfit *misfits)
{
    for (size_t i = 0; i < count; i++)
        memcpy(reference->features + i * rows->inputs,
               rows->features + (first + i * stride) * rows->inputs, rows->inputs * sizeof(double));
    tanhd_predict_rows(reference->predictor, reference->features, count, reference->outputs);
    for (size_t i = 0; i < count; i++)
        misfits[i] = misfit_of(reference, rows->labels + (first + i * stride) * rows->outputs,
                               reference->outputs + i * rows->outputs);
}

struct misfit reference_misfit(const struct reference *reference, const struct dataset *rows,
                               size_t row)
{
    struct misfit misfit;
    reference_misfits(reference, rows, row, 1, 1, &misfit);
    return misfit;
}

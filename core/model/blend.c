#include "model/blend.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <tanhd/dynamics.h>

#include "base/array.h"
#include "model/score.h"

const struct member_preset member_presets[PRESETS] = {
    /* Smooth, and remembers what has left the window. */
    [PRESET_STEADY] = {"steady", .continues = true, .steps = 0.75, .rate = 1, .decay = 0.2F},
    /* For clean data with fine detail. */
    [PRESET_SHARP] = {"sharp", .continues = true, .starts_steep = true, .steps = 1, .rate = 1.4,
                      .decay = 0.005F},
    /* For when what the others remember is no longer true. */
    [PRESET_FRESH] = {"fresh", .steps = 0.5, .rate = 1, .decay = 0.2F},
    /* For a machine that drifts. */
    [PRESET_RECENT] = {"recent", .continues = true, .steps = 0.5, .rate = 1, .decay = 0.3F,
                       .half_life = 0.2},
    /* For few rows, and for conditions beyond those seen. A classifier's has no half-life. */
    [PRESET_LINEAR] = {"linear", .half_life = 0.15},
};

enum preset_id member_preset(size_t member, size_t networks)
{
    /* Sharp networks differ most among themselves, and so gain most from being averaged. */
    static const enum preset_id turns[] = {PRESET_STEADY, PRESET_SHARP, PRESET_FRESH, PRESET_RECENT,
                                           PRESET_SHARP};
    return member < networks ? turns[member % ARRAY_LENGTH(turns)] : PRESET_LINEAR;
}

void member_preset_weigh_rows(const struct member_preset *preset, float *weights, size_t rows)
{
    const double growth = exp2(1 / (preset->half_life * (double)rows));
    double weight = (double)rows * (growth - 1) / (pow(growth, (double)rows) - 1);
    for (size_t row = 0; row < rows; row++, weight *= growth)
        weights[row] = (float)weight;
}

/* Inverse-error weighting: a preset's weight is (least error / its error) to a power. The power is
 * POWER_OF_ROOT_ROWS times the root of the rows scored, as chance differences shrink with that
 * root. So few rows give a near-equal blend, and at HIGHEST_POWER a preset that is 3% worse than
 * the best gets half its weight. */
#define HIGHEST_POWER 24
#define POWER_OF_ROOT_ROWS 1.5

/* A classifier's mistakes are few and come in bursts, so a clean record proves little. Its shares
 * move gently, and lean to the linear member, which is the least upset by new conditions,
 * as far as that tells the classes apart at all. */
#define CLASS_POWER 2
#define CLASS_ERROR_FLOOR 0.15 /* Of the naive score. */
#define CLASS_LINEAR_WEIGHT 12

#define ROWS_AT_ONCE 64

static size_t count_members(const struct tanhd_model_parts *parts, double counts[PRESETS])
{
    const size_t members = parts->members + parts->has_linear;
    memset(counts, 0, PRESETS * sizeof *counts);
    for (size_t m = 0; m < members; m++)
        counts[member_preset(m, parts->members)]++;
    return members;
}

/* `outputs` is each member's. A preset predicts the mean of its members. */
static void score_row(const struct tanhd_model_parts *parts, const double counts[PRESETS],
                      const double *outputs, const double *labels, double sums[PRESETS])
{
    const size_t count = tanhd_graph_outputs(parts->graph);
    const size_t members = parts->members + parts->has_linear;
    for (size_t o = 0; o < count; o++) {
        double errors[PRESETS] = {0};
        for (size_t m = 0; m < members; m++) {
            const enum preset_id preset = member_preset(m, parts->members);
            errors[preset] += (outputs[m * count + o] - labels[o]) / counts[preset];
        }
        const double weight = parts->output_scale[0] / parts->output_scale[o] / (double)count;
        for (size_t k = 0; k < PRESETS; k++)
            sums[k] += parts->classifies ? errors[k] * errors[k] : weight * fabs(errors[k]);
    }
}

int blend_score(struct blend *blend, const struct tanhd_model *model, const struct dataset *rows,
                struct error *err)
{
    const struct tanhd_model_parts *parts = tanhd_model_parts(model);
    struct tanhd_error cause;
    struct tanhd_predictor *predictor = tanhd_predictor_create(model, &cause);
    double counts[PRESETS], sums[PRESETS] = {0};
    const size_t width = count_members(parts, counts) * rows->outputs;
    double *outputs = predictor ? calloc(ROWS_AT_ONCE * width, sizeof *outputs) : NULL;
    for (size_t first = 0; outputs && first < rows->count; first += ROWS_AT_ONCE) {
        const size_t count =
            rows->count - first < ROWS_AT_ONCE ? rows->count - first : ROWS_AT_ONCE;
        tanhd_predict_members_rows(predictor, rows->features + first * rows->inputs, count,
                                   outputs);
        for (size_t i = 0; i < count; i++)
            score_row(parts, counts, outputs + i * width,
                      rows->labels + (first + i) * rows->outputs, sums);
    }
    const int result = outputs ? 0 : error_no_memory(err);
    tanhd_predictor_free(predictor);
    free(outputs);

    const double total = blend->rows + (double)rows->count;
    for (size_t k = 0; total > 0 && k < PRESETS; k++)
        blend->errors[k] = fmin((blend->errors[k] * blend->rows + sums[k]) / total, 1e300);
    blend->rows = total;
    return result;
}

static void normalise(double weights[PRESETS])
{
    double total = 0;
    for (size_t k = 0; k < PRESETS; k++)
        total += weights[k];
    for (size_t k = 0; k < PRESETS; k++)
        weights[k] /= total;
}

double blend_naive_score(const struct dataset *rows)
{
    double score = 1;
    for (size_t o = 0; o < rows->outputs; o++)
        score -= pow(score_mean_label(rows, o), 2);
    return fmax(score, 0.01);
}

double blend_weight(double error, double least, double rows)
{
    const double power = fmin(HIGHEST_POWER, POWER_OF_ROOT_ROWS * sqrt(rows));
    return error > least ? pow(least / error, power) : 1;
}

/* `naive` is 0 unless the model classifies. */
static double weight_of(const struct blend *blend, enum preset_id preset, double least,
                        double naive)
{
    const double error = blend->errors[preset];
    if (naive > 0) {
        const double floor = CLASS_ERROR_FLOOR * naive, skill = fmax(1 - error / naive, 0.1);
        return (preset == PRESET_LINEAR ? CLASS_LINEAR_WEIGHT * skill * skill : 1) *
               pow((least + floor) / (error + floor), CLASS_POWER);
    }
    return blend_weight(error, least, blend->rows);
}

void blend_shares(const struct blend *blend, const struct tanhd_model_parts *parts, double naive,
                  double *shares)
{
    double counts[PRESETS], weights[PRESETS] = {0}, least = INFINITY;
    const size_t members = count_members(parts, counts);
    for (size_t k = 0; k < PRESETS; k++)
        least = counts[k] > 0 ? fmin(least, blend->errors[k]) : least;
    for (enum preset_id k = 0; k < PRESETS; k++) {
        const double weight =
            counts[k] > 0 ? weight_of(blend, k, least, parts->classifies ? naive : 0) : 0;
        weights[k] = weight < BLEND_LEAST_WEIGHT ? 0 : weight;
    }
    normalise(weights);
    for (size_t m = 0; m < members; m++) {
        const enum preset_id preset = member_preset(m, parts->members);
        shares[m] = weights[preset] / counts[preset];
    }
}

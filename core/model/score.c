#include "model/score.h"

#include <math.h>
#include <stdlib.h>

#include <tanhd/dynamics.h>

/* Errors are kept below this, so that sums of their squares stay finite. */
#define LARGEST_ERROR 1e140

/* In a target's scale. */
#define BLOWN_UP_FORECAST 100

size_t score_targets(const struct dataset *rows)
{
    return rows->classes ? 1 : rows->outputs;
}

size_t score_likeliest(const double *values, size_t count)
{
    size_t best = 0;
    for (size_t i = 1; i < count; i++)
        best = values[i] > values[best] ? i : best;
    return best;
}

double score_label(const struct dataset *rows, size_t row, size_t target)
{
    const double *labels = rows->labels + row * rows->outputs;
    return rows->classes ? (double)score_likeliest(labels, rows->outputs) : labels[target];
}

double score_mean_label(const struct dataset *rows, size_t output)
{
    double mean = 0;
    for (size_t row = 0; row < rows->count; row++)
        mean += rows->labels[row * rows->outputs + output] / (double)rows->count;
    return mean;
}

static void compare_row(const struct dataset *rows, size_t row, const double *outputs,
                        double *errors)
{
    const double *labels = rows->labels + row * rows->outputs;
    if (rows->classes)
        errors[0] = 1 - labels[score_likeliest(outputs, rows->outputs)];
    for (size_t o = 0; !rows->classes && o < rows->outputs; o++)
        errors[o] = fmax(-LARGEST_ERROR, fmin(labels[o] - outputs[o], LARGEST_ERROR));
}

/* Nothing bounds equations, and one forecast that blows up would own the mean error for ever. */
static void rein_in(const struct tanhd_model_parts *parts, double *outputs, size_t count)
{
    for (size_t o = 0; tanhd_graph_is_dynamic(parts->graph) && o < count; o++) {
        const double middle = parts->output_offset[o],
                     reach = BLOWN_UP_FORECAST * parts->output_scale[o];
        outputs[o] = fmax(fmin(outputs[o], middle + reach), middle - reach);
    }
}

double *score_errors(const struct tanhd_model *model, const struct dataset *rows, struct error *err)
{
    const size_t targets = score_targets(rows);
    struct tanhd_error cause;
    struct tanhd_predictor *predictor = tanhd_predictor_create(model, &cause);
    double *outputs = predictor ? calloc(rows->outputs, sizeof *outputs) : NULL;
    double *errors = outputs ? calloc(rows->count * targets + 1, sizeof *errors) : NULL;
    for (size_t row = 0; errors && row < rows->count; row++) {
        tanhd_predict(predictor, rows->features + row * rows->inputs, outputs);
        rein_in(tanhd_model_parts(model), outputs, rows->outputs);
        compare_row(rows, row, outputs, errors + row * targets);
    }
    tanhd_predictor_free(predictor);
    free(outputs);
    if (!errors)
        error_no_memory(err);
    return errors;
}

int score_fit(const struct tanhd_model *model, const struct dataset *rows, double *score,
              struct error *err)
{
    double *errors = score_errors(model, rows, err), squares = 0;
    if (!errors)
        return -1;
    const size_t count = rows->count * score_targets(rows);
    for (size_t i = 0; i < count; i++)
        squares += errors[i] * errors[i];
    free(errors);
    *score = rows->classes ? 1 - squares / (double)count : squares / (double)count;
    return 0;
}

static int ascending(const void *left, const void *right)
{
    const double a = *(const double *)left, b = *(const double *)right;
    return (a > b) - (a < b);
}

void score_sort(double *values, size_t count)
{
    qsort(values, count, sizeof *values, ascending);
}

#include "model/score.h"

#include <math.h>
#include <stdlib.h>

#include <tanhd/dynamics.h>

/* Errors are kept below this, so that sums of their squares stay finite. */
#define LARGEST_ERROR 1e140

size_t score_targets(const struct dataset *rows)
{
    return output_types[rows->output_kind].is_categorical ? 1 : rows->outputs;
}

double score_label(const struct dataset *rows, size_t row, size_t target)
{
    const double *labels = rows->labels + row * rows->outputs;
    return output_types[rows->output_kind].value(labels, rows->outputs, target);
}

double score_mean_label(const struct dataset *rows, size_t output)
{
    double mean = 0;
    for (size_t row = 0; row < rows->count; row++)
        mean += rows->labels[row * rows->outputs + output] / (double)rows->count;
    return mean;
}

double score_error(const struct tanhd_model *model, const struct dataset *rows, size_t row,
                   size_t target, const double *outputs)
{
    const struct tanhd_model_parts *parts = tanhd_model_parts(model);
    const struct output_type *type = &output_types[rows->output_kind];
    double value = type->value(outputs, rows->outputs, target);
    if (type->most_scales > 0) {
        const double middle = parts->output_offset[target];
        const double reach = type->most_scales * parts->output_scale[target];
        value = fmax(fmin(value, middle + reach), middle - reach);
    }
    return fmax(-LARGEST_ERROR,
                fmin(type->error(score_label(rows, row, target), value), LARGEST_ERROR));
}

double *score_outputs(const struct tanhd_model *model, const struct dataset *rows,
                      struct error *err)
{
    struct tanhd_error cause;
    struct tanhd_predictor *predictor = tanhd_predictor_create(model, &cause);
    double *outputs = predictor ? calloc(rows->count * rows->outputs + 1, sizeof *outputs) : NULL;
    if (outputs)
        tanhd_predict_rows(predictor, rows->features, rows->count, outputs);
    else
        error_no_memory(err);
    tanhd_predictor_free(predictor);
    return outputs;
}

double *score_errors_of(const struct tanhd_model *model, const struct dataset *rows,
                        const double *outputs, struct error *err)
{
    const size_t targets = score_targets(rows);
    double *errors = calloc_or_error(rows->count * targets + 1, sizeof *errors, err);
    for (size_t row = 0; errors && row < rows->count; row++)
        for (size_t t = 0; t < targets; t++)
            errors[row * targets + t] =
                score_error(model, rows, row, t, outputs + row * rows->outputs);
    return errors;
}

double *score_errors(const struct tanhd_model *model, const struct dataset *rows, struct error *err)
{
    double *outputs = score_outputs(model, rows, err);
    double *errors = outputs ? score_errors_of(model, rows, outputs, err) : NULL;
    free(outputs);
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
    *score = output_score(&output_types[rows->output_kind], squares / (double)count);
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

/* Hoare's quickselect. */
double score_select(double *values, size_t count, size_t rank)
{
    const ptrdiff_t wanted = (ptrdiff_t)rank;
    for (ptrdiff_t low = 0, high = (ptrdiff_t)count - 1; low < high;) {
        const double pivot = values[low + (high - low) / 2];
        ptrdiff_t left = low, right = high;
        while (left <= right) {
            while (values[left] < pivot)
                left++;
            while (values[right] > pivot)
                right--;
            if (left > right)
                break;
            const double value = values[left];
            values[left++] = values[right];
            values[right--] = value;
        }
        low = wanted > right ? left : low;
        high = wanted < left ? right : high;
    }
    return values[rank];
}

#include "model/output_type.h"

#include <math.h>

static double own_output(const double *outputs, size_t count, size_t target)
{
    (void)count;
    return outputs[target];
}

static double likeliest_class(const double *outputs, size_t count, size_t target)
{
    (void)target;
    size_t best = 0;
    for (size_t i = 1; i < count; i++)
        best = outputs[i] > outputs[best] ? i : best;
    return (double)best;
}

static double difference(double actual, double predicted)
{
    return actual - predicted;
}

static double mismatch(double actual, double predicted)
{
    return actual != predicted;
}

#define LAST_LABEL                                                                                 \
    {                                                                                              \
        "last_label", "the last known label", "repeating the last label"                           \
    }
#define PERSISTENCE                                                                                \
    {                                                                                              \
        "persistence", "the present value", "repeating the present value"                          \
    }
#define SEASONAL(period)                                                                           \
    {                                                                                              \
        "seasonal", "the same time a " period " before", "repeating the " period " before"         \
    }

static const struct output_words words_for_numbers = {
    .error_key = "mae",
    .score_key = "mae",
    .fit_key = "mse",
    .error_name = "mean absolute error",
    .score_name = "mean absolute error",
    .error_title = "Mean absolute error",
    .score_title = "Mean absolute error",
    .baselines = {LAST_LABEL,
                  PERSISTENCE,
                  SEASONAL("day"),
                  SEASONAL("week"),
                  {"mean", "the window's mean", "always predicting the mean"}},
};

static const struct output_words words_for_classes = {
    .error_key = "error_rate",
    .score_key = "accuracy",
    .fit_key = "accuracy",
    .error_name = "share of wrong classes",
    .score_name = "accuracy",
    .error_title = "Wrong classes",
    .score_title = "Accuracy",
    .baselines = {LAST_LABEL,
                  PERSISTENCE,
                  SEASONAL("day"),
                  SEASONAL("week"),
                  {"majority", "the window's commonest class",
                   "always naming the commonest class"}},
};

#define OVERFLOWS "the inputs are too large to give a finite result"

const struct output_type output_types[OUTPUT_KINDS] = {
    [OUTPUT_NUMBERS] = {own_output, difference, .rows_on_loop = 8, .rows_in_commit = 5000,
                        .not_finite = OVERFLOWS, .words = &words_for_numbers},
    [OUTPUT_CLASSES] = {likeliest_class, mismatch, .is_categorical = true, .rows_on_loop = 8,
                        .rows_in_commit = 5000, .not_finite = OVERFLOWS,
                        .words = &words_for_classes},
    /* Each row is integrated, which is slow. One that blew up would own the mean error for ever. */
    [OUTPUT_STATES] = {own_output, difference, .most_scales = 100, .has_trajectory = true,
                       .rows_on_loop = 1, .rows_in_commit = 500,
                       .not_finite = "the equations give no finite result from these values",
                       .words = &words_for_numbers},
};

const struct output_type *output_type(const struct feature_spec *spec)
{
    return &output_types[spec->output_kind];
}

double output_score(const struct output_type *type, double mean_error)
{
    return type->is_categorical ? 1 - mean_error : mean_error;
}

const char *output_class(const struct feature_spec *spec, double value)
{
    return output_type(spec)->is_categorical && !isnan(value) ? spec->outputs[(size_t)value].name
                                                              : NULL;
}

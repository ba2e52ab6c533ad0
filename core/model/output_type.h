/* What a model's outputs mean: how they become a value for each target, how wrong that is, and the
 * words for it. Code that scores, corrects or shows predictions asks this table, and never which
 * sort of model it has. */
#ifndef MODEL_OUTPUT_TYPE_H
#define MODEL_OUTPUT_TYPE_H

#include <stdbool.h>
#include <stddef.h>

#include "features/feature_spec.h"

/* Naive methods that a model has to beat. */
enum baseline {
    BASELINE_LAST_LABEL,
    BASELINE_PERSISTENCE, /* The target's value at the row's own time. For forecasts. */
    BASELINE_DAY_BEFORE, /* Its value at the same time of the last day that had come. For those too.
                          */
    BASELINE_WEEK_BEFORE,
    BASELINE_USUAL, /* The window's mean, or its commonest class. */
    BASELINES
};

struct output_words {
    const char *error_key, *score_key, *fit_key; /* In JSON. */
    const char *error_name, *score_name;         /* In a sentence. */
    const char *error_title, *score_title;
    struct baseline_words {
        const char *key;
        const char *name;   /* "the last known label" */
        const char *method; /* "repeating the last label" */
    } baselines[BASELINES];
};

struct output_type {
    /* A target's value, from a row's `count` outputs or labels: a number or the index of a class.
     */
    double (*value)(const double *outputs, size_t count, size_t target);
    /* The actual value less the predicted one or, for classes, 1 if they differ and else 0. */
    double (*error)(double actual, double predicted);

    /* Values are classes: they get no correction or interval, and a mean error is a share. */
    bool is_categorical;
    /* Outputs have no bound, so errors count only up to this many times a target's scale. Or 0. */
    double most_scales;
    /* It comes from a path of states, which a request may plan the inputs of. */
    bool has_trajectory;

    /* How many rows may be predicted on the daemon's loop, and while a commit waits. */
    size_t rows_on_loop, rows_in_commit;

    const char *not_finite; /* Why an output is not finite. */
    const struct output_words *words;
};

extern const struct output_type output_types[OUTPUT_KINDS];

const struct output_type *output_type(const struct feature_spec *spec);

/* What people are shown of a mean error: itself or, for classes, the accuracy. */
double output_score(const struct output_type *type, double mean_error);

/* The class that a value stands for, or NULL if it is a number or NaN. */
const char *output_class(const struct feature_spec *spec, double value);

#endif

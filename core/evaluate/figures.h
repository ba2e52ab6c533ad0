/* A backtest's predictions, summed up. */
#ifndef EVALUATE_FIGURES_H
#define EVALUATE_FIGURES_H

#include <stddef.h>

#include <jansson.h>

#include "features/feature_spec.h"

/* One target in one row. A class is given by its index, and has no interval. */
struct outcome {
    double actual; /* NaN if the row has no label. */
    double predicted, low, high;

    /* What naive methods would have predicted. */
    double usual;       /* The window's mean, or its commonest class. */
    double last_label;  /* The newest that was known. */
    double persistence; /* The target's value at the row's own time. For forecasts. */
};

enum baseline {
    BASELINE_LAST_LABEL,
    BASELINE_PERSISTENCE,
    BASELINE_USUAL,
    BASELINES
};

const char *baseline_key(enum baseline baseline, bool classes);  /* In a result: "last_label". */
const char *baseline_name(enum baseline baseline, bool classes); /* "the last known label" */

double outcome_baseline(const struct outcome *outcome, enum baseline baseline);

/* These are for a row that has a label. An error is absolute or, for classes, 1 or 0. */
double outcome_error(const struct outcome *outcome, double predicted, bool classes);
bool outcome_is_covered(const struct outcome *outcome);

/* Sums for one target. Start from {0}. */
struct figures {
    double rows, covered, widths;
    double errors, squares;
    double baselines[BASELINES]; /* Their errors. */
};

void figures_add(struct figures *figures, const struct outcome *outcome, bool classes);

/* Adds each target's figures to a result, under "targets", and their means beside that. */
void figures_report(const struct figures *figures, const struct feature_spec *rows, json_t *result);

/* Sets a field to a number, or to null if that is not finite. */
void figures_set(json_t *object, const char *key, double number);

#endif

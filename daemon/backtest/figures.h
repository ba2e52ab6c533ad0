/* A backtest's predictions, summed up. */
#ifndef BACKTEST_FIGURES_H
#define BACKTEST_FIGURES_H

#include <stddef.h>

#include <jansson.h>

#include "rows/row_recipe.h"

/* One target in one row. A class is given by its index, and has no interval. */
struct outcome {
    double actual; /* NaN if the row has no label. */
    double predicted, low, high;

    /* What naive methods would have predicted. */
    double usual;       /* The window's mean, or its commonest class. */
    double last_label;  /* The newest that was known. */
    double persistence; /* The target's value at the row's own time. For forecasts. */
};

/* Sums for one target. Start from {0}. */
struct figures {
    double rows, covered, widths;
    double errors, squares;
    double usual, last_label, persistence;
};

void figures_add(struct figures *figures, const struct outcome *outcome, bool classes);

/* Adds each target's figures to a result, under "targets", and their means beside that. */
void figures_report(const struct figures *figures, const struct row_recipe *rows, json_t *result);

#endif

/* Two short stretches of one target's rows, kept whole: the last, and the one that went worst. */
#ifndef BACKTEST_STRETCH_H
#define BACKTEST_STRETCH_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "evaluate/figures.h"

#define STRETCH_STEPS 240

struct stretch_row {
    int64_t time;
    struct outcome outcome;
};

/* The rows of up to STRETCH_STEPS steps in a row. */
struct stretch {
    struct stretch_row ring[STRETCH_STEPS];
    size_t first, count;
};

/* Start from {0}, with `step` and `classes` set. */
struct stretches {
    int64_t step;
    bool classes;
    struct stretch last;
    struct stretch worst; /* By the sum of its errors. Empty while there has been no error. */

    double worst_errors;
    size_t unweighed; /* Rows at the end of `last`. */
};

/* In the order of time, at least a step apart. */
void stretches_add(struct stretches *stretches, int64_t time, const struct outcome *outcome);
void stretches_finish(struct stretches *stretches);

const struct stretch_row *stretch_row(const struct stretch *stretch, size_t index); /* 0: oldest. */

#endif

/* Follows a system's state through inputs and observations, with an extended Kalman filter. */
#ifndef IDENTIFICATION_ESTIMATE_H
#define IDENTIFICATION_ESTIMATE_H

#include "cpu/solver.h"
#include "identification/series.h"

/* Borrows a graph and one member's parameters. */
struct estimate {
    struct mover mover;
    bool has_begun;                       /* With the first observation. */
    float state[MAX_STATES];              /* Scaled. */
    double doubt[MAX_STATES][MAX_STATES]; /* Its covariance. */
    bool passed_over[MAX_STATES];         /* The last observation of it. */

    /* Of the observations so far, against what it expected of each. */
    double count, misses; /* Absolute errors. */
    double surprise;      /* Squared errors, each over its expected variance. */
};

struct estimate estimate_create(const struct tanhd_graph *graph, const float *parameters);

/* Takes in the next step: its inputs and then its targets, `stride` apart. `follows` is false after
 * a gap. */
void estimate_take(struct estimate *estimate, const double *values, ptrdiff_t stride, bool follows);

/* The same for a step of a series, whose earlier ones it has taken. */
void estimate_take_step(struct estimate *estimate, const struct tanhd_series *series, size_t index);

#endif

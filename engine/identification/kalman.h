/* Follows a system's state through inputs and observations, with an extended Kalman filter. */
#ifndef IDENTIFICATION_KALMAN_H
#define IDENTIFICATION_KALMAN_H

#include "cpu/solver.h"
#include "identification/series.h"

/* Borrows a graph and one member's parameters. */
struct kalman {
    struct integrator integrator;
    bool has_begun;                            /* With the first observation. */
    float state[MAX_STATES];                   /* Scaled. */
    double covariance[MAX_STATES][MAX_STATES]; /* Its covariance. */
    bool rejected[MAX_STATES];                 /* The last observation of it. */

    /* Of the observations so far, against what it expected of each. */
    double count, absolute_errors; /* Absolute errors. */
    double normalised_errors;      /* Squared errors, each over its expected variance. */
};

struct kalman kalman_create(const struct tanhd_graph *graph, const float *parameters);

/* Takes in the next step: its inputs and then its targets, `stride` apart. `follows` is false after
 * a gap. */
void kalman_step(struct kalman *filter, const double *values, ptrdiff_t stride, bool follows);

/* The same for a step of a series, whose earlier ones it has taken. */
void kalman_step_series(struct kalman *filter, const struct tanhd_series *series, size_t index);

#endif

/* Follows a system's state through inputs and observations, with an extended Kalman filter. */
#ifndef IDENTIFICATION_KALMAN_H
#define IDENTIFICATION_KALMAN_H

#include "cpu/solver.h"
#include "identification/series.h"

/* Borrows a graph and one member's parameters. */
struct kalman {
    struct integrator integrator;
    bool has_begun;          /* With the first observation. */
    float state[MAX_STATES]; /* Scaled. */
    double covariance[MAX_STATES][MAX_STATES];
    bool rejected[MAX_STATES]; /* Its last observation was an outlier. */

    /* Sums over the innovations so far. */
    double count, absolute_errors;
    double normalised_errors; /* Squares, each over its expected variance. */
};

struct kalman kalman_create(const struct tanhd_graph *graph, const float *parameters);

/* Takes in the next step: its inputs and then its targets, `stride` apart. `follows` is false after
 * a gap. */
void kalman_step(struct kalman *filter, const double *values, ptrdiff_t stride, bool follows);

/* The same for a step of a series, whose earlier ones it has taken. */
void kalman_step_series(struct kalman *filter, const struct tanhd_series *series, size_t index);

#endif

/* Activations on the reals of graph/rates.h. */
#ifndef GRAPH_REAL_ACTIVATION_H
#define GRAPH_REAL_ACTIVATION_H

#include "graph/system.h"

SOLVE real real_activate(int activation, real z)
{
    switch (activation) {
    case ACTIVATION_TANH:
        return real_tanh(z);
    case ACTIVATION_RELU:
        return real_at_least(z, real_all(0));
    case ACTIVATION_SIGMOID:
        return 0.5F + 0.5F * real_tanh(0.5F * z);
    default:
        return z;
    }
}

SOLVE real real_times_slope(int activation, real delta, real y)
{
    switch (activation) {
    case ACTIVATION_TANH:
        return delta * (1.0F - y * y);
    case ACTIVATION_RELU:
        return real_where_positive(y, delta);
    case ACTIVATION_SIGMOID:
        return delta * (y - y * y);
    default:
        return delta;
    }
}

#endif

/* The network of graph/rates.h on a CPU, where one thread has all the units. */
#ifndef CPU_SOLVER_NETWORK_H
#define CPU_SOLVER_NETWORK_H

#include "graph/real_activation.h"

SOLVE int network_gradient_size(const struct system *s)
{
    return s->network_size;
}

SOLVE real across_network(real x)
{
    return x;
}

SOLVE void run_network(const struct system *s, const float *parameters, real *units)
{
    for (int index = 0; index < s->layer_count; index++) {
        const struct system_layer layer = s->layers[index];
        const float *weights = parameters + layer.weights;
        real *x = units + layer.source, *y = x + layer.inputs;
        for (int o = 0; o < layer.outputs; o++) {
            real z = real_all(weights[layer.outputs * layer.inputs + o]);
            for (int i = 0; i < layer.inputs; i++)
                z += weights[o * layer.inputs + i] * x[i];
            y[o] = real_activate(layer.activation, z);
        }
    }
}

SOLVE void pull_network(const struct system *s, const float *parameters, const real *units,
                        real *deltas, real *gradient)
{
    for (int index = s->layer_count - 1; index >= 0; index--) {
        const struct system_layer layer = s->layers[index];
        const int result = layer.source + layer.inputs;
        for (int i = 0; i < layer.inputs; i++)
            deltas[layer.source + i] = real_all(0);
        for (int o = 0; o < layer.outputs; o++) {
            const real delta =
                real_times_slope(layer.activation, deltas[result + o], units[result + o]);
            const int row = layer.weights + o * layer.inputs;
            gradient[layer.weights + layer.outputs * layer.inputs + o] += delta;
            for (int i = 0; i < layer.inputs; i++) {
                gradient[row + i] += delta * units[layer.source + i];
                deltas[layer.source + i] += delta * parameters[row + i];
            }
        }
    }
}

#endif

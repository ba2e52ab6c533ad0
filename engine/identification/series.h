/* Reading a struct tanhd_series. */
#ifndef IDENTIFICATION_SERIES_H
#define IDENTIFICATION_SERIES_H

#include <tanhd/dynamics.h>

#include "graph/graph.h"

/* Checks that the graph has equations, and that the series is one which they can be fitted to. */
int series_check(const struct tanhd_graph *graph, const struct tanhd_series *series,
                 struct tanhd_error *err);

static inline const double *series_at(const struct system *system,
                                      const struct tanhd_series *series, size_t index)
{
    return series->values + index * (size_t)(system->inputs + system->targets);
}

/* Whether the step before is there too, and the inputs that lead from it to this one. */
bool series_is_linked(const struct system *system, const struct tanhd_series *series, size_t index);

#endif

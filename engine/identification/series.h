/* Reading a struct tanhd_series. */
#ifndef IDENTIFICATION_SERIES_H
#define IDENTIFICATION_SERIES_H

#include <float.h>

#include <tanhd/dynamics.h>

#include "graph/graph.h"
#include "support/support.h"

static inline const double *series_at(const struct system *system,
                                      const struct tanhd_series *series, size_t index)
{
    return series->values + index * (size_t)(system->inputs + system->targets);
}

/* Whether the step before is there too, and the inputs that lead from it to this one. */
static inline bool series_is_linked(const struct system *system, const struct tanhd_series *series,
                                    size_t index)
{
    bool linked = index > 0 && series->steps[index] - 1 == series->steps[index - 1];
    for (int j = 0; j < system->inputs; j++)
        linked &= !isnan(series_at(system, series, index)[j]);
    return linked;
}

/* Checks that the graph has equations, and that the series is one which they can be fitted to. */
static inline int series_check(const struct tanhd_graph *graph, const struct tanhd_series *series,
                               struct tanhd_error *err)
{
    const struct system *system = &graph->dynamics.system;
    if (!tanhd_graph_is_dynamic(graph))
        return fail_with(err, TANHD_INVALID, "the graph has no equations");
    for (size_t k = 0; k < series->count; k++) {
        if (k > 0 && series->steps[k] <= series->steps[k - 1])
            return fail_with(err, TANHD_INVALID, "step %zu of the series is out of order", k);
        for (int c = 0; c < system->inputs + system->targets; c++)
            if (fabs(series_at(system, series, k)[c]) > FLT_MAX)
                return fail_with(err, TANHD_INVALID,
                                 "the value %g is beyond the range of 32-bit numbers; give its "
                                 "channel a min and a max, or a scale",
                                 series_at(system, series, k)[c]);
    }
    return 0;
}

#endif

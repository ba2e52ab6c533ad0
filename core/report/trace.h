/* Any number of timed values, reduced to a fixed size with their extremes kept. */
#ifndef REPORT_TRACE_H
#define REPORT_TRACE_H

#include <stdint.h>

#include "report/grid.h"

/* The values in one column. The rest means nothing if `count` is 0. */
struct plot_bin {
    int64_t count;
    int64_t first, last; /* Times. */
    double low, mean, high;
};

/* About 29 kB. Like the other reducers here it holds no pointers, so a copy is a snapshot. */
struct plot_trace {
    struct plot_grid grid;
    int64_t step; /* Values that are further apart have a gap between them. */
    struct plot_bin bins[PLOT_COLUMNS];
};

void plot_trace_init(struct plot_trace *trace, struct plot_grid grid, int64_t step);

/* In any order. Leaves out NaN, and a time outside the span. */
void plot_trace_add(struct plot_trace *trace, int64_t time, double value);

int64_t plot_trace_count(const struct plot_trace *trace);

#endif

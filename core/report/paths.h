/* Traces as paths on a canvas. For this folder only. */
#ifndef REPORT_PATHS_H
#define REPORT_PATHS_H

#include <stdio.h>

#include "report/axis.h"
#include "report/trace.h"

/* In both, `range` is that of the canvas, and `colour` a class of the style sheet. */

/* Through the columns' means. */
void paths_line(FILE *out, const struct plot_trace *trace, struct axis_range range,
                const char *colour);

/* From the lowest of `lower` to the highest of `upper`, which have values in the same columns. */
void paths_area(FILE *out, const struct plot_trace *lower, const struct plot_trace *upper,
                struct axis_range range, const char *colour);

/* Where a column's values are drawn, from 0 to 1. */
double paths_place(const struct plot_trace *trace, size_t column);

#endif

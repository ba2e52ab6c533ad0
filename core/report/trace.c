#include "report/trace.h"

#include <math.h>
#include <string.h>

#define LARGEST 1e300 /* So that no difference of values, or margin around them, overflows. */

void plot_trace_init(struct plot_trace *trace, struct plot_grid grid, int64_t step)
{
    trace->grid = grid;
    trace->step = step;
    memset(trace->bins, 0, sizeof trace->bins);
}

void plot_trace_add(struct plot_trace *trace, int64_t time, double value)
{
    size_t column;
    if (isnan(value) || !plot_grid_find(&trace->grid, time, &column))
        return;
    if (fabs(value) > LARGEST)
        value = copysign(LARGEST, value);
    struct plot_bin *bin = &trace->bins[column];
    if (bin->count == 0)
        *bin = (struct plot_bin){0, time, time, value, value, value};
    bin->count++;
    bin->first = time < bin->first ? time : bin->first;
    bin->last = time > bin->last ? time : bin->last;
    bin->low = value < bin->low ? value : bin->low;
    bin->high = value > bin->high ? value : bin->high;
    bin->mean += (value - bin->mean) / (double)bin->count;
}

int64_t plot_trace_count(const struct plot_trace *trace)
{
    int64_t count = 0;
    for (size_t i = 0; i < trace->grid.columns; i++)
        count += trace->bins[i].count;
    return count;
}

#include "report/grid.h"

#include <math.h>
#include <string.h>

#include "base/array.h"
#include "base/times.h"

#define FEWEST_COLUMNS 8

int64_t plot_next_round_duration(int64_t duration)
{
    static const int64_t on_the_clock[] = {
        SECOND,  2 * SECOND, 5 * SECOND, 10 * SECOND, 15 * SECOND, 30 * SECOND,
        MINUTE,  2 * MINUTE, 5 * MINUTE, 10 * MINUTE, 15 * MINUTE, 30 * MINUTE,
        HOUR,    2 * HOUR,   3 * HOUR,   6 * HOUR,    12 * HOUR,   DAY,
        2 * DAY, 3 * DAY,    7 * DAY,    14 * DAY};
    static const int64_t decimal[] = {1, 2, 5};
    for (int64_t power = 1; power < SECOND; power *= 10)
        for (size_t i = 0; i < ARRAY_LENGTH(decimal); i++)
            if (decimal[i] * power > duration)
                return decimal[i] * power;
    for (size_t i = 0; i < ARRAY_LENGTH(on_the_clock); i++)
        if (on_the_clock[i] > duration)
            return on_the_clock[i];
    return time_add(duration, duration);
}

/* Two times may be further apart than an int64_t holds. */
static uint64_t distance(int64_t earlier, int64_t later)
{
    return (uint64_t)later - (uint64_t)earlier;
}

static uint64_t column_of(const struct plot_grid *grid, int64_t time)
{
    const uint64_t width = (uint64_t)grid->width, since = distance(grid->span.from, time);
    const uint64_t phase = (uint64_t)time_phase(grid->span.from, grid->width);
    return since / width + (since % width + phase >= width);
}

struct plot_grid plot_grid_over(struct plot_span span, size_t most_columns)
{
    if (most_columns < FEWEST_COLUMNS)
        most_columns = FEWEST_COLUMNS;
    if (most_columns > PLOT_COLUMNS)
        most_columns = PLOT_COLUMNS;
    if (span.to < span.from)
        span.to = span.from;
    struct plot_grid grid = {span, .width = 1};
    while (column_of(&grid, span.to) >= most_columns)
        grid.width = plot_next_round_duration(grid.width);
    grid.columns = (size_t)column_of(&grid, span.to) + 1;
    return grid;
}

bool plot_grid_find(const struct plot_grid *grid, int64_t time, size_t *column)
{
    if (time < grid->span.from || time > grid->span.to)
        return false;
    *column = (size_t)column_of(grid, time);
    return true;
}

bool plot_grid_is_gap(const struct plot_grid *grid, int64_t step, int64_t earlier, int64_t later)
{
    return distance(earlier, later) > (uint64_t)(step > grid->width ? step : grid->width);
}

double plot_span_place(struct plot_span span, int64_t time)
{
    if (span.to <= span.from)
        return 0.5;
    if (time <= span.from || time >= span.to)
        return time >= span.to;
    return (double)distance(span.from, time) / (double)distance(span.from, span.to);
}

#define LARGEST 1e300 /* So that no difference of values, or margin around them, overflows. */

void plot_trace_init(struct plot_trace *trace, struct plot_grid grid, int64_t step)
{
    trace->grid = grid;
    trace->step = step;
    memset(trace->bins, 0, sizeof trace->bins);
}

static double bounded(double value)
{
    return fabs(value) > LARGEST ? copysign(LARGEST, value) : value;
}

void plot_bin_merge(struct plot_bin *bin, const struct plot_bin *values)
{
    if (values->count < 1 || isnan(values->mean))
        return;
    const double low = bounded(values->low), mean = bounded(values->mean),
                 high = bounded(values->high);
    if (bin->count == 0)
        *bin = (struct plot_bin){0, values->first, values->last, low, mean, high};
    bin->count += values->count;
    bin->first = values->first < bin->first ? values->first : bin->first;
    bin->last = values->last > bin->last ? values->last : bin->last;
    bin->low = low < bin->low ? low : bin->low;
    bin->high = high > bin->high ? high : bin->high;
    bin->mean += (mean - bin->mean) / (double)bin->count * (double)values->count;
}

void plot_trace_add_many(struct plot_trace *trace, const struct plot_bin *values)
{
    const int64_t middle =
        time_add(values->first, (int64_t)(distance(values->first, values->last) / 2));
    size_t column;
    if (plot_grid_find(&trace->grid, middle, &column))
        plot_bin_merge(&trace->bins[column], values);
}

void plot_trace_add(struct plot_trace *trace, int64_t time, double value)
{
    plot_trace_add_many(trace, &(struct plot_bin){1, time, time, value, value, value});
}

int64_t plot_trace_count(const struct plot_trace *trace)
{
    int64_t count = 0;
    for (size_t i = 0; i < trace->grid.columns; i++)
        count += trace->bins[i].count;
    return count;
}

/* Decimation: any number of timed values, reduced to what a plot can show.
 *
 * A span of time is cut into at most PLOT_COLUMNS columns, about one for every two pixels of a wide
 * page. Each column keeps the count, mean, lowest and highest of its values, which is known as
 * min-max decimation. Unlike taking every nth value it loses no spike, and it needs one pass, in
 * any order, and a fixed amount of memory. */
#ifndef REPORT_GRID_H
#define REPORT_GRID_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define PLOT_COLUMNS 600 /* The most that a plot has. */

struct plot_span {
    int64_t from, to; /* Both are within it. They may be equal. */
};

/* Columns are a round duration wide and start on its multiples. So a daily cycle does not beat
 * against them, and a plot does not shimmer as its span moves on. */
struct plot_grid {
    struct plot_span span;
    int64_t width;
    size_t columns;
};

/* The finest grid with at most so many columns, which is taken to be from 8 to PLOT_COLUMNS. */
struct plot_grid plot_grid_over(struct plot_span span, size_t most_columns);

/* False if `time` is outside the span. */
bool plot_grid_find(const struct plot_grid *grid, int64_t time, size_t *column);

/* Whether a plot breaks between two times, if points up to `step` apart belong together. A break
 * that is narrower than a column is not shown. */
bool plot_grid_is_gap(const struct plot_grid *grid, int64_t step, int64_t earlier, int64_t later);

/* From 0 at the span's start to 1 at its end, and no further. */
double plot_span_place(struct plot_span span, int64_t time);

/* The next duration after this one among 1, 2, 5, ... ns to 1 s, ... 15 s, 30 s, 1 m, ... 12 h,
 * 1, 2, 3, 7, 14 d, and from there the double. */
int64_t plot_next_round_duration(int64_t duration);

/* The values in one column. The rest means nothing if `count` is 0. */
struct plot_bin {
    int64_t count;
    int64_t first, last; /* Times. */
    double low, mean, high;
};

/* Adds values to a bin, unless there are none or their mean is NaN. */
void plot_bin_merge(struct plot_bin *bin, const struct plot_bin *values);

/* About 29 kB. Like the other reducers here it holds no pointers, so a copy is a snapshot. */
struct plot_trace {
    struct plot_grid grid;
    int64_t step; /* Values that are further apart have a gap between them. */
    struct plot_bin bins[PLOT_COLUMNS];
};

void plot_trace_init(struct plot_trace *trace, struct plot_grid grid, int64_t step);

/* In any order. Leaves out NaN, and a time outside the span. */
void plot_trace_add(struct plot_trace *trace, int64_t time, double value);

/* The same for several values, which should lie within a column's width. They all go to the column
 * of their middle. */
void plot_trace_add_many(struct plot_trace *trace, const struct plot_bin *values);

int64_t plot_trace_count(const struct plot_trace *trace);

#endif

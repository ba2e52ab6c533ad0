/* Where an axis begins and ends, and its ticks. */
#ifndef REPORT_AXIS_H
#define REPORT_AXIS_H

#include <stdbool.h>
#include <stddef.h>

#include "report/grid.h"

#define AXIS_MOST_TICKS 10

struct axis_tick {
    double place; /* From 0 to 1. */
    char label[32];
    bool is_minor; /* Its label is left out on a phone. */
};

struct axis_ticks {
    struct axis_tick items[AXIS_MOST_TICKS];
    size_t count;
};

struct axis_range {
    double low, high;
};

/* The range of finite values, of which there is at least one, without the very few that lie so far
 * out that they would flatten the rest. Sorts them. */
struct axis_range axis_range_of(double *values, size_t count);

/* With a margin, so that it is never empty. */
struct axis_range axis_range_padded(struct axis_range range);

/* Round numbers within a range that is not empty. Shares are labelled as percentages. */
struct axis_ticks axis_value_ticks(struct axis_range range, bool shares);

/* An axis for a monitor's scores. It is linear up to their limit of 1 and logarithmic from there to
 * `top`, so that a score of 1,000 does not flatten those near the limit. */
struct score_axis {
    double top;
    double limit; /* The place of a score of 1. */
};

struct score_axis axis_for_scores(double highest);
double axis_score_place(struct score_axis axis, double score); /* From 0 to 1. */
struct axis_ticks axis_score_ticks(struct score_axis axis);

/* Round times, in UTC. */
struct axis_ticks axis_time_ticks(struct plot_span span);

#endif

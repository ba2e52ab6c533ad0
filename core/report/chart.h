/* Charts of numbers: over time, and as bars. html.h has the rules for drawing.
 *
 * A line breaks at a gap, and a value between two gaps is a dot. The very few values that would
 * flatten all others are drawn at the edge, flagged, and named below the plot. A plot of nothing is
 * a sentence that says so. */
#ifndef REPORT_CHART_H
#define REPORT_CHART_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>

#include "report/grid.h"
#include "report/lanes.h"

/* Heights in pixels. */
#define PLOT_TALL 260
#define PLOT_SHORT 140

/* One target. About 115 kB. */
struct plot_predictions {
    struct plot_trace measured, predicted, low, high;
};

void plot_predictions_init(struct plot_predictions *plot, struct plot_span span, int64_t step);

/* Whatever is not known is NaN. `time` is the label's. */
void plot_predictions_add(struct plot_predictions *plot, int64_t time, double measured,
                          double predicted, double low, double high);

/* Predictions that have been summed up already. `low` and `high` take in their intervals. */
void plot_predictions_add_many(struct plot_predictions *plot, const struct plot_bin *predictions);

/* Gives the predictions another step than the measured values have. */
void plot_predictions_set_step(struct plot_predictions *plot, int64_t step);

/* Predicted against measured, with the interval as a band. `lanes` may be NULL. */
void plot_predictions_draw(FILE *out, const struct plot_predictions *plot,
                           const struct plot_lanes *lanes, int height);

/* The mean in each column, such as of a model's errors beside a baseline's. It reads best on a grid
 * of about PLOT_MEAN_COLUMNS. */
#define PLOT_MEAN_COLUMNS 60
struct plot_means {
    const char *description; /* For those who cannot see it. */
    const struct plot_trace *model;
    const char *model_name;
    const struct plot_trace *baseline; /* Or NULL. On the same grid. */
    const char *baseline_name;
    double goal;
    const char *goal_name; /* NULL for no line at `goal`. */
    bool shares;           /* The values are from 0 to 1, and shown as percentages. */
};

/* Its axis starts at 0, unless it has a goal. */
void plot_means_draw(FILE *out, const struct plot_means *plot);

/* A monitor's scores, with their limit of 1. `lanes` may be NULL here and below. */
void plot_scores_draw(FILE *out, const struct plot_trace *scores, const struct plot_lanes *lanes,
                      int height);

/* A watched channel, beside what its monitor expected of it. Both are on one grid. */
void plot_expected_draw(FILE *out, const struct plot_trace *measured,
                        const struct plot_trace *expected, const struct plot_lanes *lanes);

/* The size of a word, with no axes. It reads best on a grid of about PLOT_SPARK_COLUMNS. An empty
 * trace gives an empty picture. */
#define PLOT_SPARK_COLUMNS 70
void plot_sparkline_draw(FILE *out, const struct plot_trace *trace);

/* One of several named figures, side by side. */
struct plot_bar {
    const char *name;
    double value; /* Has no bar, but still its figure, unless it is finite and above 0. */
    bool is_baseline;
};

/* In the order given, from 0 to the largest. Shares are shown as percentages. */
void plot_bars_draw(FILE *out, const struct plot_bar *bars, size_t count, bool shares);

#endif

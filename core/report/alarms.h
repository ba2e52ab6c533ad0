/* A monitor's alarms on a page: as rows of a table, and in close-up. html.h has the rules for
 * drawing. */
#ifndef REPORT_ALARMS_H
#define REPORT_ALARMS_H

#include "evaluate/alarm_tracker.h"
#include "report/chart.h"

#define ALARM_MOST_BLAMED 3

/* How many of its channels, from the first, bear enough of the blame to be shown. */
size_t alarm_blamed_count(const struct alarm *alarm);

/* Cells of a table, for the caller to put in rows: when, for how long, the peak and the blame. */
void alarm_write_headings(FILE *out);
void alarm_write_cells(FILE *out, const struct alarm *alarm);

/* The scores over a span. About 150 kB. */
struct score_plot {
    struct plot_trace scores;
    struct plot_lanes lanes;
};

/* Scores that are more than `gap` apart are not joined. */
void score_plot_init(struct score_plot *plot, struct plot_span span, int64_t gap);

/* The blamed channels around one alarm, for the caller to fill in. About 300 kB. */
struct alarm_plots {
    struct plot_trace measured[ALARM_MOST_BLAMED], expected[ALARM_MOST_BLAMED];
    struct plot_lanes lanes; /* It has the alarm from the start. */
};

void alarm_plots_init(struct alarm_plots *plots, const struct alarm *alarm, struct plot_span span,
                      int64_t gap);

/* With a heading, whose id is "alarm-" and the number. */
void alarm_plots_draw(FILE *out, const struct alarm_plots *plots, const struct alarm *alarm,
                      int64_t number);

#endif

/* What happened to a model and its machine, shown in lanes below a plot. */
#ifndef REPORT_LANES_H
#define REPORT_LANES_H

#include <stdint.h>
#include <stdio.h>

#include "evaluate/error_tracker.h"
#include "features/marks.h"
#include "report/grid.h"

#define PLOT_LANE_COLUMNS 100

enum plot_event_kind {
    PLOT_PROMOTED,
    PLOT_REFUSED,
    PLOT_FAILED,
    PLOT_ROLLED_BACK,
    PLOT_DRIFT,
    PLOT_ANOMALY,
    PLOT_EVENT_KINDS
};

/* Those of one kind in one column are drawn as one, whose tooltip counts them. */
struct plot_event {
    int64_t count;
    int64_t time, version; /* Of the earliest. */
};

/* Likewise for the marks that begin in one column. */
struct plot_stretch {
    int64_t count;
    int64_t from, to;
    char note[120]; /* Of the first that was added, or its start. */
};

/* Stretches of a monitor's rows. */
enum plot_period {
    PLOT_ALARM,
    PLOT_TRUE_FAULT,
    PLOT_UNFAMILIAR,
    PLOT_PERIODS
};

struct plot_lanes {
    struct plot_grid grid;
    struct plot_event events[PLOT_EVENT_KINDS][PLOT_LANE_COLUMNS];
    struct plot_stretch stretches[MARK_KINDS][PLOT_LANE_COLUMNS];
    struct plot_stretch periods[PLOT_PERIODS][PLOT_LANE_COLUMNS];
    struct plot_stretch fits[PLOT_LANE_COLUMNS];
};

void plot_lanes_init(struct plot_lanes *lanes, struct plot_span span);

/* In any order. These leave out a time outside the span. `version` is the one that serves then. */
void plot_lanes_add_verdict(struct plot_lanes *lanes, enum verdict_outcome outcome, int64_t time,
                            int64_t version);
void plot_lanes_add_finding(struct plot_lanes *lanes, enum finding_kind kind, int64_t time,
                            int64_t version);

/* Copies what it needs. The mark gets a bar in a lane, and shades the plot if it excludes rows. */
void plot_lanes_add_mark(struct plot_lanes *lanes, const struct mark *mark);

/* It gets a bar in a lane, and an alarm shades the plot too. It may end at INT64_MAX. */
void plot_lanes_add_period(struct plot_lanes *lanes, enum plot_period kind,
                           struct plot_span period);

/* Shades a stretch in which the plot shows a fit, and not what was predicted at the time. */
void plot_lanes_add_fit(struct plot_lanes *lanes, struct plot_span fit);

/* For the plots of this folder, which may have another span. These accept NULL. */
void plot_lanes_keys(FILE *out, const struct plot_lanes *lanes);
int plot_lanes_height(const struct plot_lanes *lanes);
void plot_lanes_draw(FILE *out, const struct plot_lanes *lanes, struct plot_span span, int top);

#endif

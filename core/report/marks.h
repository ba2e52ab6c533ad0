/* What happened to a model, shown in lanes below a plot. */
#ifndef REPORT_MARKS_H
#define REPORT_MARKS_H

#include <stdint.h>
#include <stdio.h>

#include "evaluate/error_tracker.h"
#include "report/grid.h"

#define PLOT_MARK_COLUMNS 100

enum plot_mark_kind {
    PLOT_PROMOTED,
    PLOT_REFUSED,
    PLOT_FAILED,
    PLOT_ROLLED_BACK,
    PLOT_DRIFT,
    PLOT_ANOMALY,
    PLOT_MARK_KINDS
};

/* Those of one kind in one column are drawn as one, whose tooltip counts them. */
struct plot_mark {
    int64_t count;
    int64_t time, version; /* Of the earliest. */
};

struct plot_marks {
    struct plot_grid grid;
    struct plot_mark marks[PLOT_MARK_KINDS][PLOT_MARK_COLUMNS];
    int64_t learned_until; /* The plot is shaded up to here. INT64_MIN at first. */
};

void plot_marks_init(struct plot_marks *marks, struct plot_span span);

/* In any order. These leave out a time outside the span. `version` is the one that serves then. */
void plot_marks_add_verdict(struct plot_marks *marks, enum verdict_outcome outcome, int64_t time,
                            int64_t version);
void plot_marks_add_finding(struct plot_marks *marks, enum finding_kind kind, int64_t time,
                            int64_t version);

/* For the plots of this folder, which may have another span than the marks. These accept NULL. */
void plot_marks_keys(FILE *out, const struct plot_marks *marks);
int plot_marks_height(const struct plot_marks *marks);
void plot_marks_draw(FILE *out, const struct plot_marks *marks, struct plot_span span, int top);

#endif

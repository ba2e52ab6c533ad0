/* What a backtest's page draws, gathered row by row in memory that does not grow. */
#ifndef BACKTEST_REPORT_DATA_H
#define BACKTEST_REPORT_DATA_H

#include <stdint.h>

#include "backtest/importance.h"
#include "evaluate/figures.h"
#include "report/target_plot.h"
#include "train/round_report.h"

#define REPORT_MOST_TARGETS 8 /* Later ones get figures, but no plots. */

#define STRETCH_STEPS 240

struct stretch_row {
    int64_t time;
    struct outcome outcome;
};

/* The rows of up to STRETCH_STEPS steps in a row. */
struct stretch {
    struct stretch_row ring[STRETCH_STEPS];
    size_t first, count;
};

/* Two stretches are kept whole, for close-ups. */
struct stretches {
    struct stretch last;
    struct stretch worst; /* By the sum of its errors. Empty while there has been no error. */
    double worst_errors;
    size_t unweighed; /* Rows at the end of `last`. */
};

const struct stretch_row *stretch_row(const struct stretch *stretch, size_t index); /* 0: oldest. */

/* Its times are those of the labels, so a forecast is drawn where it came true. */
struct target_data {
    union target_plot plot;
    struct plot_lanes lanes;
    struct plot_trace errors, baseline_errors[BASELINES], covered;
    struct stretches stretches;
};

/* Start from {0}, and release with report_data_free() whatever has happened. */
struct report_data {
    const struct feature_spec *spec;
    struct target_data *targets;
    size_t target_count;
    int64_t *confusion; /* [measured][predicted], for classes. */
    struct importance *importance;
};

/* For the rows from one time to another. The spec must outlive the data. */
int report_data_start(struct report_data *data, const struct feature_spec *spec, int64_t from,
                      int64_t to, struct error *err);
void report_data_free(struct report_data *data);

void report_data_add_row(struct report_data *data, int64_t time, const struct outcome *outcomes);

void report_data_add_round(struct report_data *data, const struct round_report *report);
void report_data_add_finding(struct report_data *data, const struct finding *finding);
void report_data_add_mark(struct report_data *data, const struct mark *mark);
void report_data_finish(struct report_data *data); /* After the last row. */

#endif

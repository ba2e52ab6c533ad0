/* What a backtest's page draws, gathered row by row in memory that does not grow. */
#ifndef BACKTEST_REPORT_DATA_H
#define BACKTEST_REPORT_DATA_H

#include <stdint.h>

#include <jansson.h>

#include "backtest/importance.h"
#include "backtest/stretch.h"
#include "evaluate/figures.h"
#include "report/target_plot.h"

#define REPORT_MOST_TARGETS 8 /* Later ones get figures, but no plots. */

/* Its times are those of the labels, so a forecast is drawn where it came true. */
struct target_data {
    union target_plot plot;
    struct plot_marks marks;
    struct plot_trace errors, baseline_errors[BASELINES], covered;
    struct stretches stretches;
};

/* Start from {0}, and release with report_data_free() whatever has happened. */
struct report_data {
    const struct feature_spec *rows;
    struct target_data *targets;
    size_t target_count;
    int64_t *confusion; /* [measured][predicted], for classes. */
    struct importance *importance;
};

/* For the rows from one time to another. The recipe must outlive the evidence. */
int report_data_start(struct report_data *data, const struct feature_spec *rows, int64_t from,
                      int64_t to, struct error *err);
void report_data_free(struct report_data *data);

void report_data_add_row(struct report_data *data, int64_t time, const struct outcome *outcomes);

/* Takes an event, or an entry of the history. */
void report_data_add_mark(struct report_data *data, json_t *entry);

/* Marks the result's `history`, and adds `importance` to each of its `targets`. */
void report_data_finish(struct report_data *data, json_t *result);

#endif

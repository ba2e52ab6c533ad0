/* Replays samples on a simulated clock, and predicts each row by the model that would have been
 * serving. It does no I/O and reads no clock. */
#ifndef BACKTEST_BACKTEST_H
#define BACKTEST_BACKTEST_H

#include <stdint.h>

#include "backtest/advice.h"
#include "backtest/report_data.h"
#include "config/settings.h"
#include "evaluate/figures.h"
#include "features/sample_set.h"
#include "train/round.h"
#include "train/training_set.h"

#define BACKTEST_AT_NEXT_ROUND (-1)

#define BACKTEST_KNOWN_CAVEAT                                                                      \
    "known inputs are taken as perfectly forecast, so live errors will be larger"

struct backtest {
    const struct model_settings *model;
    struct sample_set *samples;
    struct trainer trainer;
    int64_t warm_up;
    int64_t label_delay; /* Or BACKTEST_AT_NEXT_ROUND. */

    /* Called for each row that is predicted, with an outcome for each of the spec's values. `done`
     * goes from 0 to 1. A failure ends the backtest. */
    int (*on_row)(void *context, int64_t time, const struct outcome *outcomes, double done,
                  struct error *err);
    void *context;

    /* NULL, or {0} to be filled in for a page. It changes no prediction. */
    struct report_data *report_data;
};

#define BACKTEST_MOST_FINDINGS 10000

struct backtest_result {
    int64_t from, to; /* The first round's time, and the last row's. */
    int64_t rows, skipped;
    int64_t marked;          /* Rows that were predicted, but are not scored. */
    int64_t idle;            /* Steps outside the condition, which have no row. */
    struct figures *figures; /* For each value. */

    struct feature_spec *spec; /* The last version's. */
    int64_t feature_changes;   /* How often another choice began to serve. */
    char advice[ADVICE_SIZE];

    struct round_report *history;
    size_t history_count, history_capacity;
    int64_t rounds, verdicts[VERDICT_OUTCOMES];

    struct findings findings; /* The first BACKTEST_MOST_FINDINGS. All are counted. */
    int64_t finding_counts[FINDING_KINDS];
};

/* It is an error if no row could be predicted. Release the result with backtest_result_free(), also
 * after a failure. */
int backtest_run(const struct backtest *backtest, struct backtest_result *result,
                 struct error *err);
void backtest_result_free(struct backtest_result *result);

#endif

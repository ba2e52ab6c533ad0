/* Replays samples through a monitor on a simulated clock: its rounds, its scores and its alarms. It
 * does no I/O and reads no clock. */
#ifndef BACKTEST_MONITOR_BACKTEST_H
#define BACKTEST_MONITOR_BACKTEST_H

#include "backtest/monitor_data.h"
#include "config/settings.h"
#include "evaluate/alarm_tracker.h"
#include "features/sample_set.h"
#include "train/monitor_round.h"

struct monitor_backtest {
    const struct model_settings *model;
    const struct feature_spec *spec; /* With the patterns matched. */
    struct sample_set *samples;
    struct sample_set *baseline; /* NULL, or all that it learns from. */
    int64_t warm_up;
    const char *truth; /* NULL, or a channel that is not 0 while there is a fault. */
    struct trainer trainer;

    /* Called for each row that is scored. `done` goes from 0 to 1. A failure ends the backtest. */
    int (*on_row)(void *context, const struct row_score *score, enum monitor_state state,
                  double done, struct error *err);
    void *context;

    struct monitor_data *data; /* NULL, or {0} to be filled in for a page. */
};

/* A stretch of rows whose truth is not 0. */
struct fault {
    int64_t from, to;
    int64_t caught_at; /* Its first row in alarm, or INT64_MAX. */
};

/* Rows by their truth. A row in alarm counts for itself alone, and not for its whole fault. */
struct detection {
    int64_t faulty, healthy;
    int64_t caught, false_alarms; /* Of those, the rows in alarm. */
};

double detection_f1(const struct detection *detection);

struct monitor_result {
    int64_t from, to; /* The first round's time, and the last row's. */
    int64_t rows, states[MONITOR_STATES];

    struct alarm *alarms; /* In order. The last may be open. */
    size_t alarm_count, alarm_capacity;
    struct round_report *history;
    size_t history_count, history_capacity;

    struct detection detection;
    struct fault *faults;
    size_t fault_count, fault_capacity;
};

/* It is an error if no row could be scored. Release the result with monitor_result_free(), also
 * after a failure. */
int monitor_backtest_run(const struct monitor_backtest *backtest, struct monitor_result *result,
                         struct error *err);
void monitor_result_free(struct monitor_result *result);

#endif

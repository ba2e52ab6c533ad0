/* How the serving version fares on the labels that come after it: corrections and intervals, its
 * error beside a naive baseline's, drift, anomalies, and its duel with its predecessor. */
#ifndef LEARN_MONITOR_H
#define LEARN_MONITOR_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include <jansson.h>

#include "base/error.h"
#include "learn/gate.h"
#include "learn/learned.h"
#include "learn/track.h"

/* Raise it with any change to these structures. A stored monitor of another format is dropped, and
 * the next one starts from the model's card. */
#define MONITOR_FORMAT 1

#define MONITOR_GAPS 7

/* Sums over some labels. */
struct monitor_tally {
    double labels, covered;
    double error, last_label_error, usual_error;
};

struct monitor_target {
    struct track track;
    struct monitor_tally older, newer;
    struct duel duel; /* With the predecessor. */
    double last_label;
    double drift;                      /* Evidence of it, in labels. */
    double drift_labels, drift_errors; /* Sums since that was last 0. */
    bool drifting;
};

/* One block with no pointers, so it is copied and stored as it is. */
struct monitor {
    uint64_t format;
    bool has_label;
    int64_t through;            /* The time of the newest label taken. */
    int64_t gaps[MONITOR_GAPS]; /* Between the newest labels, newest first. 0 if unknown. */
    struct monitor_target targets[];
};

/* One labelled row. Arrays have a value for each target. */
struct monitor_row {
    int64_t time; /* Of its label. */
    const double *labels;
    const double *errors;       /* As score_errors() gives them. */
    const double *rival_errors; /* The predecessor's, or NULL. */
    const double *present;      /* A forecast's targets when it was made; NaN if unknown. */
    struct advice *advised;     /* Gets the advice that the row had, unless NULL. */
};

size_t monitor_size(const struct learned *serving);

/* Starts from what the model's card says. */
void monitor_init(struct monitor *monitor, const struct learned *serving);

/* Carries on under a new version. `rows` are the newest, and `errors` its errors on them. Duels
 * are left as they are. */
void monitor_hand_over(struct monitor *monitor, const struct learned *serving,
                       const struct window *rows, const double *errors);

/* Takes the next row. Appends any `anomaly` and `drift` to `events`, unless that is NULL. `rival`
 * is the predecessor if the row has its errors. */
void monitor_add(struct monitor *monitor, const struct learned *serving,
                 const struct learned *rival, const struct monitor_row *row, json_t *events);

bool monitor_event_is_drift(const json_t *event); /* Or else an anomaly. */

/* Advice for each target, on a label at `time`, which is later than the newest one taken. */
void monitor_advise(const struct monitor *monitor, const struct learned *serving, int64_t time,
                    struct advice *advice);

#endif

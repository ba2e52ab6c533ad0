/* How the serving version fares on the labels that come after it: corrections and intervals, its
 * error beside a naive baseline's, drift, anomalies, and its duel with its predecessor. */
#ifndef EVALUATE_ERROR_TRACKER_H
#define EVALUATE_ERROR_TRACKER_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include <jansson.h>

#include "base/error.h"
#include "evaluate/calibrator.h"
#include "model/model_bundle.h"
#include "train/gate.h"

/* Raise it with any change to these structures. A stored monitor of another format is dropped, and
 * the next one starts from the model's card. */
#define ERROR_TRACKER_FORMAT 1

#define ERROR_TRACKER_GAPS 7

/* Sums over some labels. */
struct error_tracker_tally {
    double labels, covered;
    double error, last_label_error, usual_error;
};

struct error_tracker_target {
    struct calibrator calibrator;
    struct error_tracker_tally older, newer;
    struct paired_errors paired; /* With the predecessor. */
    double last_label;
    double drift;                      /* Evidence of it, in labels. */
    double drift_labels, drift_errors; /* Sums since that was last 0. */
    bool drifting;
};

/* One block with no pointers, so it is copied and stored as it is. */
struct error_tracker {
    uint64_t format;
    bool has_label;
    int64_t through;                  /* The time of the newest label taken. */
    int64_t gaps[ERROR_TRACKER_GAPS]; /* Between the newest labels, newest first. 0 if unknown. */
    struct error_tracker_target targets[];
};

/* One labelled row. Arrays have a value for each target. */
struct error_tracker_row {
    int64_t time; /* Of its label. */
    const double *labels;
    const double *errors;       /* As score_errors() gives them. */
    const double *rival_errors; /* The predecessor's, or NULL. */
    const double *present;      /* A forecast's targets when it was made; NaN if unknown. */
    struct correction *advised; /* Gets the advice that the row had, unless NULL. */
};

size_t error_tracker_size(const struct model_bundle *serving);

/* Starts from what the model's card says. */
void error_tracker_init(struct error_tracker *tracker, const struct model_bundle *serving);

/* Carries on under a new version. `rows` are the newest, and `errors` its errors on them. Duels
 * are left as they are. */
void error_tracker_hand_over(struct error_tracker *tracker, const struct model_bundle *serving,
                             const struct dataset *rows, const double *errors);

/* Takes the next row. Appends any `anomaly` and `drift` to `events`, unless that is NULL. `rival`
 * is the predecessor if the row has its errors. */
void error_tracker_add(struct error_tracker *tracker, const struct model_bundle *serving,
                       const struct model_bundle *rival, const struct error_tracker_row *row,
                       json_t *events);

bool error_tracker_event_is_drift(const json_t *event); /* Or else an anomaly. */

/* Advice for each target, on a label at `time`, which is later than the newest one taken. */
void error_tracker_correction(const struct error_tracker *tracker,
                              const struct model_bundle *serving, int64_t time,
                              struct correction *correction);

#endif

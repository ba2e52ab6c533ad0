/* How the serving version fares on the labels that come after it: corrections and intervals, its
 * error beside a naive baseline's and beside its predecessor's, drift, and anomalies. */
#ifndef EVALUATE_ERROR_TRACKER_H
#define EVALUATE_ERROR_TRACKER_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "base/error.h"
#include "evaluate/calibrator.h"
#include "evaluate/committee.h"
#include "model/model_bundle.h"
#include "train/gate.h"

/* Raise it with any change to these structures, and teach error_tracker_load() the old one. */
#define ERROR_TRACKER_FORMAT 3

#define ERROR_TRACKER_GAPS 7
#define ERROR_TRACKER_RECENT 24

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

    /* Format 1 ended here. */
    double recent_errors[ERROR_TRACKER_RECENT]; /* Newest first; corrected or not, if larger. */
    double older_peak, newer_peak;              /* The largest error in each tally. */
    uint32_t gross_run, calm_run; /* Labels in a row with gross errors, and with small ones. */

    /* Format 2 ended here. */
    struct share_evidence sharing; /* Left to the evaluator. */
};

/* One block with no pointers, so it is copied and stored as it is. */
struct error_tracker {
    uint64_t format;
    bool has_label;
    int64_t through;                  /* The time of the newest label taken. */
    int64_t gaps[ERROR_TRACKER_GAPS]; /* Between the newest labels, newest first. 0 if unknown. */
    struct error_tracker_target targets[];
};

/* One labelled row. Arrays have an item for each of the spec's values. */
struct error_tracker_row {
    int64_t time; /* Of its label. */
    const double *labels;
    const double *errors;           /* As score_errors() gives them. */
    const double *served_errors;    /* Those of the blend with a committee, or NULL. */
    const double *rival_errors;     /* The predecessor's, NaN if it lacks the row; or NULL. */
    const double *present;          /* A forecast's targets when it was made; NaN if unknown. */
    struct correction *corrections; /* Gets those that the row had, unless NULL. */
};

enum finding_kind {
    FINDING_DRIFT,   /* The error has risen for good. */
    FINDING_ANOMALY, /* One label lay far outside its interval. */
    FINDING_KINDS
};

extern const char *const finding_names[FINDING_KINDS]; /* As events spell them. */

struct finding {
    enum finding_kind kind;
    int64_t time;    /* Of the label. */
    int64_t version; /* Left to whoever knows it. */
    char target[NAME_SIZE];
    double error, expected; /* For drift: mean errors. */
    double actual, score;   /* For an anomaly: the label, and how many widths it was off. */
    struct estimate estimate;
};

/* Start from {0}, and release `items` with free(). */
struct findings {
    struct finding *items;
    size_t count, capacity;
};

int findings_add(struct findings *findings, const struct finding *finding, struct error *err);

/* How many of the newest rows to show a version that takes over. */
#define ERROR_TRACKER_SEED_ROWS 64

size_t error_tracker_size(const struct model_bundle *serving);

/* Fills the tracker from a stored one, of this format or an earlier. False if that does not fit. */
bool error_tracker_load(struct error_tracker *tracker, const struct model_bundle *serving,
                        const void *stored, size_t size);

bool error_tracker_corrects(const struct error_tracker *tracker);

/* Starts a tracker for a new version. Its `errors` on `rows`, the newest, seed the corrections. If
 * it continues the work of the version `previous`, it inherits all else that `known` has found out
 * about that one. Both may be NULL, and `known` may be the tracker itself. Unless it `corrects`,
 * every bias is 0. */
void error_tracker_start(struct error_tracker *tracker, const struct model_bundle *serving,
                         const struct model_bundle *previous, const struct error_tracker *known,
                         const struct dataset *rows, const double *errors, bool corrects);

/* Takes the next row, and adds what it finds to `findings`. `rival` is the predecessor if the row
 * has its errors. */
int error_tracker_add(struct error_tracker *tracker, const struct model_bundle *serving,
                      const struct model_bundle *rival, const struct error_tracker_row *row,
                      struct findings *findings, struct error *err);

/* Writes each target's correction for a label at `time`, which is later than the newest one taken.
 */
void error_tracker_correction(const struct error_tracker *tracker,
                              const struct model_bundle *serving, int64_t time,
                              struct correction *corrections);

#endif

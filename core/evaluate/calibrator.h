/* One target's recent errors, and what they say of the next: a correction to the model's
 * prediction, and an interval around the result.
 *
 * The correction is a bias update, as soft sensors use: an exponentially weighted mean of the
 * model's errors. No one rate suits every process, so several run side by side, each whole and
 * halved, and the one with the least recent error is used. If none has clearly beaten no
 * correction, there is none.
 *
 * The interval is a multiple of the recent mean error. The multiple follows adaptive conformal
 * inference (Gibbs and Candes, 2021): it grows on a miss and shrinks on a hit, by steps that
 * balance at the coverage asked for. That needs no assumption about how the errors are distributed.
 *
 * How much the last errors say depends on how many labels ago they were. So every label is used to
 * try each correction as it stood 1, 2, 4, ... labels earlier, and each of these *ages* keeps its
 * own choice of correction and its own interval. */
#ifndef EVALUATE_CALIBRATOR_H
#define EVALUATE_CALIBRATOR_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "model/model_stats.h"

enum {
    CALIBRATOR_AGES = 11, /* Up to 1, 2, 4, ... 512 labels, and older. */
    CALIBRATOR_RATES = 4,
    CALIBRATOR_CHOICES =
        1 + 2 * CALIBRATOR_RATES, /* None, and each running mean whole and halved. */
};

struct correction {
    double bias;  /* To add to the model's value. Always 0 for classes. */
    double width; /* From the result to either end of its interval. */
};

/* What users are given for one target. */
struct estimate {
    double value, low, high;
};

struct estimate correction_apply(struct correction correction, double value);

struct calibrator_snapshot {
    double means[CALIBRATOR_RATES];
    double correction, spread;
};

struct calibrator_age {
    double scores[CALIBRATOR_CHOICES]; /* Recent absolute errors, had each been used. */
    double spread;                     /* The same for the choices that were made. */
    double multiple;                   /* Of the spread, that makes the width. */
    struct calibrator_snapshot older, newer;
};

/* Holds no pointers. */
struct calibrator {
    double means[CALIBRATOR_RATES]; /* Running means of the model's error, fast to slow. */
    struct calibrator_age ages[CALIBRATOR_AGES];
    uint64_t labels;
    bool was_far; /* The last label lay far outside its interval. */
    bool is_off;  /* It gives intervals, but no correction. */
};

void calibrator_init(struct calibrator *calibrator, const struct target_stats *expected,
                     bool is_off);

/* Whether its corrections or intervals are of errors several times as large as those expected. */
bool calibrator_is_upset(const struct calibrator *calibrator, const struct target_stats *expected);

/* For a new version: its errors on the newest rows, oldest first and `stride` apart, replace the
 * old version's. What has been found out about corrections and intervals stays. */
void calibrator_reseed(struct calibrator *calibrator, const struct target_stats *expected,
                       const double *errors, size_t count, size_t stride);

/* For a label that is so many labels after the last one known; 1 is the very next. */
struct correction calibrator_correction(const struct calibrator *calibrator, double labels_ahead);

/* What that correction was when the label that comes next was so far ahead. */
struct correction calibrator_past_correction(const struct calibrator *calibrator,
                                             double labels_ahead);

/* Takes the model's error on the next label. A single one that `is_far` corrects nothing. */
void calibrator_add(struct calibrator *calibrator, const struct target_stats *expected,
                    double coverage, double error, bool is_far);

#endif

/* One target's recent errors, and what they say of the next: a correction to the model's
 * prediction, and an interval around the result.
 *
 * How much the last errors say depends on how many labels ago they were. So every label is used to
 * try each correction as it stood 1, 2, 4, ... labels earlier, and each of these *ages* keeps its
 * own choice of correction and its own interval. */
#ifndef LEARN_TRACK_H
#define LEARN_TRACK_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "learn/card.h"

enum {
    TRACK_AGES = 11, /* Up to 1, 2, 4, ... 512 labels, and older. */
    TRACK_RATES = 4,
    TRACK_CHOICES = 1 + 2 * TRACK_RATES, /* None, and each running mean whole and halved. */
};

/* A prediction is the model's plus the correction, give or take the width. */
struct advice {
    double correction, width;
};

struct track_snapshot {
    double means[TRACK_RATES];
    double correction, spread;
};

struct track_age {
    double scores[TRACK_CHOICES]; /* Recent absolute errors, had each been used. */
    double spread;                /* The same for the choices that were made. */
    double multiple;              /* Of the spread, that makes the width. */
    struct track_snapshot older, newer;
};

/* Holds no pointers. */
struct track {
    double means[TRACK_RATES]; /* Running means of the model's error, fast to slow. */
    struct track_age ages[TRACK_AGES];
    uint64_t labels;
    bool was_far; /* The last label lay far outside its interval. */
};

void track_init(struct track *track, const struct card_target *expected);

/* For a new version: its errors on the newest rows, oldest first and `stride` apart, replace the
 * old version's. What has been found out about corrections and intervals stays. */
void track_reseed(struct track *track, const struct card_target *expected, const double *errors,
                  size_t count, size_t stride);

/* For a label that is so many labels after the last one known; 1 is the very next. */
struct advice track_advise(const struct track *track, double labels_ahead);

/* What that advice was when the label that comes next was so far ahead. */
struct advice track_advised(const struct track *track, double labels_ahead);

/* Takes the model's error on the next label. A single one that `is_far` corrects nothing. */
void track_add(struct track *track, const struct card_target *expected, double coverage,
               double error, bool is_far);

#endif

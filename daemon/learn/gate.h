/* Whether one model is clearly worse than another, on the same labels. */
#ifndef LEARN_GATE_H
#define LEARN_GATE_H

#include <stdbool.h>
#include <stddef.h>

#include <jansson.h>

#include "base/error.h"
#include "learn/learned.h"
#include "rows/source.h"
#include "rows/window.h"

#define GATE_FEWEST_ROWS 8

/* Start from {0}. Sums of absolute errors or, for classes, counts of wrong ones. Several targets
 * count in the first one's units, each by how much it varies. */
struct duel {
    double rows;
    double candidate, incumbent;
    double squares; /* Of the differences between the two. */
};

/* Adds one row: each side's errors as score_errors() gives them. `card` is the incumbent's. */
void duel_add(struct duel *duel, const struct card *card, const double *candidate,
              const double *incumbent);

/* Whether live labels speak so clearly against the candidate that the incumbent should return. */
bool duel_calls_for_rollback(const struct duel *duel, const struct card *card);

enum verdict_outcome {
    VERDICT_PROMOTED,
    VERDICT_REFUSED,
    VERDICT_ROLLED_BACK,
    VERDICT_FAILED,
};

struct verdict {
    enum verdict_outcome outcome;
    char reason[256];
    bool classes;
    struct duel duel; /* Has no rows if nothing was compared. */
};

void verdict_set(struct verdict *verdict, enum verdict_outcome outcome, const char *reason);

/* The verdict that undoes a promotion. */
struct verdict verdict_of_rollback(const struct duel *duel, bool classes);

/* Adds "verdict", "promoted", "reason" and, if there was a comparison, "scores" to a round's
 * report. */
void verdict_report(const struct verdict *verdict, json_t *report);

/* How many of the window's newest rows lie a horizon or more past all that the model learned. */
size_t gate_unseen_rows(const struct learned *learned, const struct window *window);

/* Judges a model that has not learned from `rows` against an incumbent of the same row recipe that
 * has not either. */
int gate_judge(struct verdict *verdict, const struct tanhd_model *candidate,
               const struct learned *incumbent, const struct window *rows, struct error *err);

/* Judges a model that was made elsewhere, on the newest rows up to `now`. Both sides have the same
 * labels, but may read different inputs. */
int gate_judge_stranger(struct verdict *verdict, const struct learned *candidate,
                        const struct learned *incumbent, const struct sample_source *source,
                        int64_t now, struct error *err);

#endif

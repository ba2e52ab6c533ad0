/* Judges whether a model's rounds keep pace: how long one waits for its turn, and how long it
 * takes. It logs a delay when that sets in, and describes it for `status`. Times are by the
 * monotonic clock. For the loop's thread. */
#ifndef MODELS_PACE_H
#define MODELS_PACE_H

#include "models/registry.h"
#include "trainer/supervisor.h"

/* One model's. Start from {0}, and again whenever a round starts or ends. */
struct pace {
    int64_t due_since; /* While its round has to wait. Or 0. */
    bool is_overdue;

    /* Of the round that is under way. */
    int64_t duration; /* In all, as far as can be told. */
    bool is_slow;     /* It should make way for other models. */
    bool is_too_slow;
};

/* For a model with no round under way. */
void pace_follow_wait(struct pace *pace, const struct model *model, bool is_due, int64_t now);
void pace_follow_round(struct pace *pace, const struct model *model,
                       struct round_progress progress);

/* If the model's round is far too slow or has long been due, or the `last` one was far too slow,
 * this writes a sentence with the cause and the remedy. Otherwise it writes "". */
void pace_describe(const struct pace *pace, const struct model *model,
                   const struct round_report *last, int64_t now, char *text, size_t size);

#endif

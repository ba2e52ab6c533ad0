/* A model's `when` and `settle`: in which steps its machine runs.
 *
 * A row needs the machine to run at its own time and at those of its labels. No index says where a
 * standstill began, and a short run may lie anywhere in it. So a walk back through time reads the
 * condition at every step, but reads nothing else, and leaps where its channels are silent. */
#ifndef FEATURES_CONDITION_H
#define FEATURES_CONDITION_H

#include <stddef.h>
#include <stdint.h>

#include "features/history.h"

/* Each outweighs those before it. */
enum machine_state {
    MACHINE_RUNS,
    MACHINE_UNKNOWN, /* The condition has no value. */
    MACHINE_IDLE,    /* It is false, or has not settled. */
};

/* Of a value of a spec's `when`. */
enum machine_state machine_state_of(double value);

/* Fills in the state of each row, from the ends of their farthest labels' steps, which are newest
 * first. `history` is working memory. The spec must have a condition. */
int condition_judge_rows(const struct feature_spec *spec, const int64_t *label_times, size_t count,
                         const struct sample_source *source, struct history *history,
                         enum machine_state *states, struct error *err);

/* Answers for single steps, and reads ahead of a walk back through time. Start with the first two
 * set and the rest 0, and release it with condition_cursor_free(). Times are multiples of the step.
 * Without a condition, the machine always runs. */
struct condition_cursor {
    const struct feature_spec *spec;
    const struct sample_source *source;
    int64_t steps_read; /* So far, with those of its windows. */

    struct history history;
    int64_t newest, oldest; /* Of the steps in there. */
};

void condition_cursor_free(struct condition_cursor *cursor);

int condition_at(struct condition_cursor *cursor, int64_t time, enum machine_state *state,
                 struct error *err);

/* Moves *time back to the newest step in which the machine runs, and returns 1. Returns 0 if there
 * is none after `oldest`, or once `steps_read` has passed `most_steps`. *time is then the newest
 * step that has not been ruled out, or `oldest`. Or returns -1. */
int condition_find_running(struct condition_cursor *cursor, int64_t *time, int64_t oldest,
                           int64_t most_steps, struct error *err);

#endif

/* Remembers which back ends have failed, so that rounds leave them out for a while: first for a
 * short one, then twice as long after each further failure. Times are on a monotonic clock. */
#ifndef TRAINER_BACKOFF_H
#define TRAINER_BACKOFF_H

#include <stdbool.h>
#include <stdint.h>

#include "base/times.h"
#include "train/runner.h"

#define BACKOFF_LONGEST (4 * HOUR)

/* Start with all fields zero but `first_delay`. */
struct backoff {
    int64_t first_delay;
    struct runner_reasons failed; /* The code is TANHD_OK for those that have not. */
    int64_t delay[TANHD_BACKENDS], retry_at[TANHD_BACKENDS];
};

/* Writes the reasons of those that a round starting now must leave out. Returns whether it is to
 * try any that failed before. */
bool backoff_leave_out(const struct backoff *backoff, int64_t now, struct runner_reasons *left_out);

/* Takes in a round that got as far as training: what it was told to leave out, what it passed over
 * in the end, and the back end that finished it, or TANHD_BACKENDS if none did. */
void backoff_learn(struct backoff *backoff, const struct runner_reasons *left_out,
                   const struct runner_reasons *passed_over, enum tanhd_backend used, int64_t now);

/* Lets the next round try everything, as if nothing had failed more than once. The failures of a
 * GPU that is no longer wanted are forgotten. */
void backoff_reset(struct backoff *backoff, enum runner_device device);

/* Whether a GPU back end has failed and, if so, from when rounds will try one again. */
bool backoff_gpu_retry(const struct backoff *backoff, int64_t *at);

#endif

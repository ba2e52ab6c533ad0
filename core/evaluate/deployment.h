/* The lifecycle of a model's versions, which the daemon and a backtest both follow.
 *
 * A version that passes the gate serves at once. The one before stays as its *predecessor*, and
 * both are scored on each live label. If the new one proves clearly worse, the predecessor comes
 * back. */
#ifndef EVALUATE_DEPLOYMENT_H
#define EVALUATE_DEPLOYMENT_H

#include <stdbool.h>
#include <stdint.h>

#include "train/gate.h"

/* Versions count from 1, and 0 is none. */
struct deployment {
    int64_t serving, predecessor;
    bool pinned; /* No other version may take over. */
    bool paused; /* No round starts by the schedule. */
};

/* Whether a new version may take over. If not, this turns its verdict into a refusal. */
bool deployment_admits(const struct deployment *deployment, struct verdict *verdict);
/* Whether that is where a verdict comes from, also one that was read from the history. */
bool deployment_was_pinned(const struct verdict *verdict);

/* `is_in_doubt` is what evaluator_is_in_doubt() says of the version that is replaced. Such a
 * version is no fit predecessor, so the one that it had stays. */
void deployment_promote(struct deployment *deployment, int64_t version, bool is_in_doubt);

/* An operator's choice is pinned, or the next round would undo it. */
void deployment_roll_back(struct deployment *deployment, int64_t version, bool by_operator);

#endif

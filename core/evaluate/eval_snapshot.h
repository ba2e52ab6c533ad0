/* What a follower has found, for those who predict and report. */
#ifndef EVALUATE_EVAL_SNAPSHOT_H
#define EVALUATE_EVAL_SNAPSHOT_H

#include <stdbool.h>
#include <stdint.h>

#include <jansson.h>

#include "evaluate/error_tracker.h"

/* The monitor after the newest label, and before it: the prediction for a label's own row must not
 * have seen that label. */
struct eval_snapshot {
    struct error_tracker *after, *before;
};

/* Returns a copy that the caller releases with eval_snapshot_free(), or NULL. */
struct eval_snapshot *eval_snapshot_copy(const struct eval_snapshot *snapshot,
                                         const struct model_bundle *serving, struct error *err);
void eval_snapshot_free(struct eval_snapshot *snapshot); /* Accepts NULL. */

/* These accept NULL, which is an outlook that has seen no label. */

/* Advice for each target on the row of `time`, from labels earlier than that time alone. A row
 * from further back gets no correction, and the model's own widths. */
void eval_snapshot_correction(const struct eval_snapshot *snapshot,
                              const struct model_bundle *serving, int64_t time,
                              struct correction *correction);

bool eval_snapshot_is_drifting(const struct eval_snapshot *snapshot,
                               const struct model_bundle *serving);

/* Adds "expected", "live", "no_better" and "drifting" to a model's status. `serving` may be NULL.
 */
void eval_snapshot_report(const struct eval_snapshot *snapshot, const struct model_bundle *serving,
                          json_t *status);

#endif

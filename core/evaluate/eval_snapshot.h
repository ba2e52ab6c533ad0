/* What an evaluator has found, for those who predict and report. */
#ifndef EVALUATE_EVAL_SNAPSHOT_H
#define EVALUATE_EVAL_SNAPSHOT_H

#include "evaluate/channel_checks.h"
#include "evaluate/error_tracker.h"
#include "model/output_type.h"

/* The tracker after the newest label, and before it: the prediction for a label's own row must not
 * have seen that label. */
struct eval_snapshot {
    struct error_tracker *after, *before;
    struct channel_checks channels;
};

/* Returns a copy that the caller releases with free(), or NULL. */
struct eval_snapshot *eval_snapshot_copy(const struct eval_snapshot *snapshot,
                                         const struct model_bundle *serving, struct error *err);

/* The rest accept NULL, as a snapshot that has seen no label. */

/* Writes each target's correction for the row of `time`, from labels earlier than that time alone.
 * A row from further back gets no bias, and the model's own widths. */
void eval_snapshot_correction(const struct eval_snapshot *snapshot,
                              const struct model_bundle *serving, int64_t time,
                              struct correction *corrections);

/* The committee's share of a value in that row. One from further back gets the present share. */
double eval_snapshot_share(const struct eval_snapshot *snapshot, const struct model_bundle *serving,
                           const struct committee *committee, int64_t time, size_t value);

bool eval_snapshot_is_drifting(const struct eval_snapshot *snapshot,
                               const struct model_bundle *serving);

/* A model's mean error on one target, beside a naive baseline's. */
struct skill {
    double labels; /* That it rests on. */
    double error, baseline_error;
    enum baseline baseline;
    enum skill_verdict {
        SKILL_UNKNOWN,
        SKILL_BETTER,
        SKILL_NO_BETTER
    } verdict;
};

struct target_skill {
    struct skill expected; /* On the rows that its round held back. */
    struct skill live;     /* On recent labels. With none, all is 0 from here on. */
    double coverage;
    bool drifting;
};

struct target_skill eval_snapshot_skill(const struct eval_snapshot *snapshot,
                                        const struct model_bundle *serving, size_t target);
/* Whether a baseline does as well on some target: by live labels if there are enough. */
bool eval_snapshot_is_no_better(const struct eval_snapshot *snapshot,
                                const struct model_bundle *serving);

#endif

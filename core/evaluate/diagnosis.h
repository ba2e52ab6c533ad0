/* What is wrong with a model's learning, if anything, with its cause and remedy. The daemon's
 * status and a simulation both ask this. It reads no samples, so it takes no time. */
#ifndef EVALUATE_DIAGNOSIS_H
#define EVALUATE_DIAGNOSIS_H

#include <stdbool.h>
#include <stddef.h>

#include "evaluate/eval_snapshot.h"
#include "train/gate.h"

enum trouble {
    TROUBLE_UNUSABLE_LABELS,
    TROUBLE_STOPPED_LABELS,
    TROUBLE_STUCK_CHANNEL,
    TROUBLE_DISPLACED_INPUT,
    TROUBLE_HIGH_ERROR,
    TROUBLE_DOUBTED_ROWS,
    TROUBLE_REFUSED_ROUNDS,
    TROUBLES
};

extern const char *const trouble_names[TROUBLES]; /* As the log and the metrics spell them. */

/* Start from {0}. Holds no pointers. */
struct diagnosis {
    bool has[TROUBLES];
    struct channel_checks channels;
    size_t target; /* With the high error. */
    double error;
    int64_t refusals; /* Since the last version. */
};

/* Whether a round's verdict counts among the refusals. */
bool diagnosis_counts_refusal(const struct verdict *verdict);

/* Counts a round's verdict, or an adoption's. */
void diagnosis_add_verdict(struct diagnosis *diagnosis, const struct verdict *verdict);

/* Brings it up to date, also after a verdict. `snapshot` may be NULL. */
void diagnosis_update(struct diagnosis *diagnosis, const struct eval_snapshot *snapshot,
                      const struct model_bundle *serving);

#define DIAGNOSIS_TEXT_SIZE 2400

/* Writes a trouble that it has, for people. `serving` is that of the last update. Returns `text`.
 */
const char *diagnosis_describe(const struct diagnosis *diagnosis, enum trouble trouble,
                               const char *model, const struct model_bundle *serving,
                               char text[DIAGNOSIS_TEXT_SIZE]);

#endif

/* One round: from a window of rows and the version that serves, to a verdict and the next version.
 *
 * The window is screened first (train/screening.h), and with `features = auto` its features are
 * chosen anew (train/feature_change.h). The members then learn from all but the newest
 * rows. That *shadow* of the model is scored on those held-back rows, for the verdict, the shares
 * and the intervals. They go on to learn from every row, because the newest tell most about what
 * comes next. */
#ifndef TRAIN_ROUND_H
#define TRAIN_ROUND_H

#include "base/error.h"
#include "train/round_report.h"
#include "train/round_task.h"

/* The spec to build a round's dataset by: the configured one, with the incumbent's choice of
 * features if that has the same keys. `incumbent` may be NULL. */
const struct feature_spec *round_spec(const struct feature_spec *configured,
                                      const struct model_bundle *incumbent);

/* Sets *model to one that the caller releases with tanhd_model_free(), or to NULL if the verdict
 * is a refusal. Fills in the verdict and the round's figures in `report`. The same task on the same
 * back end gives the same model. */
int round_run(const struct round_task *task, struct tanhd_model **model,
              struct round_report *report, struct error *err);

#endif

/* One round: from a window of rows and the version that serves, to a verdict and the next version.
 *
 * The members first learn from all but the newest rows. That *shadow* of the model is scored on
 * those held-back rows, for the verdict, the shares and the intervals. The members then go on to
 * learn from every row, because the newest tell most about what comes next. */
#ifndef TRAIN_ROUND_H
#define TRAIN_ROUND_H

#include <stdbool.h>

#include "base/error.h"
#include "model/model_bundle.h"
#include "train/round_report.h"
#include "train/training_set.h"

struct round_task {
    const struct train_config *config;
    const struct feature_spec *spec;
    const struct dataset *dataset;        /* Not empty. */
    const struct model_bundle *incumbent; /* Or NULL. */
    bool forced;                          /* Promote any sound model. */
    struct trainer trainer;
};

/* Sets *model to one that the caller releases with tanhd_model_free(), or to NULL if the verdict
 * is a refusal. Fills in the verdict and the round's figures in `report`. The same task on the same
 * back end gives the same model. */
int round_run(const struct round_task *task, struct tanhd_model **model,
              struct round_report *report, struct error *err);

#endif

/* What a round takes over from the serving version, and what it must prove against it. */
#ifndef TRAIN_LINEAGE_H
#define TRAIN_LINEAGE_H

#include "train/gate.h"
#include "train/round_task.h"
#include "train/screening.h"

struct lineage {
    /* The incumbent, if the verdict may rest on it. If not, `why_unjudged` is a verdict's reason.
     */
    const struct model_bundle *rival;
    const char *why_unjudged;
    struct seniority seniority;
    size_t unseen_rows; /* The newest, which the incumbent can fairly be judged on. */

    /* The incumbent, if this round continues its work: its weights, shares and expected errors. */
    const struct model_bundle *ancestor;
    size_t later_rows; /* Newer than all that the incumbent learned. */
    bool rests;        /* The machine does, so the newest rows say little of shares or errors. */

    /* A factor on the steps. Members that start afresh make up for the rounds that they lose. */
    double effort;
    int64_t varied_rows; /* For the new model's statistics. */
};

/* `set` has been prepared from the screened rows, perhaps with another choice of features. */
int lineage_find(struct lineage *lineage, const struct round_task *task,
                 const struct screening *screening, const struct training_set *set,
                 struct error *err);

#endif

/* A round's step from the serving version's choice of features to a better one. */
#ifndef TRAIN_FEATURE_CHANGE_H
#define TRAIN_FEATURE_CHANGE_H

#include "train/round_task.h"

/* Start from {0}, and release with feature_change_free(). */
struct feature_change {
    struct feature_spec *spec; /* NULL if the choice stays. */
    struct dataset window;     /* The task's, with the new features. */

    /* The screened rows that both choices have, with the new features and with the former ones. */
    struct dataset rows, former_rows;
};

/* `screened` is a part of the task's dataset. */
int feature_change_find(struct feature_change *change, const struct round_task *task,
                        const struct dataset *screened, struct error *err);
/* The same, but the change is to do without a forecast's distant past. If its target has changed
 * its unit, a season would go on reading the old one for weeks. */
int feature_change_shorten(struct feature_change *change, const struct round_task *task,
                           const struct dataset *screened, struct error *err);
void feature_change_free(struct feature_change *change);

/* Makes the set's members go on from those of `previous`, whose features the set's rows had as
 * `former_rows`. It must be called before they are initialised. */
int feature_change_translate(struct training_set *set, const struct model_bundle *previous,
                             const struct dataset *former_rows, struct error *err);

#endif

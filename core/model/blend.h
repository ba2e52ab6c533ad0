/* Each kind's share in a model's prediction, from its errors on rows that it had not learned. */
#ifndef MODEL_BLEND_H
#define MODEL_BLEND_H

#include <stddef.h>

#include <tanhd/model.h>

#include "base/error.h"
#include "features/dataset.h"
#include "model/member_preset.h"

/* Start from {0}. Errors are mean absolute ones or, for classes, Brier scores. */
struct blend {
    double errors[PRESETS];
    double rows; /* That they rest on. */
};

/* Adds the errors of the model's kinds on these rows. Several targets count in the first one's
 * units, each by its scale. Equations get none: their forecasts mostly err by how the inputs moved
 * on, which says nothing of the members. */
int blend_score(struct blend *blend, const struct tanhd_model *model, const struct dataset *rows,
                struct error *err);

/* The Brier score of always predicting each class's frequency in these rows. */
double blend_naive_score(const struct dataset *rows);

/* Writes a share for each network and then, if there is one, for the linear member. A classifier
 * needs its `naive` score. */
void blend_shares(const struct blend *blend, const struct tanhd_model_parts *parts, double naive,
                  double *shares);

#endif

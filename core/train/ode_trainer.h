/* The parts of a lesson that differ if its recipe has equations. */
#ifndef TRAIN_ODE_TRAINER_H
#define TRAIN_ODE_TRAINER_H

#include <jansson.h>

#include "train/training_set.h"

/* A forecast that is off by this many times the target's spread, on average, has blown up. */
#define ODE_BLOWN_UP 10

/* Fills in the lesson's scalings, series and labels, and scales its graph. */
int ode_trainer_prepare(struct training_set *set, const struct dataset *dataset, struct error *err);

/* Trains the lesson's members, which have their seeds and rates, on the oldest `rows` rows. */
int ode_trainer_train(struct training_set *set, size_t rows, uint32_t steps,
                      const struct trainer *trainer, struct error *err);

/* Tries each member on rows from all over the window, and puts the best in place of any that blows
 * up. Sets *error to that best one's, in spreads of the targets. */
int ode_trainer_weed(struct training_set *set, double *error, struct error *err);

/* A new object with the fitted value of each named parameter, or NULL if the model has no
 * equations. */
json_t *ode_trainer_parameters(const struct tanhd_model *model);

#endif

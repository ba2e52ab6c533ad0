/* The parts of a lesson that differ if its recipe has equations. */
#ifndef LEARN_PHYSICS_H
#define LEARN_PHYSICS_H

#include <jansson.h>

#include "learn/lesson.h"

/* A forecast that is off by this many times the target's spread, on average, has blown up. */
#define PHYSICS_BLOWN_UP 10

/* Fills in the lesson's scalings, series and labels, and scales its graph. */
int physics_prepare(struct lesson *lesson, const struct window *window, struct error *err);

/* Trains the lesson's members, which have their seeds and rates, on the oldest `rows` rows. */
int physics_train(struct lesson *lesson, size_t rows, uint32_t steps,
                  const struct lesson_trainer *trainer, struct error *err);

/* Tries each member on rows from all over the window, and puts the best in place of any that blows
 * up. Sets *error to that best one's, in spreads of the targets. */
int physics_weed(struct lesson *lesson, double *error, struct error *err);

/* A new object with the fitted value of each named parameter, or NULL if the model has no
 * equations. */
json_t *physics_parameters(const struct tanhd_model *model);

#endif

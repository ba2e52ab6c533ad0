/* What a prediction has besides for a model of equations: a plan for its inputs, and the path of
 * its states. */
#ifndef MODELS_TRAJECTORY_H
#define MODELS_TRAJECTORY_H

#include "models/version.h"

struct trajectory {
    const struct model_version *version;
    size_t steps; /* To the horizon or the plan's end, whichever is later. */
    size_t state_count;
    double *plan;   /* [steps][inputs], with NaN where an input is held. */
    double *states; /* [steps][state_count] */
    bool has_plan;  /* Or any given value: it is a what-if. */
};

/* Borrows the version. Release the result with free(), unless it is NULL. */
struct trajectory *trajectory_create(const struct model_version *version, size_t planned_steps,
                                     struct error *err);

/* The index of the input that is read under this name, or -1. */
int trajectory_find_input(const struct trajectory *trajectory, const char *name, struct error *err);
/* The number is as a sample would have it. False if it is no reading by the channel's rules. */
bool trajectory_plan(struct trajectory *trajectory, size_t input, size_t step, double number);
/* Takes in a value that the request gives. An input that has no plan is held at it from now on. */
void trajectory_hold(struct trajectory *trajectory, const struct row_override *override);

/* Integrates from the features, and leaves the targets at the horizon in `outputs`. */
int trajectory_run(struct trajectory *trajectory, struct tanhd_predictor *predictor,
                   const double *features, double *outputs, struct error *err);

const char *trajectory_state_name(const struct trajectory *trajectory, size_t state);
/* Whether the feature is an input's present value, and its plan leaves the learned range. */
bool trajectory_leaves_range(const struct trajectory *trajectory, size_t feature);

#endif

/* What `predict` adds for a model of equations: a plan for its inputs, and the path of its states.
 */
#ifndef SERVE_TRAJECTORY_H
#define SERVE_TRAJECTORY_H

#include <jansson.h>

#include "base/error.h"
#include "protocol/json_writer.h"
#include "serve/served.h"

struct trajectory {
    size_t steps;     /* To the horizon or the plan's end, whichever is later. */
    double *plan;     /* [steps][inputs], with NaN where an input is held. */
    double *states;   /* [steps][states] */
    double *features; /* Room for one row. */
    bool has_features;
    bool has_plan; /* Or any given value: it is a what-if. */
};

/* `plan` is the request's, or NULL. Release the result with trajectory_free(), unless it is NULL.
 */
struct trajectory *trajectory_create(const struct served *served, json_t *plan, struct error *err);
void trajectory_free(struct trajectory *trajectory); /* Accepts NULL. */

/* Takes in a value that the request gives. An input that has no plan is held at it from now on. */
void trajectory_hold(struct trajectory *trajectory, const struct feature_spec *rows,
                     const struct row_override *override);

/* Whether the feature is an input's present value, and its plan leaves the learned range. */
bool trajectory_leaves_range(const struct trajectory *trajectory, const struct served *served,
                             size_t feature);

/* Integrates from the features, and leaves the targets at the horizon in the workspace. */
int trajectory_run(const struct trajectory *trajectory, const struct served *served,
                   const struct workspace *workspace, const double *features, struct error *err);

/* Adds the fields "step" and "trajectory" to an answer. */
void trajectory_write(const struct trajectory *trajectory, const struct served *served,
                      struct json_writer *writer);

#endif

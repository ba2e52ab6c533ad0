/* The evaluators of all models. They work in the writer's jobs, so that a label has had its effect
 * on predictions by the time that it is acknowledged. All they hold can be made again from the
 * store, and is whenever a transaction has failed. */
#ifndef MODELS_EVALUATORS_H
#define MODELS_EVALUATORS_H

#include "base/name_map.h"
#include "base/times.h"
#include "evaluate/evaluator.h"
#include "models/registry.h"
#include "store/store.h"

/* Start from {0}. For the thread that has the store. */
struct evaluators {
    struct name_map by_model;
    struct name_map uncorrected; /* The models with `correction = off`. */
    size_t model_count;          /* That are configured. */
    uint64_t rollbacks;          /* The store's, when last seen. */
    bool has_complained;         /* Of a failure, with no success since. */
};

void evaluators_clear(struct evaluators *evaluators);

/* What has happened to a model's samples since its last update. Each is the earliest time, or
 * EVALUATOR_NO_CHANGE. */
struct eval_changes {
    int64_t written;   /* Late, into a step that had ended. */
    int64_t withdrawn; /* Erased, marked or unmarked. */
};

#define EVAL_NO_CHANGES ((struct eval_changes){EVALUATOR_NO_CHANGE, EVALUATOR_NO_CHANGE})

/* The channels are checked this often, and at once for samples that are dated well back. */
#define EVAL_CHECK_INTERVAL (2 * SECOND)

/* Here and below, `now` is from clock_rows_until(). */

/* Fills in the state of each model of the settings, and forgets all other models. */
int evaluators_load(struct evaluators *evaluators, struct store *store,
                    const struct settings *settings, int64_t now, struct model_state *states,
                    struct error *err);

/* Tells it a model's fleet, which may be NULL, ahead of an update or a deployment. */
void evaluators_set_fleet(struct evaluators *evaluators, struct store *store, const char *name,
                          struct fleet *fleet);

/* Takes in a model's labels, and checks its channels. It adds to the result's
 * findings, replaces the rest, and writes nothing. A failure is only logged, since predictions can
 * do without corrections. */
void evaluators_update(struct evaluators *evaluators, struct store *store, const char *name,
                       int64_t now, struct eval_changes changes, struct eval_result *result);

/* Stores the model's checkpoint if that has moved. */
int evaluators_save(struct evaluators *evaluators, struct store *store, const char *name,
                    struct error *err);

/* Goes on under a new deployment, whose serving version is `serving`. */
int evaluators_deploy(struct evaluators *evaluators, struct store *store, const char *name,
                      const struct deployment *deployment, struct model_version *serving,
                      int64_t now, struct error *err);

#endif

/* A question put to one version of a model, and its answer.
 *
 * Most are answered on the loop, from the cache, in microseconds. One that the cache cannot answer,
 * or that would hold the loop up, is *deferred*: it is then finished on another thread. */
#ifndef MODELS_PREDICTION_H
#define MODELS_PREDICTION_H

#include "models/borrowing.h"
#include "models/registry.h"
#include "models/trajectory.h"
#include "samples/samples.h"

/* Keeps the cache tracking all that any model reads, be it configured or serving. Start from {0}.
 * It must not move. */
struct cache_planner {
    const struct registry *registry;
    struct samples *samples;
    struct registry_listener listener;
};

void cache_planner_start(struct cache_planner *planner, struct registry *registry,
                         struct samples *samples);
/* After registry_configure(). It hears of new versions by itself. */
int cache_planner_plan(const struct cache_planner *planner, struct error *err);

/* It needs nothing else of the daemon's, so it may go to another thread. */
struct prediction {
    char name[NAME_SIZE];
    struct model_version *version;
    bool outdated;
    int64_t time;
    int64_t after; /* Samples up to this time do not count. */

    /* The caller may set these, and the prediction then owns them. */
    struct row_override *overrides; /* What they point to is borrowed. */
    size_t override_count;
    struct trajectory *trajectory;

    struct correction *corrections; /* For each value. */
    double *features, *outputs;
    bool has_features;
    struct borrowing *borrowing; /* NULL unless peers have a share. */
    struct cache *cache; /* A share of it, if it has more samples to read than suit the loop. */
    struct uncommitted uncommitted; /* For one that has to read the store. */
};

/* On the loop. It is by model_predictor(), which must not be NULL. Release the result with
 * prediction_free(). */
struct prediction *prediction_create(const struct model *model, int64_t time, struct error *err);
void prediction_free(struct prediction *prediction); /* Accepts NULL. */

enum prediction_state {
    PREDICTION_DONE,
    PREDICTION_FAILED,
    PREDICTION_DEFERRED
};

/* On the loop. One that `is_live` is of the present, and so takes only samples whose age is known.
 */
enum prediction_state prediction_try(struct prediction *prediction, struct samples *samples,
                                     const struct timeline *now, bool is_live, struct error *err);
/* Off the loop, for one that was deferred. `folder` is the store's. */
int prediction_finish(struct prediction *prediction, const char *folder, struct error *err);

/* On any thread: predicts from `features` as the caller has set them, by the model file alone. */
int prediction_run_row(struct prediction *prediction, struct tanhd_predictor *predictor,
                       struct error *err);

/* These read an answer. Value t is target t at the farthest horizon. A class is given as its index.
 */
struct estimate prediction_estimate(const struct prediction *prediction, size_t value);
int64_t prediction_target_time(const struct prediction *prediction, size_t value);
bool prediction_is_out_of_range(const struct prediction *prediction, size_t feature);

#endif

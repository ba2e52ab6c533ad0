/* How each kind of model is built and trained. A round does the same for all of them, and calls on
 * this table for what differs. What a model's outputs mean is another matter, and another table:
 * model/output_type.h. */
#ifndef TRAIN_MODEL_KIND_H
#define TRAIN_MODEL_KIND_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include <tanhd/graph.h>
#include <tanhd/model.h>

#include "base/error.h"
#include "features/dataset.h"
#include "model/train_config.h"

struct training_set;

/* How a run of training has left the members. */
struct soundness {
    double error;      /* On their own rows, in the first target's unit. */
    const char *fault; /* Why they are of no use, or NULL. */
};

struct model_kind {
    struct train_config defaults; /* For members, steps, batch and learning_rate. */

    /* Its members follow presets and go on from round to round, and its inputs are clamped to the
     * range learned. Otherwise a run is exactly what the keys say. */
    bool is_tuned;
    bool screens_rows;   /* As train/screening.h does. It needs rows that stand each by itself. */
    bool scores_presets; /* Their errors are kept. If it is tuned too, they decide the blend. */

    /* The most rows to judge a model on, and to measure its final fit on. */
    size_t most_scored, most_fitted;
    const char *diverged; /* What to tell the user when training has. */

    /* Returns the network, or NULL with the cause, and then sets *key to the key at fault. */
    struct tanhd_graph *(*parse)(const struct train_config *config, const struct feature_spec *spec,
                                 const char **key, struct tanhd_error *cause);
    /* Fits the set's scalings, and makes its rows ready for the engine. */
    int (*prepare)(struct training_set *set, const struct dataset *dataset, struct error *err);
    /* Puts the members at their start, for learning from the oldest `rows` rows. `previous` is a
     * matching model to go on from, or NULL. */
    int (*start)(struct training_set *set, size_t rows, const struct tanhd_model *previous,
                 struct error *err);
    /* Trains them further on the oldest `rows` rows. */
    int (*train)(struct training_set *set, size_t rows, uint32_t steps, struct error *err);
    /* After each run. It may replace members that have failed. */
    int (*check)(struct training_set *set, struct soundness *soundness, struct error *err);
};

/* In networks.c: `recipe = auto` and `plain`. In ode_trainer.c: the same with equations. */
extern const struct model_kind ensemble_kind, plain_kind, ode_kind, plain_ode_kind;

const struct model_kind *model_kind(const struct train_config *config);

/* Fills in the keys that are left to their defaults, and returns the network for such rows, which
 * the caller releases with tanhd_graph_free(). If there can be none, or it is past a limit, returns
 * NULL with ERROR_CONFIG and sets *key to the key at fault. */
struct tanhd_graph *model_kind_build(struct train_config *config, const struct feature_spec *spec,
                                     const char **key, struct error *err);

/* The units of the first layer if that is dense, and else 0. */
size_t model_kind_first_units(const struct tanhd_graph *graph);

#endif

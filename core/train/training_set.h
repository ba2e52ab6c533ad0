/* A dataset made ready for the engine, and the members that learn from it. */
#ifndef TRAIN_TRAINING_SET_H
#define TRAIN_TRAINING_SET_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include <tanhd/model.h>
#include <tanhd/run.h>

#include "base/error.h"
#include "features/dataset.h"
#include "model/blend.h"
#include "train/model_kind.h"
#include "train/runner.h"
#include "train/scaling.h"

struct training_set {
    const struct model_kind *kind;
    const struct feature_spec *spec;
    struct train_config config; /* With its defaults filled in. */
    struct trainer trainer;

    struct dataset rows; /* With wild labels moved into the range of the others. */
    struct scaling inputs, outputs;

    struct tanhd_graph *graph;
    struct tanhd_member *members;
    float *parameters; /* [members][the graph's] */
    float *inherited;  /* NULL, or a previous model's as train/feature_change.h translates them. */

    /* The rest is for the kind to allocate and use. training_set_free() releases it. */
    struct series series;     /* The dataset's steps, and values with no glitch. */
    float *features, *labels; /* Scaled. A forecast's labels are changes from the present value. */
    float *residuals;         /* What the shortcut leaves of them for the networks to learn. */
    float *row_weights, *start;
    double untrained_error;

    /* Linear maps, as train/linear.h has them: the one that gives that present value, the shortcut
     * that is added to every network, and the linear member. */
    bool has_linear;
    double *present, *shortcut, *linear;
};

/* Borrows the spec and the dataset, which is not empty. Release the set with training_set_free(),
 * also after a failure. */
int training_set_prepare(struct training_set *set, const struct train_config *config,
                         const struct feature_spec *spec, const struct dataset *dataset,
                         struct trainer trainer, struct error *err);
void training_set_free(struct training_set *set);

/* For a kind's `prepare`, once that has fitted the scalings. */
void training_set_clamp_labels(struct training_set *set, const struct dataset *dataset);

/* Whether the model has the very members that this set trains, whatever its choice of features. */
bool training_set_matches(const struct training_set *set, const struct tanhd_model *model);

/* Gives the members their first parameters. Presets that continue take theirs from `previous`, a
 * model that matches, unless that is NULL. */
void training_set_initialise(struct training_set *set, const struct tanhd_model *previous);

/* Trains further on the oldest `rows` rows, for this part of the configured steps. */
int training_set_train(struct training_set *set, size_t rows, double part, struct error *err);

bool training_set_is_finite(const struct training_set *set);

/* Adds the errors of the members as they stand on these rows, if the kind keeps them. */
int training_set_score(const struct training_set *set, struct blend *blend,
                       const struct dataset *rows, struct error *err);

/* The members as they stand, as a model that the caller releases with tanhd_model_free(), or
 * NULL. */
struct tanhd_model *training_set_model(const struct training_set *set, const struct blend *blend,
                                       const struct tanhd_note *notes, size_t note_count,
                                       struct error *err);

#endif

/* A window of rows made ready for the engine, and the members that learn from it. */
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
#include "model/train_config.h"
#include "train/scaling.h"

/* Trains `job` for `steps`, from `start` or, if that is NULL, from the members' seeds. Both it and
 * the resulting `parameters` hold every member's, one after the other. */
struct trainer {
    int (*train)(void *context, const struct tanhd_job *job, uint32_t steps, const float *start,
                 float *parameters, struct error *err);
    void *context;
};

struct training_set {
    /* For the caller to read. */
    struct train_config config; /* Completed. */
    struct dataset rows; /* The window's, with wild labels moved into the range of the others. */
    struct scaling inputs, outputs;

    struct tanhd_graph *graph;
    struct series series; /* For equations: the window's steps, and values with no glitch. */
    int64_t step, horizon;
    bool has_linear;
    float *features, *labels; /* Scaled. A forecast's labels are changes from the present value. */
    float *residuals;         /* What the shortcut leaves of them for the networks to learn. */
    double *present;          /* The linear map that gives that present value. */
    double *shortcut, *linear;
    float *row_weights;
    struct tanhd_member *members;
    float *start, *parameters;
};

/* Borrows the window, which is not empty. Release the lesson with training_set_free(), also after a
 * failure. */
int training_set_prepare(struct training_set *set, const struct train_config *config,
                         const struct feature_spec *feature_spec, const struct dataset *dataset,
                         struct error *err);
void training_set_free(struct training_set *set);

/* Whether the model has the very members that this lesson trains. */
bool training_set_matches(const struct training_set *set, const struct tanhd_model *model);

/* Fits the shortcut to the oldest `rows` rows. Call it before any training. */
int training_set_fit_shortcut(struct training_set *set, size_t rows, struct error *err);

/* Puts the members at their start. Kinds that continue take their parameters from `previous`, a
 * model that matches, unless that is NULL. */
void training_set_restart(struct training_set *set, const struct tanhd_model *previous);

/* Trains further on the oldest `rows` rows, for this part of the recipe's steps. */
int training_set_train(struct training_set *set, size_t rows, double part,
                       const struct trainer *trainer, struct error *err);

bool training_set_is_finite(const struct training_set *set);

/* The members as they stand, as a model that the caller releases with tanhd_model_free(), or
 * NULL. */
struct tanhd_model *training_set_model(const struct training_set *set, const struct blend *blend,
                                       const struct tanhd_note *notes, size_t note_count,
                                       struct error *err);

#endif

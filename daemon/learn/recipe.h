/* From labelled rows to a model: scaling, the population to train, and the blend. */
#ifndef LEARN_RECIPE_H
#define LEARN_RECIPE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include <tanhd/model.h>
#include <tanhd/run.h>

#include "base/error.h"

/* The key of the model's note that says how its rows are made. */
#define RECIPE_ROWS_NOTE "rows"

enum recipe_kind {
    RECIPE_AUTO,
    RECIPE_PLAIN,
};

/* A model's training keys. Zero or NULL leaves a part to the recipe. */
struct recipe {
    enum recipe_kind kind;
    const char *layers;
    uint32_t members, steps, batch;
    double learning_rate;
    uint64_t seed;
};

/* Labelled rows, oldest first. All values are finite. */
struct examples {
    size_t count, inputs, outputs;
    const double *features; /* [count][inputs] */
    const double *labels;   /* [count][outputs]; one-hot if `classes` */
    bool classes;
};

/* Trains `job` for `steps` and writes every member's parameters, one after the other. */
typedef int (*recipe_trainer)(void *context, const struct tanhd_job *job, uint32_t steps,
                              float *parameters, struct error *err);

/* Fails with ERROR_CONFIG if the recipe cannot serve rows of this shape, or is past a limit. */
int recipe_check(const struct recipe *recipe, size_t inputs, size_t outputs, struct error *err);

/* Returns a model that the caller releases with tanhd_model_free(), or NULL. `rows_note` is kept
 * in it under RECIPE_ROWS_NOTE. A run that diverged is an ERROR_TRAINING. */
struct tanhd_model *recipe_learn(const struct recipe *recipe, const struct examples *examples,
                                 const char *rows_note, recipe_trainer train, void *context,
                                 struct error *err);

/* The model's mean squared error on the examples or, for classes, its accuracy from 0 to 1. */
int recipe_score(const struct tanhd_model *model, const struct examples *examples, double *score,
                 struct error *err);

#endif

/* A window of rows made ready for the engine, and the members that learn from it. */
#ifndef LEARN_LESSON_H
#define LEARN_LESSON_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include <tanhd/model.h>
#include <tanhd/run.h>

#include "base/error.h"
#include "learn/blend.h"
#include "learn/recipe.h"
#include "learn/scaling.h"
#include "rows/window.h"

/* Trains `job` for `steps`, from `start` or, if that is NULL, from the members' seeds. Both it and
 * the resulting `parameters` hold every member's, one after the other. */
struct lesson_trainer {
    int (*train)(void *context, const struct tanhd_job *job, uint32_t steps, const float *start,
                 float *parameters, struct error *err);
    void *context;
};

struct lesson {
    /* For the caller to read. */
    struct recipe recipe; /* Completed. */
    struct window rows;   /* The window's, with wild labels moved into the range of the others. */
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

/* Borrows the window, which is not empty. Release the lesson with lesson_free(), also after a
 * failure. */
int lesson_prepare(struct lesson *lesson, const struct recipe *recipe,
                   const struct row_recipe *row_recipe, const struct window *window,
                   struct error *err);
void lesson_free(struct lesson *lesson);

/* Whether the model has the very members that this lesson trains. */
bool lesson_matches(const struct lesson *lesson, const struct tanhd_model *model);

/* Fits the shortcut to the oldest `rows` rows. Call it before any training. */
int lesson_fit_shortcut(struct lesson *lesson, size_t rows, struct error *err);

/* Puts the members at their start. Kinds that continue take their parameters from `previous`, a
 * model that matches, unless that is NULL. */
void lesson_restart(struct lesson *lesson, const struct tanhd_model *previous);

/* Trains further on the oldest `rows` rows, for this part of the recipe's steps. */
int lesson_train(struct lesson *lesson, size_t rows, double part,
                 const struct lesson_trainer *trainer, struct error *err);

bool lesson_is_finite(const struct lesson *lesson);

/* The members as they stand, as a model that the caller releases with tanhd_model_free(), or
 * NULL. */
struct tanhd_model *lesson_model(const struct lesson *lesson, const struct blend *blend,
                                 const struct tanhd_note *notes, size_t note_count,
                                 struct error *err);

#endif

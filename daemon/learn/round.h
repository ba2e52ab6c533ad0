/* One round: from a window of rows and the version that serves, to a verdict and the next version.
 *
 * The members first learn from all but the newest rows. That *shadow* of the model is scored on
 * those held-back rows, for the verdict, the shares and the intervals. The members then go on to
 * learn from every row, because the newest tell most about what comes next. */
#ifndef LEARN_ROUND_H
#define LEARN_ROUND_H

#include <stdbool.h>

#include <jansson.h>

#include "base/error.h"
#include "learn/gate.h"
#include "learn/learned.h"
#include "learn/lesson.h"

struct round_task {
    const struct recipe *recipe;
    const struct row_recipe *rows;
    const struct window *window;     /* Not empty. */
    const struct learned *incumbent; /* Or NULL. */
    bool forced;                     /* Promote any sound model. */
    struct lesson_trainer trainer;
};

/* Sets *model to one that the caller releases with tanhd_model_free(), or to NULL if the verdict
 * is a refusal. Adds the round's figures and its verdict to `report`. The same task on the same
 * back end gives the same model. */
int round_run(const struct round_task *task, struct tanhd_model **model, json_t *report,
              struct error *err);

#endif

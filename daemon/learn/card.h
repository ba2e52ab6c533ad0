/* What a model knows of itself: what it learned from, and how wrong it expects to be. The card
 * travels in the model file, and each round hands it on to the next. */
#ifndef LEARN_CARD_H
#define LEARN_CARD_H

#include <stddef.h>
#include <stdint.h>

#include "base/error.h"
#include "learn/blend.h"
#include "rows/window.h"

/* Errors are mean absolute ones or, for classes, the share of wrong ones. */
struct card_target {
    double error;       /* On rows that the model had not learned. */
    double width;       /* From a prediction to either end of its interval. */
    double usual;       /* The window's mean label, or the index of its commonest class. */
    double usual_error; /* Of always predicting that. */
    double resolution;  /* The least change from one label to the next. 0 if they never change. */
};

struct card {
    int64_t through; /* The t of the newest row learned. */
    int64_t rows;
    int64_t rounds; /* Since its members last started afresh. */
    double coverage;
    struct blend blend;
    double error_rows; /* That `error` and `width` rest on. */
    size_t target_count;
    struct card_target targets[];
};

/* Each returns a card that the caller releases with free(), or NULL. */

/* The card of a model that is about to learn from `window`, which is not empty. It inherits what
 * `before` has found out, unless that is NULL. */
struct card *card_create(const struct window *window, double coverage, const struct card *before,
                         struct error *err);
/* ERROR_BAD_REQUEST, also if `text` is NULL. */
struct card *card_from_json(const char *text, struct error *err);

/* Text that the caller releases with free(), or NULL. */
char *card_to_json(const struct card *card, struct error *err);

/* Lets old evidence count for less, ahead of new evidence from so many rows. */
void card_age(struct card *card, size_t new_rows);

/* Takes in a model's errors on these rows. */
int card_score(struct card *card, const struct tanhd_model *model, const struct window *rows,
               struct error *err);

/* An error beyond this is more likely a broken sensor than anything that a model could learn. */
double card_wild_error(const struct card_target *target);

/* An error below this does not matter, beside how the target varies. */
double card_slight_error(const struct card_target *target);

#endif

/* A model together with its notes, read and checked against each other. */
#ifndef LEARN_LEARNED_H
#define LEARN_LEARNED_H

#include <stddef.h>

#include <tanhd/model.h>

#include "base/error.h"
#include "learn/card.h"
#include "rows/row_recipe.h"

#define LEARNED_ROWS_NOTE "rows"
#define LEARNED_CARD_NOTE "card"

/* Immutable, so threads may share it. */
struct learned {
    struct tanhd_model *model;
    struct row_recipe *rows;
    struct card *card;
};

/* Each returns one that the caller releases with learned_free(), or NULL: with ERROR_SYSTEM for
 * want of memory, and else with ERROR_BAD_REQUEST. */
struct learned *learned_load(const void *file, size_t size, struct error *err);
struct learned *learned_open(struct tanhd_model *model, struct error *err); /* Takes it over. */

void learned_free(struct learned *learned); /* Accepts NULL. */

#endif

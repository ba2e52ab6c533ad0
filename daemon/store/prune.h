/* Pruning: which samples go when the store has reached `max_size`.
 *
 * A sample is "needed" if a model reads it for a row of its window or for a prediction, and "loose"
 * otherwise. Loose ones go first. Within each kind the room is shared by max-min fairness (water
 * filling): the channels with the most samples give their oldest, down to a common level.
 *
 * A pass finds each model's labels, counts each channel's loose samples, sets each channel's quota,
 * and then removes that many. It takes many short steps, so that commits go on beside it, and it
 * reads no clock. */
#ifndef STORE_PRUNE_H
#define STORE_PRUNE_H

#include <stddef.h>
#include <stdint.h>

#include "features/dataset.h"
#include "store/reader.h"

struct store_model {
    struct feature_spec *spec;
    struct window_size window;
};

/* How much the store may keep, and the models whose rows it keeps longest. */
struct store_rules {
    int64_t max_size;
    struct store_model *models;
    size_t model_count, model_capacity;
};

/* Returns rules that the caller releases with store_rules_free(), or NULL. */
struct store_rules *store_rules_create(int64_t max_size, struct error *err);
int store_rules_add(struct store_rules *rules, const struct feature_spec *spec,
                    const struct window_size *window, struct error *err); /* Copies them. */
void store_rules_free(struct store_rules *rules);                         /* Accepts NULL. */

/* What a step of upkeep has changed, which the catalog must learn. Start from {0}. */
struct store_news {
    struct erasure erasures[64];
    size_t erasure_count;
    char *set_aside; /* The folder that the database has gone to, with all its samples; or NULL. */
};

void store_news_free(struct store_news *news); /* Leaves it empty. */

/* The rest is private to the store. */
struct pruning;

/* A pass that is to remove this part, from 0 to 1, of all settled samples. `rules` may be NULL.
 * Release it with pruning_free(), and before the rules. NULL on failure. */
struct pruning *pruning_start(struct store_reader *reader, const struct store_rules *rules,
                              double part, struct error *err);
void pruning_free(struct pruning *pruning); /* Accepts NULL. */

/* In a transaction. Removes about `budget` bytes at most, and adds them to the news. Returns 1 if
 * there is more to do, 0 or -1. */
int pruning_step(struct pruning *pruning, int64_t budget, struct store_news *news,
                 struct error *err);

int64_t pruning_removed(const struct pruning *pruning);

#endif

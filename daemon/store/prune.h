/* Pruning: which samples go when the store has reached `max_size`.
 *
 * A sample is "needed" if a model reads it for a row of its window or for a prediction, and "loose"
 * otherwise. Loose ones go first. Room is shared by max-min fairness (water filling), in bytes: the
 * largest give their oldest, down to a common level. Loose samples are shared out that way among
 * the channels. Needed ones are shared out among the models, and within a model among its channels,
 * and a sample goes only when every model that needs it has given it up. So a model with a few lab
 * values keeps its inputs beside one whose window could fill the store.
 *
 * A pass finds each model's labels, counts each channel's samples, sets the quotas, and then
 * removes that many. It takes many short steps, so that commits go on beside it, and it reads no
 * clock. */
#ifndef STORE_PRUNE_H
#define STORE_PRUNE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "features/dataset.h"
#include "store/news.h"

struct store_model {
    char *name;
    struct feature_spec *spec;
    struct window_size window;
    int64_t *ahead; /* For each of the spec's needs: how far ahead it is written. 0 until set. */
};

#define STORE_NEVER_PACKS INT64_C(-1)

/* How much the store may keep and in which form, and the models whose rows it keeps longest. */
struct store_rules {
    int64_t max_size, pack_after;
    struct store_model *models;
    size_t model_count, model_capacity;
};

/* Returns rules that the caller releases with store_rules_free(), or NULL. */
struct store_rules *store_rules_create(int64_t max_size, int64_t pack_after, struct error *err);
int store_rules_add(struct store_rules *rules, const char *name, const struct feature_spec *spec,
                    const struct window_size *window, struct error *err); /* Copies them. */
void store_rules_free(struct store_rules *rules);                         /* Accepts NULL. */

/* The rest is private to the store. */
struct pruning;
struct store;

/* A pass that is to remove this part, from 0 to 1, of what the samples take. Release it with
 * pruning_free(), and before the store's rules. NULL on failure. */
struct pruning *pruning_start(struct store *store, double part, struct error *err);
void pruning_free(struct pruning *pruning); /* Accepts NULL. */

/* In a transaction. Removes about `budget` bytes at most, and adds them to the news. Returns 1 if
 * there is more to do, 0 or -1. */
int pruning_step(struct pruning *pruning, int64_t budget, struct store_news *news,
                 struct error *err);

/* Whether it has found that it must take samples that a model needs, and has taken none yet. */
bool pruning_is_costly(const struct pruning *pruning);

int64_t pruning_removed(const struct pruning *pruning);

#endif

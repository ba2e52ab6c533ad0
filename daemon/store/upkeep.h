/* The chores that the store does by itself, between commits: settling samples, pruning to
 * `max_size`, giving space back, copying the serving models, and replacing a damaged database. */
#ifndef STORE_UPKEEP_H
#define STORE_UPKEEP_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "features/dataset.h"
#include "store/store.h"

struct store_model {
    struct feature_spec *rows;
    struct window_size window;
    struct channel_need *needs;
    size_t need_count;
};

/* How much the store may keep, and the models whose rows it keeps longest. */
struct store_rules {
    int64_t max_size;
    struct store_model *models;
    size_t model_count, model_capacity;
};

/* Returns rules that the caller releases with store_rules_free(), or NULL. */
struct store_rules *store_rules_create(int64_t max_size, struct error *err);
int store_rules_add(struct store_rules *rules, const struct feature_spec *rows,
                    const struct window_size *window, struct error *err); /* Copies them. */
void store_rules_free(struct store_rules *rules);                         /* Accepts NULL. */

/* Takes over the rules. They take effect with the next store_upkeep(). */
void store_set_rules(struct store *store, struct store_rules *rules);

/* What a step of upkeep has changed, which the catalog must learn. Start from {0}. */
struct store_news {
    struct erasure erasures[64];
    size_t erasure_count;
    char *set_aside; /* The folder that the database has gone to, with all its samples; or NULL. */
};

void store_news_free(struct store_news *news); /* Leaves it empty. */

enum upkeep_state {
    UPKEEP_FAILED = -1,
    UPKEEP_DONE,
    UPKEEP_PENDING, /* There is more to do, which need not hold up a commit. */
    UPKEEP_URGENT,  /* There is more to do first. */
};

/* Outside a transaction. Takes one short step, if any is needed, with a commit of about `bytes` to
 * come. The news may hold something after a failure too. */
enum upkeep_state store_upkeep(struct store *store, int64_t bytes, struct store_news *news,
                               struct error *err);

#endif

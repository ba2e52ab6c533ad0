/* What a step of upkeep has changed, which the catalog must learn. */
#ifndef STORE_NEWS_H
#define STORE_NEWS_H

#include <stdbool.h>
#include <stddef.h>

#include "store/catalog.h"
#include "store/lost_blocks.h"

/* Start from {0}. */
struct store_news {
    struct erasure erasures[64]; /* By pruning. */
    size_t erasure_count;

    char **losing_models; /* A pass has ended, and has taken samples that these needed. */
    size_t losing_count;

    struct lost_block lost_block; /* Its number is 0 if there is none. */
    struct erasure loss;          /* What that took from its channel. That is 0 if not known. */

    char *set_aside;  /* The folder that the database has gone to, with all its samples; or NULL. */
    bool was_rescued; /* Its files had been removed, and have been written again. */
};

bool store_news_is_empty(const struct store_news *news);
void store_news_free(struct store_news *news); /* Leaves it empty. */

#endif

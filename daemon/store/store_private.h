/* The inside of struct store, for the modules that act on a whole store. */
#ifndef STORE_STORE_PRIVATE_H
#define STORE_STORE_PRIVATE_H

#include <limits.h>

#include "store/database.h"
#include "store/prune.h"
#include "store/sample_tables.h"
#include "store/space.h"

struct store {
    struct store_reader reader;
    char state[PATH_MAX], path[PATH_MAX];
    bool is_open; /* It is not if a damaged database could not be replaced. */
    char *set_aside;
    int replacements;
    uint64_t rollbacks;

    struct space space;
    struct sample_tables tables;
    struct store_rules *rules; /* NULL until some are set. */

    /* What store_upkeep() has to do. */
    struct pruning *pruning; /* The pass that is under way, or NULL. */
    bool gives_space_back;   /* Until the database has no free page. */
    bool has_shrunk, shares_are_stale, backup_is_behind;
    bool backup_has_failed; /* It is then tried last, so as not to hold up the rest. */
};

/* Closes the database, sets it aside if it is damaged, and opens it or a new one. */
int store_start_over(struct store *store, struct error *err);

/* As space_share_out(), with the size of the model backup. */
int store_share_out(struct store *store, struct error *err);

#endif

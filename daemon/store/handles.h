/* The inside of the store's handles. Private to the store. */
#ifndef STORE_HANDLES_H
#define STORE_HANDLES_H

#include <limits.h>

#include "store/database.h"
#include "store/log_cap.h"
#include "store/space.h"
#include "store/upkeep.h"

struct store_reader {
    struct database db;
};

struct store {
    struct store_reader reader;
    char state[PATH_MAX], path[PATH_MAX];
    bool is_open; /* It is not if a damaged database could not be replaced. */
    char *set_aside;
    int replacements;
    uint64_t rollbacks;

    struct log_cap cap;
    struct space space;
    struct store_rules *rules; /* NULL until some are set. */

    /* What store_upkeep() has to do. */
    int64_t arrivals;        /* No fewer than the rows of `arrival`. */
    struct pruning *pruning; /* The pass that is under way, or NULL. */
    bool gives_space_back;   /* Until the database has no free page. */
    bool has_shrunk, shares_are_stale, spares_are_behind;
    bool spares_have_failed; /* They are then tried last, so as not to hold up the rest. */
};

/* Closes the database, sets it aside if it is damaged, and opens it or a new one. */
int store_start_over(struct store *store, struct error *err);

#endif

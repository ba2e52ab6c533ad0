/* The inside of struct store, for the modules that act on a whole store. */
#ifndef STORE_STORE_PRIVATE_H
#define STORE_STORE_PRIVATE_H

#include <limits.h>

#include "store/database.h"
#include "store/lost_blocks.h"
#include "store/plain_tables.h"
#include "store/reader.h"
#include "store/rescue.h"
#include "store/segments.h"
#include "store/space.h"

/* Where packing.h has got to. */
struct packing {
    int64_t after; /* [store] pack_after, or negative for never. */
    int64_t now;
    bool must_review; /* By packing_review(). */
    bool drains;      /* Every segment is due. */
    int64_t idle_at;  /* The second in which nothing was last found old enough. */

    struct flush {
        int64_t until; /* The number of its last segment, or 0 if none is under way. */
        size_t group, slot;
        int64_t from; /* The slot's samples before this time have been merged. */
    } flush;
};

struct store {
    struct store_reader reader;
    char state[PATH_MAX], path[PATH_MAX];
    struct open_files files;
    bool is_open;                /* It is not if a damaged database could not be replaced. */
    const struct error *refusal; /* NULL unless it is a stand-in. */
    char *set_aside;
    int replacements;
    uint64_t rollbacks;

    struct space space;
    struct plain_tables plain;
    struct segment_log segments;
    struct packing packing;
    struct store_rules *rules; /* NULL until some are set. */

    /* What store_upkeep() has to do. */
    unsigned postponed;      /* A bit for each task that has failed. */
    struct pruning *pruning; /* The pass that is under way, or NULL. */
    /* Tells that pass that a channel has gone, and that another may get its id. */
    void (*forget_channel)(struct pruning *, int64_t id);
    double pruned_part; /* What that is to remove, or what the last has failed to. */
    struct suspects suspects;
    int64_t announced_loss;      /* The number of the last lost block that the catalog knows of. */
    int64_t records_reviewed_at; /* By records_find_chore(), or 0 if that is due. */
    bool gives_space_back;       /* Until the database has no free page. */
    bool has_packed, has_shrunk, shares_are_stale, banks_are_stale;
    bool backup_is_behind, backup_has_failed;
};

/* Closes the database, sets it aside if it is damaged, and opens it or a new one. */
int store_start_over(struct store *store, struct error *err);

/* Puts a copy of the open database in its place, and goes on with that. */
int store_rescue(struct store *store, struct error *err);

/* As space_share_out(), with the size of the model backup. */
int store_share_out(struct store *store, struct error *err);

/* A statement about one model, with its name bound to ?1 and, if there is a ?2, a number. */
sqlite3_stmt *model_statement(struct database *db, const char *sql, const char *name,
                              int64_t number, struct error *err);

#endif

/* How `max_size` is shared out among the files, and how each is held to its share. Private to the
 * store; docs/storage.md has the figures. */
#ifndef STORE_SPACE_H
#define STORE_SPACE_H

#include <stdbool.h>
#include <stdint.h>

#include "base/error.h"

#define SPACE_PAGE INT64_C(4096)
/* What changing a row costs the log beyond its own bytes, if no neighbour changes with it. */
#define SPACE_SEEK (3 * SPACE_PAGE)

struct store;

/* In bytes. */
struct space {
    int64_t max_size;
    int64_t database, log;
    /* A file that is given up when the disk is full, since even deleting needs room in the log. The
     * log is emptied into the database whenever it holds this much, too. */
    int64_t reserve;
    int64_t slice; /* Of samples to delete in one transaction. */

    bool has_reserve;
    bool log_is_held; /* By a reader, when we last wanted to empty it. */
    int64_t log_used;
};

struct space_use {
    int64_t file; /* The database's size once the log is in it. */
    int64_t free; /* Pages in there that hold nothing. */
};

/* Outside a transaction: after opening, and when `max_size` or the serving models have changed. */
int space_share_out(struct store *store, struct error *err);

int space_measure(struct store *store, struct space_use *use, struct error *err);

/* Before a transaction that writes about `bytes`. One that `frees` may use up the reserve; any
 * other that writes is refused while the disk has no room for the reserve. */
int space_prepare(struct store *store, int64_t bytes, bool frees, struct error *err);

/* Before opening the database, which needs some room too. */
void space_prepare_opening(struct store *store);

/* Moves the log into the database and gives its space back, unless a reader holds it. */
void space_empty_log(struct store *store);

/* If the transaction has failed for want of room, says which room and why. */
void space_explain(const struct store *store, struct error *err);

#endif

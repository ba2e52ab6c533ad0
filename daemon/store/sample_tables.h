/* Adding samples to their two tables, moving them from one to the other, and removing them. Private
 * to the store. All of it happens inside a transaction.
 *
 * Rounds read channel by channel, so samples belong in `settled`, which is keyed that way. But a
 * commit rewrites a page for each channel that it touches there, which would wear an SD card out
 * when many channels each bring a few samples. Those go to `arrival`, a write buffer that is keyed
 * by time and so grows at one end. When it is full its samples "settle": they move together, enough
 * of them to fill the pages. This is a log-structured merge tree of two levels. */
#ifndef STORE_SAMPLE_TABLES_H
#define STORE_SAMPLE_TABLES_H

#include <stdbool.h>
#include <stdint.h>

#include "store/catalog.h"
#include "store/database.h"
#include "store/space.h"

struct sample_tables {
    struct database *db;
    const struct space *space;
    int64_t arrivals; /* No fewer than the rows of `arrival`. */
};

/* As store_append(). */
int sample_tables_append(struct sample_tables *tables, struct sample_batch *batch,
                         struct error *err);

/* Returns 1 if `arrival` is full, or 0, or -1. */
int settle_is_due(struct sample_tables *tables, struct error *err);

/* Moves as many as the log has room for, and as the database has: `room` bytes. */
int settle(struct sample_tables *tables, int64_t room, struct error *err);

/* A look at a channel's oldest settled samples with from <= time <= to. */
struct walk {
    int64_t channel, from, to;
    int64_t most; /* Samples. */

    int64_t count, last; /* Results: how many were passed, and the time of the last. */
    bool has_more;
};

/* Stops early when it has used up *budget, in bytes, but not before the first sample. */
int erase_walk(struct database *db, struct walk *walk, int64_t *budget, struct error *err);

/* Removes the samples with from <= time <= to, and adds them to the erasure's count. */
int erase_range(struct database *db, struct erasure *erasure, int64_t from, int64_t to,
                struct error *err);

/* Fills in the erasure's `first` and `newest`. A channel with nothing left loses its row. */
int erase_find_ends(struct database *db, struct erasure *erasure, struct error *err);

#endif

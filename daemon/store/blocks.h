/* The table `block`: each channel's packed samples, in blocks (codec/block.h) whose spans do not
 * overlap. Private to the store.
 *
 * A block is never changed in place. It is decoded, merged with the new samples or cleared of the
 * old ones, and written anew.
 *
 * Times of arrival are noisy to the nanosecond, and would take more room than the values. Channels
 * that came together have the same, so a large frame of times lies in `shared_times`, once for all
 * its blocks. As soon as a second block uses it, it is stored twice over, so that damage to one
 * copy costs nothing. */
#ifndef STORE_BLOCKS_H
#define STORE_BLOCKS_H

#include "codec/block.h"
#include "features/retention.h"
#include "store/database.h"

void block_cache_free(struct block_cache *cache); /* Accepts NULL. */

/* A decoded block. It lasts until the reader is next asked for one. */
struct block_view {
    const struct sample *samples;
    size_t count;
    int64_t bytes; /* About what it takes in the database. */
};

/* Finds the oldest block, or else the newest, whose span overlaps from <= time <= to. Damaged ones
 * are reported and passed over. Returns 1, or 0 if there is none, or -1. */
int blocks_find(struct store_reader *reader, int64_t channel, struct span span, bool newest,
                struct block_view *view, struct error *err);

/* Gives where the first block that reaches `from` starts, or INT64_MAX. Decodes nothing. */
int blocks_next_start(struct database *db, int64_t channel, int64_t from, int64_t *start,
                      struct error *err);

/* Decodes the block with this id, and reports nothing. Returns 1, or 0 if it is damaged, or -1. */
int blocks_read(struct store_reader *reader, int64_t id, int64_t *channel, struct sample_list *list,
                struct error *err);

/* Changes to one channel's blocks, in a transaction. They leave its `count` to the caller, except
 * for that of a damaged block, which is removed and recorded when it is in the way. */
struct block_edit {
    struct store_reader *reader;
    int64_t channel;
    int64_t small;  /* New samples join a neighbouring block that has fewer than this. */
    int64_t budget; /* Bytes of the log. Each change takes its cost off. */
};

/* Adds samples whose times ascend, in the place of any with the same time. It stops when the budget
 * is used up, but not before the first. Returns how many it has added, or -1. */
int64_t blocks_merge(struct block_edit *edit, const struct sample *samples, size_t count,
                     struct error *err);

/* Removes the samples in these spans, which ascend, whatever that costs. */
int blocks_erase(struct block_edit *edit, const struct span *spans, size_t count,
                 struct error *err);

/* Removes and records the block with this id, if it is there and is damaged. */
int blocks_drop_if_damaged(struct store_reader *reader, int64_t id, struct error *err);

#endif

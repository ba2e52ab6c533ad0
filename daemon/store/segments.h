/* The table `segment`: the write buffer in front of the blocks. Private to the store.
 *
 * A trickle cannot go into blocks at once, since each commit would rewrite one for every channel.
 * So channels are taken in groups of SEGMENT_SLOTS by their ids, and a commit appends one segment
 * (codec/segment.h) to each group that it touches. When a group has gathered enough, packing.h
 * flushes it into blocks. This is a buffer tree of one level.
 *
 * Segments are numbered in one sequence. A sample in a segment hides any with the same time in an
 * earlier segment or in a block, which is how packed values are replaced. A channel's `flushed` is
 * the number up to which its entries no longer count. */
#ifndef STORE_SEGMENTS_H
#define STORE_SEGMENTS_H

#include "codec/segment.h"
#include "store/database.h"

/* A segment's id is its group, and then this many bits of its number. */
#define SEGMENT_NUMBER_BITS 40
#define SEGMENT_LAST_NUMBER ((INT64_C(1) << SEGMENT_NUMBER_BITS) - 1)

void segment_cache_free(struct segment_cache *cache); /* Accepts NULL. */

/* What some segments hold of one channel. It lasts until the reader is next asked. */
struct buffered {
    const struct sample *samples; /* In the order of time, without the hidden ones. */
    size_t count;
    int64_t added, revisions; /* What they add to the channel's stored `count` and `revision`. */
};

/* From the segments with after < number <= until. Damaged ones are reported and passed over. */
int segments_read(struct store_reader *reader, int64_t channel, int64_t after, int64_t until,
                  struct buffered *buffered, struct error *err);

/* Removes and records those with from <= id <= to that are damaged. */
int segments_drop_damaged(struct database *db, int64_t from, int64_t to, struct error *err);

/* What a group holds, or more after a rollback. */
struct segment_group {
    int64_t segments, bytes, samples, channels;
    int64_t newest[SEGMENT_SLOTS]; /* Each channel's latest time, or INT64_MIN. */
};

/* The writer's summary of the table. Start from {0}. */
struct segment_log {
    int64_t number;                /* The last that was used. At least 1. */
    int64_t bytes;                 /* Of all groups. */
    struct segment_group **groups; /* NULL for one that is empty. */
    size_t group_count;

    struct byte_writer pending; /* The segment being made... */
    size_t pending_group;       /* ...and its group. */
};

int segment_log_load(struct segment_log *log, struct store_reader *reader, struct error *err);
void segment_log_free(struct segment_log *log); /* Leaves it all zero. */

/* No sample of the channel in any segment is later than this. */
int64_t segment_log_newest(const struct segment_log *log, int64_t channel);

/* As segment_put(), for samples whose times do not fall. Add channels in the order of their ids,
 * and end with segment_log_finish(), or after a failure with segment_log_abandon(). */
int segment_log_add(struct segment_log *log, struct database *db, int64_t channel,
                    const struct sample *samples, const bool *is_new, size_t count,
                    struct error *err);
int segment_log_finish(struct segment_log *log, struct database *db, struct error *err);
void segment_log_abandon(struct segment_log *log);

/* Deletes a group's segments up to this number. Once that is committed, recount the group. */
int segments_delete(struct store_reader *reader, size_t group, int64_t until, struct error *err);
int segment_log_recount(struct segment_log *log, struct store_reader *reader, size_t group,
                        struct error *err);

#endif

/* Blocks and segments that fail their checksum. Each costs its own samples and no others.
 *
 * Any thread or process may meet one, but only the writer may change the database. So a reader
 * notes the suspect in a file beside the database and reads on. The writer then checks it again,
 * removes it, and records the loss for `status`. */
#ifndef STORE_LOST_BLOCKS_H
#define STORE_LOST_BLOCKS_H

#include <stddef.h>
#include <stdint.h>

#include "base/error.h"
#include "base/names.h"

#define LOST_BLOCKS_KEPT 16

struct database;
struct store_reader;

struct lost_block {
    int64_t number;          /* Ascending. */
    int64_t channel_id;      /* 0 for a segment, of which nothing else is known... */
    char channel[NAME_SIZE]; /* ...so this is empty and the rest is 0. */
    int64_t oldest, newest, count;
};

/* Reads the first that has a greater number than `after`. Returns 1, or 0 if none has, or -1. */
int store_read_lost_block(struct store_reader *reader, int64_t after, struct lost_block *lost,
                          struct error *err);

/* Says what it held: "4096 samples of flow, from ... to ...". Returns `text`. */
#define LOST_BLOCK_TEXT_SIZE (NAME_SIZE + 160)
const char *lost_block_describe(const struct lost_block *lost, char text[LOST_BLOCK_TEXT_SIZE]);

/* The rest is private to the store. */

/* Records the loss, and takes it off the channel's count. Ignores `number` and `channel`. */
int lost_block_record(struct database *db, const struct lost_block *lost, struct error *err);

/* Drops the records that come LOST_BLOCKS_KEPT or more before this one. */
int lost_blocks_trim(struct database *db, int64_t number, struct error *err);

struct suspect {
    int64_t is_segment, id;
};

/* Returns 0 if reading may go on without it. If the writer cannot be told, it fails instead. */
int suspect_report(struct database *db, struct suspect suspect, struct error *err);

/* Start from {0}, and release `items` with free(). */
struct suspects {
    struct suspect *items;
    size_t count, capacity;
};

/* Moves what readers have reported into the list. */
void suspects_collect(struct suspects *suspects, const struct database *db);

#endif

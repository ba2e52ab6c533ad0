/* One channel's samples in the order of time, merged from the places where they may lie: the plain
 * tables, segments and blocks. Private to the store. */
#ifndef STORE_CURSOR_H
#define STORE_CURSOR_H

#include "features/retention.h"
#include "store/database.h"

#define CURSOR_ROWS 32 /* Plain ones, in a run. */

/* Samples that follow each other. Their times ascend, whichever way the cursor goes. */
struct run {
    const struct sample *samples;
    size_t count;
    double bytes; /* About what each takes in the database. */
};

/* A reader has one open at a time. It sees one snapshot, and holds up the log until it is closed.
 */
struct cursor {
    struct store_reader *reader;
    int64_t channel; /* Its id, or 0 if there is no such channel. */
    bool is_backward;

    sqlite3_stmt *snapshot, *rows;
    struct span span, blocks_span; /* The second is where blocks have yet to be looked for. */
    bool has_rows, has_blocks;     /* More may come. */
    struct sample plain[CURSOR_ROWS];
    size_t rows_read;
    struct run sources[3]; /* What is at hand of each, the one that prevails first. */
};

/* For the samples with from <= time <= to. Close it after a failure too. */
int cursor_open(struct cursor *cursor, struct store_reader *reader, int64_t channel,
                struct span span, bool is_backward, struct error *err);
int cursor_open_by_name(struct cursor *cursor, struct store_reader *reader, const char *channel,
                        struct span span, bool is_backward, struct error *err);

/* Gives a run, which lasts until the next call. Returns 1, or 0 at the end, or -1. */
int cursor_next(struct cursor *cursor, struct run *run, struct error *err);

void cursor_close(struct cursor *cursor); /* Accepts one that is all zero, or closed. */

/* Frees what the reader has kept of blocks and segments. */
void cursor_drop_caches(struct store_reader *reader);

#endif

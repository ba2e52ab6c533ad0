/* The table of records: what each model has said, as named series (record_batch.h).
 *
 * A row is a chunk of one series, and a series' chunks never overlap. New records are merged into
 * the chunk that they fall in or follow, so a trickle rewrites about two pages for each series. The
 * index has a summary of each chunk, so a long range is read without the chunks themselves. */
#ifndef STORE_RECORD_TABLE_H
#define STORE_RECORD_TABLE_H

#include "store/record_batch.h"
#include "store/store.h"

/* How far a batch has been stored. Start from {0}. */
struct record_progress {
    size_t series, records;
};

/* In a transaction. Stores as much of the batch as changes about `bytes` of the database, and at
 * least one record. It is all stored once progress->series is its series_count. */
int store_add_records(struct store *store, const struct record_batch *batch, int64_t bytes,
                      struct record_progress *progress, struct error *err);

#endif

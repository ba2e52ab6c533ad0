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

/* The rest is private to the store. */
struct sqlite3_stmt;
struct database;

/* What record_table_decode() needs first in a row. */
#define RECORD_CHUNK_COLUMNS "id, oldest, newest, count, data"

/* Returns as record_chunk_decode(), and gives 0 records unless that is 1. */
int record_table_decode(struct block_codec *codec, struct sqlite3_stmt *row,
                        struct record records[CHUNK_RECORDS], size_t *count, struct error *err);

/* Returns a statement with the model, the series and a time as its first parameters, or NULL. */
struct sqlite3_stmt *record_table_query(struct database *db, const char *sql, const char *model,
                                        const char *series, int64_t time, struct error *err);

#endif

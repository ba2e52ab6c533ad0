/* Reads one series of a model's records: those in the store, and those still on their way there. */
#ifndef STORE_RECORD_READER_H
#define STORE_RECORD_READER_H

#include "store/reader.h"
#include "store/record_batch.h"

struct record_reader; /* For the thread that has the store's reader. */

/* Returns a reader that the caller releases with record_reader_close(), or NULL. It borrows `store`
 * and `unstored`, which may be NULL and may repeat what the store has. A series that does not exist
 * has no records. */
struct record_reader *record_reader_open(struct store_reader *store,
                                         const struct record_batch *unstored, const char *model,
                                         const char *series, struct error *err);
void record_reader_close(struct record_reader *reader); /* Accepts NULL. */

/* Gives the newest record up to this time. Returns 1, or 0 if there is none, or -1. It is quick for
 * times that lie close together. */
int record_reader_find(struct record_reader *reader, int64_t time, struct record *record,
                       struct error *err);

/* One record, or several that follow each other. */
struct record_summary {
    int64_t oldest, newest, count;
    int64_t version;     /* Of the oldest. */
    double mean, latest; /* Of the values. */
    double low, high;    /* The extremes of the values and their intervals. */
};

/* Visits the records with from <= time <= to, in no particular order. Those that lie within
 * `resolution` of each other may come as one summary. So the cost follows (to - from) / resolution,
 * plus an entry of the index for each chunk. */
int record_reader_scan(struct record_reader *reader, int64_t from, int64_t to, int64_t resolution,
                       void (*visit)(void *context, const struct record_summary *summary),
                       void *context, struct error *err);

/* Whether it has passed over a chunk that failed its checksum. */
bool record_reader_met_damage(const struct record_reader *reader);

/* The rest is private to the store. */
struct sqlite3_stmt;
struct database;

/* What record_row_decode() needs first in a row. */
#define RECORD_CHUNK_COLUMNS "id, oldest, newest, count, data"

/* For record_row_query(): such a row, of the last chunk that begins by the time. */
#define RECORD_CHUNK_BEFORE                                                                        \
    "SELECT " RECORD_CHUNK_COLUMNS " FROM record WHERE model = ?1 AND series = ?2 AND "            \
    "oldest <= ?3 ORDER BY oldest DESC LIMIT 1"

/* Returns as record_chunk_decode(), and gives 0 records unless that is 1. */
int record_row_decode(struct block_codec *codec, struct sqlite3_stmt *row,
                      struct record records[CHUNK_RECORDS], size_t *count, struct error *err);

/* Returns a statement with the model, the series and a time as its first parameters, or NULL. */
struct sqlite3_stmt *record_row_query(struct database *db, const char *sql, const char *model,
                                      const char *series, int64_t time, struct error *err);

#endif

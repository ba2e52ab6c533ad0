#include "store/remains.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/names.h"
#include "base/times.h"
#include "store/handles.h"
#include "store/store.h"

enum table {
    ARRIVAL,
    SETTLED,
    TABLES
};

struct remains {
    struct database db;
    sqlite3_stmt *channels; /* On the row of the channel at hand. NULL at the end. */
    bool has_begun;

    enum table table;
    int64_t from;
    char folder[];
};

struct remains *remains_open(const char *folder)
{
    struct remains *remains = calloc(1, sizeof *remains + strlen(folder) + 1);
    if (remains)
        memcpy(remains->folder, folder, strlen(folder) + 1);
    return remains;
}

void remains_close(struct remains *remains)
{
    if (!remains)
        return;
    database_close(&remains->db);
    free(remains);
}

static void start_table(struct remains *remains, enum table table)
{
    struct error end;
    remains->table = table % TABLES;
    remains->from = INT64_MIN;
    if (remains->table == ARRIVAL && database_step(&remains->db, remains->channels, &end) != 1)
        remains->channels = NULL;
}

/* With writable_schema, SQLite reads a file that has lost its end. */
static int open_damaged(struct database *db, const char *folder, struct error *err)
{
    if (database_open(db, folder, STORE_FILE_NAME, SQLITE_OPEN_READONLY, NULL, err))
        return -1;
    return database_execute(db, "PRAGMA writable_schema = ON; PRAGMA cell_size_check = ON", err);
}

/* Sorting reads all channels first, so if some are damaged it gives none. */
static void begin(struct remains *remains)
{
    static const char *const lists[] = {"SELECT id, name FROM channel ORDER BY count",
                                        "SELECT id, name FROM channel ORDER BY id"};
    struct error err;
    remains->has_begun = true;
    if (open_damaged(&remains->db, remains->folder, &err))
        return;
    for (size_t i = 0; i < 2 && !remains->channels; i++) {
        remains->channels = database_statement(&remains->db, lists[i], &err);
        if (remains->channels)
            start_table(remains, ARRIVAL);
    }
}

int remains_read_arrival(const char *folder, struct timeline_marks *marks, struct error *err)
{
    struct store_reader reader;
    const bool failed =
        open_damaged(&reader.db, folder, err) || store_read_arrival(&reader, marks, err);
    database_close(&reader.db);
    return failed ? -1 : 0;
}

static sqlite3_stmt *query_from(struct remains *remains, int64_t from, struct error *err)
{
    static const char *const queries[TABLES] = {
        "SELECT time, value FROM arrival WHERE channel = ?1 AND time >= ?2 ORDER BY time",
        "SELECT time, value FROM settled WHERE channel = ?1 AND time >= ?2 ORDER BY time",
    };
    const int64_t start[] = {sqlite3_column_int64(remains->channels, 0), from};
    return database_bound(&remains->db, queries[remains->table], start, err);
}

/* Returns 1 if the batch is full, 0 at the end of the channel's samples, or -1 at some damage. */
static int read_on(struct remains *remains, struct sample_batch *batch, int64_t bytes)
{
    struct error err;
    const char *name = (const char *)sqlite3_column_text(remains->channels, 1);
    sqlite3_stmt *query = query_from(remains, remains->from, &err);
    int found = name && name_check(name, &err) == 0 && query ? 1 : 0;
    while (found == 1 && batch->bytes < bytes &&
           (found = database_step(&remains->db, query, &err)) == 1) {
        const struct sample sample = database_read_sample(query);
        if (sample.time < remains->from || sample.time == INT64_MAX) {
            found = -1;
            break;
        }
        remains->from = sample.time + 1;
        if (isfinite(sample.number) && sample_batch_add(batch, name, &sample, &err))
            found = 0;
    }
    sqlite3_reset(query);
    return found;
}

static bool reads_from(struct remains *remains, int64_t from)
{
    struct error err;
    sqlite3_stmt *query = query_from(remains, from, &err);
    const int found = query ? database_step(&remains->db, query, &err) : -1;
    const bool reads = found == 0 || (found == 1 && sqlite3_column_int64(query, 0) >= from);
    sqlite3_reset(query);
    return reads;
}

/* Finds the end of the damage, by ever longer strides and then by halving. */
static bool leap(struct remains *remains)
{
    int64_t bad = remains->from, good = time_add(bad, 1);
    for (int64_t stride = MILLISECOND; !reads_from(remains, good);
         stride = time_add(stride, stride)) {
        if (good == INT64_MAX)
            return false;
        bad = good;
        good = time_add(good, stride);
    }
    while (good - bad > 1) {
        const int64_t middle = bad + (good - bad) / 2;
        *(reads_from(remains, middle) ? &good : &bad) = middle;
    }
    remains->from = good;
    return good < INT64_MAX;
}

void remains_read(struct remains *remains, struct sample_batch *batch, int64_t bytes)
{
    if (!remains->has_begun)
        begin(remains);
    while (remains->channels && batch->bytes < bytes) {
        const int found = read_on(remains, batch, bytes);
        if (found == 0 || (found < 0 && !leap(remains)))
            start_table(remains, remains->table + 1);
    }
}

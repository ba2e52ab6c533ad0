#include "store/salvage_reader.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/names.h"
#include "base/times.h"
#include "store/database.h"
#include "store/reader.h"

enum table {
    ARRIVAL,
    SETTLED,
    TABLES
};

struct salvage_reader {
    struct database db;
    sqlite3_stmt *channels; /* On the row of the channel at hand. NULL at the end. */
    bool has_begun;

    enum table table;
    int64_t from;
    char folder[];
};

struct salvage_reader *salvage_reader_open(const char *folder)
{
    struct salvage_reader *reader = calloc(1, sizeof *reader + strlen(folder) + 1);
    if (reader)
        memcpy(reader->folder, folder, strlen(folder) + 1);
    return reader;
}

void salvage_reader_close(struct salvage_reader *reader)
{
    if (!reader)
        return;
    database_close(&reader->db);
    free(reader);
}

static void start_table(struct salvage_reader *reader, enum table table)
{
    struct error end;
    reader->table = table % TABLES;
    reader->from = INT64_MIN;
    if (reader->table == ARRIVAL && database_step(&reader->db, reader->channels, &end) != 1)
        reader->channels = NULL;
}

/* With writable_schema, SQLite reads a file that has lost its end. */
static int open_damaged(struct database *db, const char *folder, struct error *err)
{
    if (database_open(db, folder, STORE_FILE_NAME, SQLITE_OPEN_READONLY, NULL, err))
        return -1;
    return database_execute(db, "PRAGMA writable_schema = ON; PRAGMA cell_size_check = ON", err);
}

/* Sorting reads all channels first, so if some are damaged it gives none. */
static void begin(struct salvage_reader *reader)
{
    static const char *const lists[] = {"SELECT id, name FROM channel ORDER BY count",
                                        "SELECT id, name FROM channel ORDER BY id"};
    struct error err;
    reader->has_begun = true;
    if (open_damaged(&reader->db, reader->folder, &err))
        return;
    for (size_t i = 0; i < 2 && !reader->channels; i++) {
        reader->channels = database_statement(&reader->db, lists[i], &err);
        if (reader->channels)
            start_table(reader, ARRIVAL);
    }
}

int salvage_reader_read_arrival(const char *folder, struct timeline_marks *marks, struct error *err)
{
    struct store_reader reader;
    int result = open_damaged(&reader.db, folder, err);
    if (result == 0)
        result = store_read_arrival(&reader, marks, err);
    database_close(&reader.db);
    return result;
}

static sqlite3_stmt *query_from(struct salvage_reader *reader, int64_t from, struct error *err)
{
    static const char *const queries[TABLES] = {
        "SELECT time, value FROM arrival WHERE channel = ?1 AND time >= ?2 ORDER BY time",
        "SELECT time, value FROM settled WHERE channel = ?1 AND time >= ?2 ORDER BY time",
    };
    const int64_t start[] = {sqlite3_column_int64(reader->channels, 0), from};
    return database_bound(&reader->db, queries[reader->table], start, err);
}

/* Returns 1 if the batch is full, 0 at the end of the channel's samples, or -1 at some damage. */
static int read_on(struct salvage_reader *reader, struct sample_batch *batch, int64_t bytes)
{
    struct error err;
    const char *name = (const char *)sqlite3_column_text(reader->channels, 1);
    sqlite3_stmt *query = query_from(reader, reader->from, &err);
    int found = name && name_check(name, &err) == 0 && query ? 1 : 0;
    while (found == 1 && batch->bytes < bytes &&
           (found = database_step(&reader->db, query, &err)) == 1) {
        const struct sample sample = database_read_sample(query);
        if (sample.time < reader->from || sample.time == INT64_MAX) {
            found = -1;
            break;
        }
        reader->from = sample.time + 1;
        if (isfinite(sample.number) && sample_batch_add(batch, name, &sample, &err))
            found = 0;
    }
    sqlite3_reset(query);
    return found;
}

static bool reads_from(struct salvage_reader *reader, int64_t from)
{
    struct error err;
    sqlite3_stmt *query = query_from(reader, from, &err);
    const int found = database_step(&reader->db, query, &err);
    const bool reads = found == 0 || (found == 1 && sqlite3_column_int64(query, 0) >= from);
    sqlite3_reset(query);
    return reads;
}

/* Finds the end of the damage, by ever longer strides and then by halving. */
static bool skip_damage(struct salvage_reader *reader)
{
    int64_t bad = reader->from, good = time_add(bad, 1);
    for (int64_t stride = MILLISECOND; !reads_from(reader, good);
         stride = time_add(stride, stride)) {
        if (good == INT64_MAX)
            return false;
        bad = good;
        good = time_add(good, stride);
    }
    while (good - bad > 1) {
        const int64_t middle = bad + (good - bad) / 2;
        if (reads_from(reader, middle))
            good = middle;
        else
            bad = middle;
    }
    reader->from = good;
    return good < INT64_MAX;
}

void salvage_reader_read(struct salvage_reader *reader, struct sample_batch *batch, int64_t bytes)
{
    if (!reader->has_begun)
        begin(reader);
    while (reader->channels && batch->bytes < bytes) {
        const int found = read_on(reader, batch, bytes);
        if (found == 0 || (found < 0 && !skip_damage(reader)))
            start_table(reader, reader->table + 1);
    }
}

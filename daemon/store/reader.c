#include "store/reader.h"

#include <stdlib.h>
#include <string.h>

#include "base/names.h"
#include "store/database.h"

#define SCAN_CHUNK 4096 /* Samples read in one transaction. */

struct store_reader *store_reader_open(const char *state, struct error *err)
{
    struct store_reader *reader = malloc(sizeof *reader);
    if (!reader) {
        error_no_memory(err);
        return NULL;
    }
    if (database_open(&reader->db, state, STORE_FILE_NAME, SQLITE_OPEN_READONLY, NULL, err)) {
        store_reader_close(reader);
        return NULL;
    }
    reader->db.marks_damage = true;
    return reader;
}

void store_reader_close(struct store_reader *reader)
{
    if (!reader)
        return;
    database_close(&reader->db);
    free(reader);
}

/* Returns 1 with the id, or 0 if there is no such channel, or -1. */
static int find_channel(struct database *db, const char *name, int64_t *id, struct error *err)
{
    sqlite3_stmt *query = database_statement(db, "SELECT id FROM channel WHERE name = ?1", err);
    if (!query)
        return -1;
    char key[NAME_SIZE];
    name_key(name, key);
    sqlite3_bind_text(query, 1, key, -1, SQLITE_STATIC);
    const int found = database_step(db, query, err);
    *id = found == 1 ? sqlite3_column_int64(query, 0) : 0;
    sqlite3_reset(query);
    return found;
}

/* Binds a channel and two times. *query is NULL if there is no such channel. */
static int start_scan(struct database *db, const char *sql, const char *channel, int64_t low,
                      int64_t high, sqlite3_stmt **query, struct error *err)
{
    int64_t id;
    const int found = find_channel(db, channel, &id, err);
    *query = NULL;
    if (found != 1)
        return found;
    *query = database_bound(db, sql, (int64_t[]){id, low, high}, err);
    return *query ? 0 : -1;
}

static int scan(void *context, const char *channel, int64_t after, int64_t until,
                sample_visitor visit, void *visit_context, struct error *err)
{
    /* SQLite merges the two ordered scans, and sorts nothing. */
    static const char newest_first[] =
        "SELECT time, value FROM settled WHERE channel = ?1 AND time > ?2 AND time <= ?3 UNION ALL "
        "SELECT time, value FROM arrival WHERE channel = ?1 AND time > ?2 AND time <= ?3 "
        "ORDER BY time DESC";
    struct database *db = &((struct store_reader *)context)->db;
    sqlite3_stmt *query;
    int found = start_scan(db, newest_first, channel, after, until, &query, err);
    for (size_t count = 1; query && (found = database_step(db, query, err)) == 1; count++) {
        const struct sample sample = database_read_sample(query);
        if (!visit(visit_context, &sample))
            break;
        if (count % SCAN_CHUNK == 0) {
            sqlite3_reset(query);
            sqlite3_bind_int64(query, 3, sample.time - 1);
        }
    }
    sqlite3_reset(query);
    return found < 0 ? -1 : 0;
}

int store_read_forward(struct store_reader *reader, const char *channel, int64_t from, int64_t to,
                       sample_visitor visit, void *context, struct error *err)
{
    static const char oldest_first[] =
        "SELECT time, value FROM settled WHERE channel = ?1 AND time BETWEEN ?2 AND ?3 UNION ALL "
        "SELECT time, value FROM arrival WHERE channel = ?1 AND time BETWEEN ?2 AND ?3 ORDER BY "
        "time";
    sqlite3_stmt *query;
    int found = start_scan(&reader->db, oldest_first, channel, from, to, &query, err);
    while (query && (found = database_step(&reader->db, query, err)) == 1) {
        const struct sample sample = database_read_sample(query);
        if (!visit(context, &sample))
            break;
    }
    sqlite3_reset(query);
    return found < 0 ? -1 : 0;
}

struct sample_source store_reader_source(struct store_reader *reader)
{
    return (struct sample_source){.scan = scan, .context = reader};
}

static int read_channel(struct database *db, sqlite3_stmt *row, struct catalog *catalog,
                        struct error *err)
{
    const char *name = (const char *)sqlite3_column_text(row, 3);
    if (!name || name_check(name, err))
        return database_fail_damaged(db, "a channel has no proper name", err);
    struct channel *channel = catalog_add(catalog, sqlite3_column_int64(row, 2), name, err);
    if (!channel)
        return -1;
    channel->revision = sqlite3_column_int64(row, 5);
    if (sqlite3_column_type(row, 0) == SQLITE_NULL)
        return 0;
    const struct sample newest = database_read_sample(row);
    channel->first = sqlite3_column_int64(row, 6);
    catalog_note(catalog, channel, &newest, sqlite3_column_int64(row, 4));
    return 0;
}

/* A channel's stored count and revision leave out its samples that have yet to settle. */
static int read_arrival(struct database *db, sqlite3_stmt *row, struct catalog *catalog,
                        struct error *err)
{
    struct channel *channel = catalog_by_id(catalog, sqlite3_column_int64(row, 2));
    if (!channel)
        return database_fail_damaged(db, "it has a sample of no channel", err);
    const struct sample sample = database_read_sample(row);
    catalog_note(catalog, channel, &sample, 1);
    channel->revision++;
    return 0;
}

static int read_rows(struct database *db, const char *sql,
                     int (*read)(struct database *, sqlite3_stmt *, struct catalog *,
                                 struct error *),
                     struct catalog *catalog, struct error *err)
{
    sqlite3_stmt *query = database_statement(db, sql, err);
    int found;
    while ((found = database_step(db, query, err)) == 1) {
        if (read(db, query, catalog, err))
            break;
    }
    sqlite3_reset(query);
    return found == 0 ? 0 : -1;
}

int store_read_catalog(struct store_reader *reader, struct catalog *catalog, struct error *err)
{
    static const char channels[] =
        "SELECT time, value, id, name, count, revision,"
        " (SELECT min(time) FROM settled WHERE channel = id) "
        "FROM channel LEFT JOIN settled ON settled.channel = id"
        " AND time = (SELECT max(time) FROM settled WHERE channel = id) ORDER BY id";
    struct database *db = &reader->db;
    if (read_rows(db, channels, read_channel, catalog, err))
        return -1;
    return read_rows(db, "SELECT time, value, channel FROM arrival", read_arrival, catalog, err);
}

int store_read_arrival(struct store_reader *reader, struct timeline_marks *marks, struct error *err)
{
    static const char sql[] = "SELECT (SELECT value FROM fact WHERE name = 'newest_arrival'), "
                              "(SELECT value FROM fact WHERE name = 'clock_steps')";
    sqlite3_stmt *query = database_statement(&reader->db, sql, err);
    if (database_step(&reader->db, query, err) != 1)
        return -1;
    *marks = (struct timeline_marks){.newest = sqlite3_column_int64(query, 0)};
    const void *steps = sqlite3_column_blob(query, 1);
    if (steps && sqlite3_column_bytes(query, 1) == sizeof marks->steps)
        memcpy(&marks->steps, steps, sizeof marks->steps);
    sqlite3_reset(query);
    return 0;
}

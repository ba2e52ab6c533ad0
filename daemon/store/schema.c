#include "store/schema.h"

#include <inttypes.h>
#include <stddef.h>
#include <stdio.h>

#include "base/array.h"

/* Entry N takes a database from format N to N + 1, and a new one goes through all of them. So a
 * released entry never changes: to add a table, add an entry.
 *
 * Each runs in one transaction, which a power cut leaves done or undone. It must fit in the reserve
 * (space.h), since the disk may be full. Whatever is larger belongs in the upkeep, as packing does.
 *
 * `value` has no declared type, so that the word "1" stays a word. */
static const char *const migrations[] = {
    "CREATE TABLE channel(id INTEGER PRIMARY KEY, name TEXT NOT NULL UNIQUE COLLATE NOCASE,"
    " count INTEGER NOT NULL DEFAULT 0, revision INTEGER NOT NULL DEFAULT 0);"
    "CREATE TABLE settled(channel INTEGER, time INTEGER, value,"
    " PRIMARY KEY(channel, time)) WITHOUT ROWID;"
    "CREATE TABLE arrival(time INTEGER, channel INTEGER, value,"
    " PRIMARY KEY(time, channel)) WITHOUT ROWID;"
    "CREATE TABLE model(name TEXT NOT NULL COLLATE NOCASE, version INTEGER NOT NULL,"
    " round TEXT NOT NULL, undone INTEGER NOT NULL DEFAULT 0, file BLOB NOT NULL,"
    " UNIQUE(name, version));"
    "CREATE TABLE standing(name TEXT NOT NULL UNIQUE COLLATE NOCASE, serving INTEGER NOT NULL,"
    " predecessor INTEGER NOT NULL, pinned INTEGER NOT NULL, paused INTEGER NOT NULL,"
    " checkpoint BLOB);"
    "CREATE TABLE history(name TEXT NOT NULL COLLATE NOCASE, number INTEGER NOT NULL,"
    " entry TEXT NOT NULL, UNIQUE(name, number));"
    "CREATE TABLE fact(name TEXT PRIMARY KEY, value) WITHOUT ROWID;"
    "INSERT INTO fact VALUES('newest_arrival', 0);",

    "ALTER TABLE channel ADD flushed INTEGER;"
    "ALTER TABLE channel ADD packed INTEGER NOT NULL DEFAULT 0;"
    "ALTER TABLE channel ADD packed_bytes INTEGER NOT NULL DEFAULT 0;"
    "ALTER TABLE arrival RENAME TO old_arrival;"
    "CREATE TABLE arrival(bank INTEGER, time INTEGER, channel INTEGER, value,"
    " PRIMARY KEY(bank, time, channel)) WITHOUT ROWID;"
    "INSERT INTO arrival SELECT channel / 128, time, channel, value FROM old_arrival"
    " ORDER BY 1, 2, 3;"
    "DROP TABLE old_arrival;"
    "CREATE TABLE block(id INTEGER PRIMARY KEY, channel INTEGER, oldest INTEGER, newest INTEGER,"
    " count INTEGER, bytes INTEGER, checksum INTEGER, shared_times INTEGER, times BLOB, data BLOB,"
    " UNIQUE(channel, newest));"
    "CREATE TABLE shared_times(id INTEGER PRIMARY KEY, users INTEGER, frame BLOB, copy BLOB);"
    "CREATE TABLE segment(id INTEGER PRIMARY KEY, checksum INTEGER, data BLOB);"
    "CREATE TABLE age(period INTEGER, channel INTEGER, stored INTEGER, newest INTEGER,"
    " PRIMARY KEY(period, channel)) WITHOUT ROWID;"
    "CREATE TABLE lost_block(number INTEGER PRIMARY KEY, channel INTEGER, name TEXT,"
    " oldest INTEGER, newest INTEGER, count INTEGER);"
    "CREATE TABLE mark(number INTEGER PRIMARY KEY AUTOINCREMENT, kind TEXT NOT NULL,"
    " first INTEGER NOT NULL, last INTEGER NOT NULL, model TEXT, channel TEXT, note TEXT);"
    "CREATE INDEX mark_end ON mark(last);",

    "CREATE TABLE record(id INTEGER PRIMARY KEY, model TEXT NOT NULL COLLATE NOCASE,"
    " series TEXT NOT NULL COLLATE NOCASE, oldest INTEGER, newest INTEGER, count INTEGER,"
    " version INTEGER, mean REAL, latest REAL, low REAL, high REAL, bytes INTEGER, data BLOB);"
    "CREATE INDEX record_summary ON record(model, series, oldest, newest, count, version, mean,"
    " latest, low, high, bytes);"
    "CREATE TABLE alarm(number INTEGER PRIMARY KEY AUTOINCREMENT,"
    " model TEXT NOT NULL COLLATE NOCASE, first INTEGER NOT NULL, last INTEGER NOT NULL,"
    " run_up INTEGER NOT NULL, score REAL, channels TEXT NOT NULL, acknowledged INTEGER NOT NULL,"
    " note TEXT);"
    "CREATE INDEX alarm_end ON alarm(model, last);"
    "CREATE TABLE monitor(name TEXT PRIMARY KEY COLLATE NOCASE, since INTEGER, scored INTEGER,"
    " reached INTEGER, quiet INTEGER) WITHOUT ROWID;",

    "CREATE TABLE peer(model TEXT NOT NULL, name TEXT NOT NULL COLLATE NOCASE,"
    " offered INTEGER NOT NULL, from_broker INTEGER NOT NULL, file BLOB NOT NULL,"
    " UNIQUE(model, name));",
};

#define FORMAT ((int)ARRAY_LENGTH(migrations))

#define NEW_VIEW "DROP VIEW IF EXISTS samples; CREATE VIEW samples(time, channel, value) AS "

int schema_view_is_packed(struct database *db, bool *is_packed, struct error *err)
{
    static const char sql[] = "SELECT 1 FROM sqlite_master WHERE name = 'samples' AND "
                              "instr(sql, '" SCHEMA_EXTENSION_TABLE "')";
    int64_t found = 0;
    const int result = database_integer(db, sql, &found, err);
    *is_packed = found;
    return result;
}

int schema_set_view(struct database *db, bool is_packed, struct error *err)
{
    static const char packed[] =
        NEW_VIEW "SELECT time, channel, value FROM " SCHEMA_EXTENSION_TABLE;
    static const char plain[] =
        NEW_VIEW "SELECT time, name, value FROM channel JOIN settled ON settled.channel = id "
                 "UNION ALL "
                 "SELECT time, name, value FROM channel JOIN arrival ON arrival.channel = id";
    return database_execute(db, is_packed ? packed : plain, err);
}

/* Gives 0 for a database that is empty. */
static int read_format(struct database *db, int64_t *format, struct error *err)
{
    int64_t objects, application;
    if (database_integer(db, "SELECT count(*) FROM sqlite_master", &objects, err) ||
        database_integer(db, "PRAGMA application_id", &application, err) ||
        database_integer(db, "PRAGMA user_version", format, err))
        return -1;
    if (objects == 0 && application == 0) {
        *format = 0;
        return 0;
    }
    if (application != SCHEMA_APPLICATION_ID)
        return error_set(err, ERROR_STORAGE,
                         "open %s: it is another program's database; choose another state folder",
                         db->path);
    if (*format > FORMAT)
        return error_set(err, ERROR_STORAGE,
                         "open %s: it has format %" PRId64 " and this tanhd knows only up to %d; "
                         "install the newer tanhd again",
                         db->path, *format, FORMAT);
    return *format < 1 ? database_fail_damaged(db, "it has no format", err) : 0;
}

/* The view is away meanwhile, since ALTER TABLE refuses one that it cannot resolve. */
static int migrate(struct database *db, int format, struct error *err)
{
    char ending[128];
    snprintf(ending, sizeof ending, "PRAGMA application_id = %d; PRAGMA user_version = %d; COMMIT",
             SCHEMA_APPLICATION_ID, format + 1);
    bool is_packed;
    if (schema_view_is_packed(db, &is_packed, err) ||
        database_execute(db, "BEGIN IMMEDIATE; DROP VIEW IF EXISTS samples", err) ||
        database_execute(db, migrations[format], err) || schema_set_view(db, is_packed, err) ||
        database_execute(db, ending, err)) {
        database_rollback(db);
        return format ? error_prefix(err, "convert from format %d to %d", format, format + 1) : -1;
    }
    return 0;
}

int schema_prepare(struct database *db, struct error *err)
{
    int64_t format;
    if (read_format(db, &format, err)) {
        sqlite3_db_config(db->handle, SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, 1, NULL);
        return -1;
    }
    /* Once a database is in WAL mode, it is too late for auto_vacuum. */
    if (format == 0 && database_execute(db, "PRAGMA auto_vacuum = INCREMENTAL", err))
        return -1;
    if (database_execute(db,
                         "PRAGMA synchronous = FULL; PRAGMA journal_mode = WAL;"
                         "PRAGMA temp_store = MEMORY; PRAGMA secure_delete = FAST",
                         err))
        return -1;
    for (; format < FORMAT; format++) {
        if (migrate(db, (int)format, err))
            return -1;
    }
    return 0;
}

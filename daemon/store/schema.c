#include "store/schema.h"

#include <inttypes.h>
#include <stddef.h>

#define FORMAT 1
#define APPLICATION_ID 1952542312 /* "tanh" */

#define QUOTE(text) #text
#define QUOTED(macro) QUOTE(macro)
#define SET_FORMAT "PRAGMA user_version = " QUOTED(FORMAT)

/* This is a released format: to change it, raise FORMAT and convert older databases.
 *
 * A channel and time is in `settled` or in `arrival`, never in both. `value` has no declared type,
 * so that the word "1" stays a word. */
static const char tables[] =
    "BEGIN IMMEDIATE;"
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
    "INSERT INTO fact VALUES('newest_arrival', 0);"
    "CREATE VIEW samples(time, channel, value) AS"
    " SELECT time, name, value FROM channel JOIN settled ON settled.channel = id UNION ALL"
    " SELECT time, name, value FROM channel JOIN arrival ON arrival.channel = id;"
    "PRAGMA application_id = " QUOTED(APPLICATION_ID) ";" SET_FORMAT "; COMMIT";

static int check_format(struct database *db, bool *empty, struct error *err)
{
    int64_t objects, application, format;
    if (database_integer(db, "SELECT count(*) FROM sqlite_master", &objects, err) ||
        database_integer(db, "PRAGMA application_id", &application, err) ||
        database_integer(db, "PRAGMA user_version", &format, err))
        return -1;
    *empty = objects == 0 && application == 0;
    if (*empty)
        return 0;
    if (application != APPLICATION_ID)
        return error_set(err, ERROR_STORAGE,
                         "open %s: it is another program's database; choose another state folder",
                         db->path);
    if (format > FORMAT)
        return error_set(err, ERROR_STORAGE,
                         "open %s: it has format %" PRId64 " and this tanhd knows only up to %d; "
                         "install the newer tanhd again",
                         db->path, format, FORMAT);
    return 0;
}

int schema_prepare(struct database *db, struct error *err)
{
    bool empty;
    if (check_format(db, &empty, err)) {
        sqlite3_db_config(db->handle, SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, 1, NULL);
        return -1;
    }
    /* Once a database is in WAL mode, it is too late for auto_vacuum. */
    if (empty && database_execute(db, "PRAGMA auto_vacuum = INCREMENTAL", err))
        return -1;
    if (database_execute(db,
                         "PRAGMA synchronous = FULL; PRAGMA journal_mode = WAL;"
                         "PRAGMA temp_store = MEMORY; PRAGMA secure_delete = FAST",
                         err))
        return -1;
    return empty ? database_execute(db, tables, err) : 0;
}

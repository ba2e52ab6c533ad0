#include "store/model_backup.h"

#include <string.h>
#include <unistd.h>

#include "base/array.h"
#include "store/alarm_table.h"
#include "store/mark_table.h"
#include "store/space.h"

#define SERVING "FROM standing JOIN model USING (name) WHERE version = serving"

/* Its statements about models take or give the same columns: name, version, pinned, paused, round,
 * file. */
static const char table[] =
    "PRAGMA auto_vacuum = FULL;"
    "CREATE TABLE IF NOT EXISTS spare(name TEXT NOT NULL UNIQUE, "
    "version, pinned, paused, round, file);"
    "CREATE TABLE IF NOT EXISTS mark(number INTEGER PRIMARY KEY, kind, first, last, "
    "model, channel, note);"
    "CREATE TABLE IF NOT EXISTS alarm(number INTEGER PRIMARY KEY, model, first, last, run_up, "
    "score, channels, acknowledged, note);"
    "CREATE TABLE IF NOT EXISTS monitor(name, since, scored, reached, quiet)";

/* A table that the backup has a whole copy of. Each member is a statement. */
static const struct mirror {
    const char *sums;     /* Three, which change with all that matters in the table. */
    const char *was_used; /* Gives 0 if the database has never had a row in it. */
    const char *select, *clear, *insert;
} mirrors[] = {
    {"SELECT count(*), sum(number), sum(last % 1000000007 * (number % 997 + 1)) FROM mark",
     "SELECT count(*) FROM sqlite_sequence WHERE name = 'mark'", "SELECT * FROM mark",
     "DELETE FROM mark", "INSERT INTO mark VALUES(?1, ?2, ?3, ?4, ?5, ?6, ?7)"},
    /* An open alarm's score may rise with every row, and is not worth a copy each time. */
    {"SELECT sum(number), sum(acknowledged + length(ifnull(note, ''))), "
     "sum((run_up % 1000000007 + last % 1000000007) * (number % 997 + 1)) FROM alarm",
     "SELECT count(*) FROM sqlite_sequence WHERE name = 'alarm'", "SELECT * FROM alarm",
     "DELETE FROM alarm", "INSERT INTO alarm VALUES(?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9)"},
    {"SELECT count(*), sum(since % 1000000007), sum(since / 1000000007) FROM monitor",
     "SELECT count(*) FROM monitor", "SELECT * FROM monitor", "DELETE FROM monitor",
     "INSERT INTO monitor VALUES(?1, ?2, ?3, ?4, ?5)"},
};

int model_backup_size(struct database *db, int64_t *bytes, struct error *err)
{
    int64_t marks, alarms;
    if (database_integer(db, "SELECT sum(length(file) + length(round) + 4096) " SERVING, bytes,
                         err) ||
        database_integer(db, "SELECT " MARK_BYTES " FROM mark", &marks, err) ||
        database_integer(db, "SELECT " ALARM_BYTES " FROM alarm", &alarms, err))
        return -1;
    *bytes += marks + alarms;
    *bytes = 2 * (*bytes + 6 * SPACE_PAGE); /* The file, and its journal. */
    return 0;
}

/* Runs `sql` on as many of the row's columns as it takes. Returns 1 if it gives a row, 0 or -1. */
static int run_on_row(struct database *db, const char *sql, sqlite3_stmt *row, struct error *err)
{
    sqlite3_stmt *statement = database_statement(db, sql, err);
    if (!statement)
        return -1;
    for (int i = 0; i < sqlite3_bind_parameter_count(statement); i++)
        sqlite3_bind_value(statement, i + 1, sqlite3_column_value(row, i));
    const int found = database_step(db, statement, err);
    sqlite3_reset(statement);
    sqlite3_clear_bindings(statement);
    return found;
}

/* Every model in `from`, as `select` lists them, that `is_there` does not find in `to`. */
struct copying {
    struct database *from, *to;
    const char *select, *is_there;
    const char *inserts[2];
};

static int copy_row(const struct copying *copying, sqlite3_stmt *row, struct error *err)
{
    const int found = run_on_row(copying->to, copying->is_there, row, err);
    if (found != 0)
        return found < 0 ? -1 : 0;
    int result = database_execute(copying->to, "BEGIN", err);
    for (size_t i = 0; result == 0 && i < 2 && copying->inserts[i]; i++)
        result = run_on_row(copying->to, copying->inserts[i], row, err);
    if (result == 0 && database_execute(copying->to, "COMMIT", err) == 0)
        return 0;
    database_rollback(copying->to);
    return -1;
}

static int copy_missing(const struct copying *copying, struct error *err)
{
    sqlite3_stmt *rows = database_statement(copying->from, copying->select, err);
    int found;
    while ((found = database_step(copying->from, rows, err)) == 1 &&
           copy_row(copying, rows, err) == 0)
        continue;
    sqlite3_reset(rows);
    return found == 0 ? 0 : -1;
}

/* Makes `to` have exactly the rows of `from`. */
static int copy_table(const struct mirror *mirror, struct database *from, struct database *to,
                      struct error *err)
{
    int64_t theirs[3] = {0}, ours[3] = {0};
    if (database_row(from, mirror->sums, NULL, theirs, err) < 0 ||
        database_row(to, mirror->sums, NULL, ours, err) < 0)
        return -1;
    if (memcmp(theirs, ours, sizeof ours) == 0)
        return 0;
    sqlite3_stmt *rows = database_statement(from, mirror->select, err);
    int found = database_execute(to, "BEGIN", err);
    if (found == 0)
        found = database_execute(to, mirror->clear, err);
    while (found == 0 && (found = database_step(from, rows, err)) == 1 &&
           (found = run_on_row(to, mirror->insert, rows, err)) == 0)
        continue;
    sqlite3_reset(rows);
    if (found == 0 && database_execute(to, "COMMIT", err) == 0)
        return 0;
    database_rollback(to);
    return -1;
}

static int open_backup(struct database *backup, const char *state, int flags, struct error *err)
{
    return database_open(backup, state, "spare-models", SQLITE_OPEN_READWRITE | flags, NULL, err);
}

static int update(struct database *db, const char *state, bool *was_damaged, struct error *err)
{
    struct database backup;
    const struct copying copying = {
        .from = db,
        .to = &backup,
        .select = "SELECT name, version, pinned, paused, round, file " SERVING,
        .is_there = "SELECT 1 FROM spare WHERE (name, version, pinned, paused) = (?1, ?2, ?3, ?4)",
        .inserts = {"REPLACE INTO spare VALUES(?1, ?2, ?3, ?4, ?5, ?6)"},
    };
    int result = open_backup(&backup, state, SQLITE_OPEN_CREATE, err);
    if (result == 0)
        result = database_execute(&backup, table, err);
    if (result == 0)
        result = copy_missing(&copying, err);
    for (size_t i = 0; result == 0 && i < ARRAY_LENGTH(mirrors); i++)
        result = copy_table(&mirrors[i], db, &backup, err);
    *was_damaged = backup.failure == SQLITE_CORRUPT || backup.failure == SQLITE_NOTADB;
    if (*was_damaged)
        unlink(backup.path);
    database_close(&backup);
    return result;
}

int model_backup_update(struct database *db, const char *state, struct error *err)
{
    int64_t items;
    if (database_integer(db, "SELECT count(*) " SERVING, &items, err))
        return -1;
    for (size_t i = 0; items == 0 && i < ARRAY_LENGTH(mirrors); i++)
        if (database_integer(db, mirrors[i].was_used, &items, err))
            return -1;
    bool was_damaged;
    if (items == 0 || update(db, state, &was_damaged, err) == 0)
        return 0;
    return was_damaged ? update(db, state, &was_damaged, err) : -1;
}

int model_backup_restore(struct database *db, const char *state, struct error *err)
{
    struct database backup;
    const struct copying copying = {
        .from = &backup,
        .to = db,
        .select = "SELECT name, version, pinned, paused, round, file FROM spare",
        .is_there = "SELECT 1 FROM standing WHERE name = ?1",
        .inserts = {"INSERT INTO standing VALUES(?1, ?2, 0, ?3, ?4, NULL)",
                    "REPLACE INTO model VALUES(?1, ?2, ?5, 0, ?6)"},
    };
    int result = open_backup(&backup, state, 0, err);
    if (result == 0)
        result = copy_missing(&copying, err);
    for (size_t i = 0; result == 0 && i < ARRAY_LENGTH(mirrors); i++) {
        int64_t was_used;
        result = database_integer(db, mirrors[i].was_used, &was_used, err);
        if (result == 0 && !was_used)
            result = copy_table(&mirrors[i], &backup, db, err);
    }
    /* There is no backup, or a damaged one that will be made anew. */
    if (backup.failure != SQLITE_OK)
        result = 0;
    database_close(&backup);
    return result;
}

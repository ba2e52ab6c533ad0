#include "store/model_backup.h"

#include <unistd.h>

#include "store/space.h"

#define SERVING "FROM standing JOIN model USING (name) WHERE version = serving"

/* All statements here take or give the same columns: name, version, pinned, paused, round, file. */
static const char table[] = "CREATE TABLE IF NOT EXISTS spare(name TEXT NOT NULL UNIQUE, "
                            "version, pinned, paused, round, file)";

int model_backup_size(struct database *db, int64_t *bytes, struct error *err)
{
    if (database_integer(db, "SELECT sum(length(file) + length(round) + 4096) " SERVING, bytes,
                         err))
        return -1;
    *bytes = 2 * (*bytes + 4 * SPACE_PAGE); /* The file, and its journal. */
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
    int found = rows ? 1 : -1;
    while (found == 1 && (found = database_step(copying->from, rows, err)) == 1) {
        if (copy_row(copying, rows, err))
            found = -1;
    }
    sqlite3_reset(rows);
    return found;
}

static int open_spares(struct database *spares, const char *state, int flags, struct error *err)
{
    return database_open(spares, state, MODEL_BACKUP_FILE_NAME, SQLITE_OPEN_READWRITE | flags, NULL,
                         err);
}

static bool is_damaged(const struct database *spares)
{
    return spares->failure == SQLITE_CORRUPT || spares->failure == SQLITE_NOTADB;
}

static int update(struct database *db, const char *state, bool *was_damaged, struct error *err)
{
    struct database spares;
    const struct copying copying = {
        .from = db,
        .to = &spares,
        .select = "SELECT name, version, pinned, paused, round, file " SERVING,
        .is_there = "SELECT 1 FROM spare WHERE (name, version, pinned, paused) = (?1, ?2, ?3, ?4)",
        .inserts = {"REPLACE INTO spare VALUES(?1, ?2, ?3, ?4, ?5, ?6)"},
    };
    const bool failed = open_spares(&spares, state, SQLITE_OPEN_CREATE, err) ||
                        database_execute(&spares, "PRAGMA auto_vacuum = FULL", err) ||
                        database_execute(&spares, table, err) || copy_missing(&copying, err);
    *was_damaged = is_damaged(&spares);
    if (*was_damaged)
        unlink(spares.path);
    database_close(&spares);
    return failed ? -1 : 0;
}

int model_backup_update(struct database *db, const char *state, struct error *err)
{
    int64_t serving;
    bool was_damaged;
    if (database_integer(db, "SELECT count(*) " SERVING, &serving, err))
        return -1;
    if (serving == 0 || update(db, state, &was_damaged, err) == 0)
        return 0;
    return was_damaged ? update(db, state, &was_damaged, err) : -1;
}

int model_backup_restore(struct database *db, const char *state, struct error *err)
{
    struct database spares;
    const struct copying copying = {
        .from = &spares,
        .to = db,
        .select = "SELECT name, version, pinned, paused, round, file FROM spare",
        .is_there = "SELECT 1 FROM standing WHERE name = ?1",
        .inserts = {"INSERT INTO standing VALUES(?1, ?2, 0, ?3, ?4, NULL)",
                    "REPLACE INTO model VALUES(?1, ?2, ?5, 0, ?6)"},
    };
    const bool failed = open_spares(&spares, state, 0, err) || copy_missing(&copying, err);
    const bool has_spares = spares.failure == SQLITE_OK;
    database_close(&spares);
    return failed && has_spares ? -1 : 0;
}

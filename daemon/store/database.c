#include "store/database.h"

#include <assert.h>
#include <string.h>

#include "store/damage.h"

int database_open(struct database *db, const char *folder, const char *name, int flags,
                  const char *vfs, struct error *err)
{
    *db = (struct database){.path = sqlite3_mprintf("%s/%s", folder, name)};
    if (!db->path)
        return error_no_memory(err);
    if (sqlite3_open_v2(db->path, &db->handle, flags | SQLITE_OPEN_NOMUTEX, vfs) != SQLITE_OK)
        return database_fail(db, "open", err);
    sqlite3_busy_timeout(db->handle, DATABASE_BUSY_MILLISECONDS);
    return 0;
}

void database_close(struct database *db)
{
    for (size_t i = 0; i < DATABASE_STATEMENTS; i++)
        sqlite3_finalize(db->prepared[i].statement);
    sqlite3_close(db->handle);
    sqlite3_free(db->path);
    *db = (struct database){0};
}

int database_fail_damaged(struct database *db, const char *finding, struct error *err)
{
    if (db->marks_damage)
        damage_mark(db->path);
    return error_set(err, ERROR_STORAGE, "%s is damaged: %s", db->path, finding);
}

int database_fail(struct database *db, const char *action, struct error *err)
{
    const int code = db->failure = sqlite3_errcode(db->handle);
    const int cause = sqlite3_system_errno(db->handle);
    if (code == SQLITE_CORRUPT || code == SQLITE_NOTADB)
        return database_fail_damaged(db, sqlite3_errmsg(db->handle), err);
    if (cause != 0 && (code == SQLITE_IOERR || code == SQLITE_CANTOPEN))
        return error_set(err, ERROR_STORAGE, "%s %s: %s (%s)", action, db->path,
                         sqlite3_errmsg(db->handle), strerror(cause));
    return error_set(err, ERROR_STORAGE, "%s %s: %s", action, db->path, sqlite3_errmsg(db->handle));
}

int database_execute(struct database *db, const char *sql, struct error *err)
{
    if (sqlite3_exec(db->handle, sql, NULL, NULL, NULL) != SQLITE_OK)
        return database_fail(db, "write", err);
    return 0;
}

void database_rollback(struct database *db)
{
    if (!sqlite3_get_autocommit(db->handle)) /* Some failures have already rolled back. */
        sqlite3_exec(db->handle, "ROLLBACK", NULL, NULL, NULL);
}

sqlite3_stmt *database_statement(struct database *db, const char *sql, struct error *err)
{
    size_t i = 0;
    while (db->prepared[i].sql && db->prepared[i].sql != sql)
        i++;
    assert(i + 1 < DATABASE_STATEMENTS);
    if (db->prepared[i].sql)
        return db->prepared[i].statement;
    if (sqlite3_prepare_v2(db->handle, sql, -1, &db->prepared[i].statement, NULL) != SQLITE_OK) {
        database_fail(db, "read", err);
        return NULL;
    }
    db->prepared[i].sql = sql;
    return db->prepared[i].statement;
}

int database_step(struct database *db, sqlite3_stmt *statement, struct error *err)
{
    const int code = sqlite3_step(statement);
    if (code == SQLITE_ROW)
        return 1;
    if (code != SQLITE_DONE)
        database_fail(db, sqlite3_stmt_readonly(statement) ? "read" : "write", err);
    sqlite3_reset(statement);
    return code == SQLITE_DONE ? 0 : -1;
}

sqlite3_stmt *database_bound(struct database *db, const char *sql, const int64_t *values,
                             struct error *err)
{
    sqlite3_stmt *statement = database_statement(db, sql, err);
    for (int i = 0; statement && values && i < sqlite3_bind_parameter_count(statement); i++)
        // NOLINTNEXTLINE(clang-analyzer-core.CallAndMessage): it cannot count the parameters.
        sqlite3_bind_int64(statement, i + 1, values[i]);
    return statement;
}

int64_t database_change(struct database *db, const char *sql, const int64_t *values,
                        struct error *err)
{
    sqlite3_stmt *statement = database_bound(db, sql, values, err);
    return !statement || database_step(db, statement, err) ? -1 : sqlite3_changes(db->handle);
}

int database_ask(struct database *db, const char *sql, const int64_t *values, int64_t *answer,
                 struct error *err)
{
    sqlite3_stmt *query = database_bound(db, sql, values, err);
    const int found = query ? database_step(db, query, err) : -1;
    if (found < 0)
        return -1;
    *answer = found ? sqlite3_column_int64(query, 0) : 0;
    sqlite3_reset(query);
    return 0;
}

int database_integer(struct database *db, const char *sql, int64_t *value, struct error *err)
{
    return database_ask(db, sql, NULL, value, err);
}

int database_count(struct database *db, int64_t channel, int64_t samples, int64_t revisions,
                   struct error *err)
{
    static const char sql[] =
        "UPDATE channel SET count = count + ?2, revision = revision + ?3 WHERE id = ?1";
    return database_change(db, sql, (int64_t[]){channel, samples, revisions}, err) < 0 ? -1 : 0;
}

void database_bind_sample(sqlite3_stmt *statement, int first, const struct sample *sample)
{
    sqlite3_bind_int64(statement, first, sample->time);
    if (sample->kind == SAMPLE_NUMBER)
        sqlite3_bind_double(statement, first + 1, sample->number);
    else if (sample->kind == SAMPLE_WORD)
        sqlite3_bind_text(statement, first + 1, sample->word, -1, SQLITE_STATIC);
    else
        sqlite3_bind_null(statement, first + 1);
}

struct sample database_read_sample(sqlite3_stmt *statement)
{
    struct sample sample = {.time = sqlite3_column_int64(statement, 0), .kind = SAMPLE_GAP};
    const int type = sqlite3_column_type(statement, 1);
    if (type == SQLITE_FLOAT || type == SQLITE_INTEGER) {
        sample.kind = SAMPLE_NUMBER;
        sample.number = sqlite3_column_double(statement, 1);
    } else if (type == SQLITE_TEXT) {
        sample.word = (const char *)sqlite3_column_text(statement, 1);
        sample.kind = sample.word ? SAMPLE_WORD : SAMPLE_GAP;
    }
    return sample;
}

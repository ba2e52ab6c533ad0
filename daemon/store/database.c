#include "store/database.h"

#include <assert.h>
#include <string.h>

#include "store/store.h"

#define BUSY_MILLISECONDS 5000

int database_open(struct database *db, const char *state, int flags, struct error *err)
{
    *db = (struct database){.path = sqlite3_mprintf("%s/" STORE_FILE_NAME, state)};
    if (!db->path)
        return error_no_memory(err);
    if (sqlite3_open_v2(db->path, &db->handle, flags | SQLITE_OPEN_NOMUTEX, NULL) != SQLITE_OK)
        return database_fail(db, "open", err);
    sqlite3_busy_timeout(db->handle, BUSY_MILLISECONDS);
    return 0;
}

void database_close(struct database *db)
{
    for (size_t i = 0; i < DATABASE_STATEMENTS; i++)
        sqlite3_finalize(db->prepared[i].statement);
    sqlite3_close(db->handle);
    sqlite3_free(db->path);
}

int database_fail(struct database *db, const char *action, struct error *err)
{
    const int code = sqlite3_errcode(db->handle);
    const int cause = sqlite3_system_errno(db->handle);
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

int database_integer(struct database *db, const char *sql, int64_t *value, struct error *err)
{
    sqlite3_stmt *query = database_statement(db, sql, err);
    const int found = query ? database_step(db, query, err) : -1;
    if (found < 0)
        return -1;
    *value = found ? sqlite3_column_int64(query, 0) : 0;
    sqlite3_reset(query);
    return 0;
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

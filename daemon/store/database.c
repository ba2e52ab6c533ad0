#include "store/database.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/array.h"

#define MARK "-mark"

struct prepared {
    const char *sql;
    sqlite3_stmt *statement;
};

static const char *join(char joined[PATH_MAX], const char *start, const char *end)
{
    return snprintf(joined, PATH_MAX, "%s%s", start, end) < PATH_MAX ? joined : "";
}

void damage_mark(const char *path)
{
    char mark[PATH_MAX];
    mknod(join(mark, path, MARK), S_IFREG | 0640, 0);
}

bool damage_is_marked(const char *path)
{
    char mark[PATH_MAX];
    return access(join(mark, path, MARK), F_OK) == 0;
}

/* The first that holds no database yet. */
static int make_folder(const char *path, char folder[PATH_MAX])
{
    char ending[32], moved[PATH_MAX];
    int number = 0;
    do {
        snprintf(ending, sizeof ending, DAMAGE_FOLDER_ENDING "%d", ++number);
        join(folder, path, ending);
    } while (access(join(moved, folder, strrchr(path, '/')), F_OK) == 0);
    if (mkdir(folder, 0750) && errno != EEXIST)
        return -1;
    return 0;
}

/* The database goes last, so that a new one never meets the old one's log. */
static int move_files(const char *path, const char *folder)
{
    static const char *const endings[] = {"-wal", "-shm", ""};
    char moved[PATH_MAX], from[PATH_MAX], to[PATH_MAX];
    join(moved, folder, strrchr(path, '/'));
    for (size_t i = 0; i < ARRAY_LENGTH(endings); i++) {
        if (rename(join(from, path, endings[i]), join(to, moved, endings[i])) && errno != ENOENT)
            return -1;
    }
    return 0;
}

int damage_set_aside(const char *path, char folder[PATH_MAX], struct error *err)
{
    char file[PATH_MAX];
    const bool is_marked = damage_is_marked(path);
    if (make_folder(path, folder))
        goto fail;
    if (is_marked && mknod(join(file, folder, DAMAGE_SALVAGE_FILE), S_IFREG | 0640, 0) &&
        errno != EEXIST)
        goto fail;
    if (move_files(path, folder) || (is_marked && unlink(join(file, path, MARK))))
        goto fail;
    return 0;
fail:
    return error_set(err, ERROR_STORAGE, "set the damaged %s aside: %s", path, strerror(errno));
}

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

void database_forget_statements(struct database *db)
{
    for (size_t i = 0; i < db->prepared_count; i++)
        sqlite3_finalize(db->prepared[i].statement);
    free(db->prepared);
    db->prepared = NULL;
    db->prepared_count = db->prepared_capacity = 0;
}

void database_close(struct database *db)
{
    database_forget_statements(db);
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
    for (size_t i = 0; i < db->prepared_count; i++) {
        if (db->prepared[i].sql == sql)
            return db->prepared[i].statement;
    }
    struct prepared *prepared =
        array_grow(db->prepared, &db->prepared_capacity, db->prepared_count + 1, sizeof *prepared);
    if (!prepared) {
        error_no_memory(err);
        return NULL;
    }
    db->prepared = prepared;
    sqlite3_stmt *statement;
    if (sqlite3_prepare_v2(db->handle, sql, -1, &statement, NULL) != SQLITE_OK) {
        database_fail(db, "read", err);
        return NULL;
    }
    prepared[db->prepared_count++] = (struct prepared){sql, statement};
    return statement;
}

int database_step(struct database *db, sqlite3_stmt *statement, struct error *err)
{
    if (!statement)
        return -1;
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
    if (database_step(db, statement, err))
        return -1;
    return sqlite3_changes(db->handle);
}

int database_run(struct database *db, const char *sql, const int64_t *values, struct error *err)
{
    return database_change(db, sql, values, err) < 0 ? -1 : 0;
}

int database_row(struct database *db, const char *sql, const int64_t *values, int64_t *columns,
                 struct error *err)
{
    sqlite3_stmt *query = database_bound(db, sql, values, err);
    const int found = database_step(db, query, err);
    if (found != 1)
        return found;
    for (int i = 0; i < sqlite3_column_count(query); i++)
        columns[i] = sqlite3_column_int64(query, i);
    sqlite3_reset(query);
    return 1;
}

int database_ask(struct database *db, const char *sql, const int64_t *values, int64_t *answer,
                 struct error *err)
{
    int64_t column = 0;
    if (database_row(db, sql, values, &column, err) < 0)
        return -1;
    *answer = column;
    return 0;
}

int database_integer(struct database *db, const char *sql, int64_t *value, struct error *err)
{
    return database_ask(db, sql, NULL, value, err);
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
    sqlite3_value *value =
        sqlite3_column_value(statement, 1); /* Looked up once, since this is hot. */
    const int type = sqlite3_value_type(value);
    if (type == SQLITE_FLOAT || type == SQLITE_INTEGER) {
        sample.kind = SAMPLE_NUMBER;
        sample.number = sqlite3_value_double(value);
    } else if (type == SQLITE_TEXT) {
        sample.word = (const char *)sqlite3_column_text(statement, 1);
        sample.kind = sample.word ? SAMPLE_WORD : SAMPLE_GAP;
    }
    return sample;
}

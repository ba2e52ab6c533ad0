#include "store/store.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>

#include "base/names.h"
#include "store/handles.h"
#include "store/schema.h"

struct store *store_open(const char *state, struct error *err)
{
    struct store *store = malloc(sizeof *store);
    if (!store) {
        error_no_memory(err);
        return NULL;
    }
    struct database *db = &store->reader.db;
    if (database_open(db, state, SQLITE_OPEN_READWRITE | SQLITE_OPEN_CREATE, err) ||
        schema_prepare(db, err)) {
        store_close(store);
        return NULL;
    }
    return store;
}

void store_close(struct store *store)
{
    if (!store)
        return;
    database_close(&store->reader.db);
    free(store);
}

struct store_reader *store_reader(struct store *store)
{
    return &store->reader;
}

int store_begin(struct store *store, struct error *err)
{
    return database_execute(&store->reader.db, "BEGIN IMMEDIATE", err);
}

int store_commit(struct store *store, struct error *err)
{
    return database_execute(&store->reader.db, "COMMIT", err);
}

void store_rollback(struct store *store)
{
    sqlite3 *handle = store->reader.db.handle;
    if (!sqlite3_get_autocommit(handle)) /* Some failures have already rolled back. */
        sqlite3_exec(handle, "ROLLBACK", NULL, NULL, NULL);
}

/* A statement about one model, with its name bound to ?1 and a version to ?2. */
static sqlite3_stmt *about_model(struct database *db, const char *sql, const char *key,
                                 int64_t version, struct error *err)
{
    sqlite3_stmt *statement = database_statement(db, sql, err);
    if (statement) {
        sqlite3_bind_text(statement, 1, key, -1, SQLITE_STATIC);
        sqlite3_bind_int64(statement, 2, version);
    }
    return statement;
}

int store_save_model(struct store *store, const char *name, struct stored_model *model,
                     struct error *err)
{
    struct database *db = &store->reader.db;
    char key[NAME_SIZE];
    name_key(name, key);

    sqlite3_stmt *newest =
        about_model(db, "SELECT ifnull(max(version), ?2) FROM model WHERE name = ?1", key, 0, err);
    if (!newest || database_step(db, newest, err) < 0)
        return -1;
    model->version = sqlite3_column_int64(newest, 0) + 1;
    sqlite3_reset(newest);

    sqlite3_stmt *prune = about_model(db, "DELETE FROM model WHERE name = ?1 AND version <= ?2",
                                      key, model->version - STORE_VERSIONS_KEPT, err);
    if (!prune || database_step(db, prune, err))
        return -1;

    sqlite3_stmt *insert =
        about_model(db, "INSERT INTO model(name, version, round, file) VALUES(?1, ?2, ?3, ?4)", key,
                    model->version, err);
    if (!insert)
        return -1;
    sqlite3_bind_text(insert, 3, model->round, -1, SQLITE_STATIC);
    sqlite3_bind_blob64(insert, 4, model->file, model->size, SQLITE_STATIC);
    return database_step(db, insert, err);
}

static int64_t file_size(const char *path, const char *suffix)
{
    char name[PATH_MAX];
    struct stat status;
    snprintf(name, sizeof name, "%s%s", path, suffix);
    return stat(name, &status) == 0 ? status.st_size : 0;
}

int64_t store_size(const struct store *store)
{
    return file_size(store->reader.db.path, "") + file_size(store->reader.db.path, "-wal");
}

#include "store/store.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>

#include "store/handles.h"
#include "store/schema.h"

struct store *store_open(const char *state, struct error *err)
{
    struct store *store = calloc(1, sizeof *store);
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
    store->rollbacks++;
    if (!sqlite3_get_autocommit(handle)) /* Some failures have already rolled back. */
        sqlite3_exec(handle, "ROLLBACK", NULL, NULL, NULL);
}

uint64_t store_rollbacks(const struct store *store)
{
    return store->rollbacks;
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

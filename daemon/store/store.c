#include "store/store.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "store/damage.h"
#include "store/handles.h"
#include "store/model_backup.h"
#include "store/prune.h"
#include "store/salvage_reader.h"
#include "store/schema.h"

/* In one run. A card that spoils every database must not be filled with them. */
#define MOST_REPLACEMENTS 8

static void close_database(struct store *store)
{
    sqlite3 *handle = store->reader.db.handle;
    if (handle && damage_is_marked(store->path)) /* Its files stay as they are. */
        sqlite3_db_config(handle, SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, 1, NULL);
    database_close(&store->reader.db);
    store->is_open = false;
}

static int open_database(struct store *store, struct error *err)
{
    struct database *db = &store->reader.db;
    const int flags = SQLITE_OPEN_READWRITE | SQLITE_OPEN_CREATE;
    space_prepare_opening(store);
    if (database_open(db, store->state, STORE_FILE_NAME, flags, store->cap.name, err))
        return -1;
    db->marks_damage = true;
    if (schema_prepare(db, err) || model_backup_restore(db, store->state, err) ||
        space_share_out(store, err))
        return -1;
    struct timeline_marks marks;
    struct error unreadable;
    if (store->set_aside &&
        salvage_reader_read_arrival(store->set_aside, &marks, &unreadable) == 0 &&
        store_note_arrival(store, &marks, err))
        return -1;
    store->arrivals = INT64_MAX / 2;
    store->spares_are_behind = store->is_open = true;
    return 0;
}

static int set_aside_if_damaged(struct store *store, struct error *err)
{
    char folder[PATH_MAX];
    if (!damage_is_marked(store->path))
        return 0;
    if (store->replacements == MOST_REPLACEMENTS)
        return error_set(err, ERROR_STORAGE, "%s is damaged again and again; replace the disk",
                         store->path);
    if (damage_set_aside(store->path, folder, err))
        return -1;
    store->replacements++;
    free(store->set_aside);
    store->set_aside = strdup(folder);
    return 0;
}

int store_start_over(struct store *store, struct error *err)
{
    store->rollbacks++;
    close_database(store);
    return set_aside_if_damaged(store, err) || open_database(store, err) ? -1 : 0;
}

int store_replace_if_damaged(struct store *store, struct error *err)
{
    return damage_is_marked(store->path) ? store_start_over(store, err) : -1;
}

char *store_take_set_aside(struct store *store)
{
    char *folder = store->set_aside;
    store->set_aside = NULL;
    return folder;
}

struct store *store_open(const char *state, int64_t max_size, struct error *err)
{
    struct store *store = calloc(1, sizeof *store);
    if (!store) {
        error_no_memory(err);
        return NULL;
    }
    log_cap_register(&store->cap);
    store->space.max_size = max_size;
    snprintf(store->state, sizeof store->state, "%s", state);
    snprintf(store->path, sizeof store->path, "%s/" STORE_FILE_NAME, state);
    if (store_start_over(store, err) == 0 || store_replace_if_damaged(store, err) == 0)
        return store;
    store_close(store);
    return NULL;
}

void store_close(struct store *store)
{
    if (!store)
        return;
    pruning_free(store->pruning);
    store_rules_free(store->rules);
    close_database(store);
    log_cap_unregister(&store->cap);
    free(store->set_aside);
    free(store);
}

struct store_reader *store_reader(struct store *store)
{
    return &store->reader;
}

int store_begin(struct store *store, struct store_need need, struct error *err)
{
    store->reader.db.failure = SQLITE_OK;
    if (!store->is_open)
        return error_set(err, ERROR_STORAGE, "%s is damaged, and could not be replaced yet",
                         store->path);
    if (space_prepare(store, need.bytes, need.frees, err))
        return -1;
    return database_execute(&store->reader.db, "BEGIN IMMEDIATE", err);
}

int store_commit(struct store *store, struct error *err)
{
    return database_execute(&store->reader.db, "COMMIT", err);
}

void store_rollback(struct store *store, struct error *err)
{
    store->rollbacks++;
    if (!store->is_open)
        return;
    space_explain(store, err);
    database_rollback(&store->reader.db);
}

uint64_t store_rollbacks(const struct store *store)
{
    return store->rollbacks;
}

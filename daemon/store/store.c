#include "store/store.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/times.h"
#include "store/database.h"
#include "store/model_backup.h"
#include "store/prune.h"
#include "store/salvage_reader.h"
#include "store/schema.h"
#include "store/store_private.h"

/* In one run. A card that spoils every database must not be filled with them. */
#define MOST_REPLACEMENTS 8

#define MOST_CHANNELS 100000
#define BYTES_FOR_A_CHANNEL 2000

int store_share_out(struct store *store, struct error *err)
{
    int64_t backup;
    if (model_backup_size(&store->reader.db, &backup, err))
        return -1;
    return space_share_out(&store->space, backup, err);
}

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
    space_prepare_opening(&store->space);
    if (database_open(db, store->state, STORE_FILE_NAME, flags, store->space.vfs_name, err))
        return -1;
    db->marks_damage = true;
    if (schema_prepare(db, err) || model_backup_restore(db, store->state, err) ||
        store_share_out(store, err))
        return -1;
    struct timeline_marks marks;
    struct error unreadable;
    if (store->set_aside &&
        salvage_reader_read_arrival(store->set_aside, &marks, &unreadable) == 0 &&
        store_note_arrival(store, &marks, err))
        return -1;
    store->tables.arrivals = INT64_MAX / 2;
    store->backup_is_behind = store->is_open = true;
    return 0;
}

static int set_aside(struct store *store, struct error *err)
{
    char folder[PATH_MAX];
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
    if (damage_is_marked(store->path) && set_aside(store, err))
        return -1;
    return open_database(store, err);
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
    space_open(&store->space, &store->reader.db, store->state, max_size);
    store->tables = (struct sample_tables){.db = &store->reader.db, .space = &store->space};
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
    space_close(&store->space);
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
    if (space_prepare(&store->space, need.bytes, need.frees, err))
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
    space_explain(&store->space, err);
    database_rollback(&store->reader.db);
}

uint64_t store_rollbacks(const struct store *store)
{
    return store->rollbacks;
}

int store_append(struct store *store, struct sample_batch *batch, struct error *err)
{
    return sample_tables_append(&store->tables, batch, err);
}

int store_note_arrival(struct store *store, const struct timeline_marks *marks, struct error *err)
{
    /* A minute's leeway saves most commits a page. */
    static const char newest[] = "UPDATE fact SET value = ?1 WHERE name = 'newest_arrival' AND "
                                 "value NOT BETWEEN ?1 - ?2 AND ?1";
    static const char steps[] = "INSERT INTO fact VALUES('clock_steps', ?1) "
                                "ON CONFLICT(name) DO UPDATE SET value = ?1 WHERE value IS NOT ?1";
    struct database *db = &store->reader.db;
    if (database_change(db, newest, (int64_t[]){marks->newest, MINUTE}, err) < 0)
        return -1;
    sqlite3_stmt *save = database_statement(db, steps, err);
    if (!save)
        return -1;
    sqlite3_bind_blob(save, 1, &marks->steps, sizeof marks->steps, SQLITE_STATIC);
    return database_step(db, save, err);
}

int store_erase(struct store *store, struct erasure *erasure, struct error *err)
{
    struct database *db = &store->reader.db;
    struct walk walk = {erasure->channel, erasure->from, erasure->to, .most = INT64_MAX};
    int64_t budget = store->space.slice;
    if (erase_walk(db, &walk, &budget, err))
        return -1;
    erasure->count = 0;
    erasure->reached = walk.has_more ? walk.last : erasure->to;
    store->gives_space_back |= !erasure->is_routine;
    if (erase_range(db, erasure, erasure->from, erasure->reached, err))
        return -1;
    return erase_find_ends(db, erasure, err);
}

int64_t store_largest_write(int64_t max_size)
{
    return space_log_share(max_size) / 4 * 3;
}

size_t store_most_channels(int64_t max_size)
{
    const int64_t fitting = max_size / BYTES_FOR_A_CHANNEL;
    return (size_t)(fitting < MOST_CHANNELS ? fitting : MOST_CHANNELS);
}

int64_t store_size(const struct store *store)
{
    return space_file_size(store->path, "") + space_file_size(store->path, "-wal");
}

int64_t store_disk_free(const struct store *store)
{
    return space_disk_free(&store->space);
}

#include "store/store.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/names.h"
#include "base/times.h"
#include "base/units.h"
#include "store/cursor.h"
#include "store/model_backup.h"
#include "store/packing.h"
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

static void close_database(struct store *store, bool leaves_files_alone)
{
    sqlite3 *handle = store->reader.db.handle;
    if (handle && (leaves_files_alone || damage_is_marked(store->path)))
        sqlite3_db_config(handle, SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, 1, NULL);
    cursor_drop_caches(&store->reader);
    database_close(&store->reader.db);
    store->is_open = false;
}

/* A migration may need the room that the reserve holds. */
static int prepare_schema(struct store *store, struct error *err)
{
    struct database *db = &store->reader.db;
    if (schema_prepare(db, err) == 0)
        return 0;
    if (db->failure != SQLITE_FULL || !space_release_reserve(&store->space))
        return -1;
    return schema_prepare(db, err);
}

/* The clock's marks come from the damaged database, if this one replaces it. */
static int load(struct store *store, struct error *err)
{
    struct timeline_marks marks;
    struct error unreadable;
    if (store->set_aside &&
        salvage_reader_read_arrival(store->set_aside, &marks, &unreadable) == 0 &&
        store_note_arrival(store, &marks, err))
        return -1;
    if (store_read_arrival(&store->reader, &marks, err))
        return -1;
    store->plain.now = marks.newest;
    store->packing.flush.until = 0;
    store->packing.must_review = store->rules != NULL;
    store->suspects.count = 0;
    if (plain_count_banks(&store->plain, err) ||
        segment_log_load(&store->segments, &store->reader, err))
        return -1;
    return database_integer(&store->reader.db, "SELECT max(number) FROM lost_block",
                            &store->announced_loss, err);
}

static int open_database(struct store *store, struct error *err)
{
    struct database *db = &store->reader.db;
    const int flags = SQLITE_OPEN_READWRITE | SQLITE_OPEN_CREATE;
    space_prepare_opening(&store->space);
    if (database_open(db, store->state, STORE_FILE_NAME, flags, store->space.vfs_name, err))
        return -1;
    db->marks_damage = true;
    if (prepare_schema(store, err) || model_backup_restore(db, store->state, err) ||
        store_share_out(store, err) || load(store, err))
        return -1;
    rescue_note_files(&store->files, store->path);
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

/* A file that is damaged fails its checksum when it is loaded, and `status` then names it. */
static int keep_peer(void *store, const struct stored_peer *peer, struct error *err)
{
    if (name_check(peer->model, err) || peer->size == 0)
        return 0;
    const struct store_need need = {.bytes = (int64_t)peer->size};
    if (store_begin(store, need, err) == 0 && store_save_peer(store, peer, err) == 0 &&
        store_commit(store, err) == 0)
        return 0;
    store_rollback(store, err);
    return -1;
}

int store_start_over(struct store *store, struct error *err)
{
    store->rollbacks++;
    close_database(store, false);
    if (damage_is_marked(store->path) && set_aside(store, err))
        return -1;
    if (open_database(store, err))
        return -1;
    if (store->set_aside)
        salvage_reader_read_peers(store->set_aside, keep_peer, store);
    return 0;
}

static int copy_for_rescue(struct store *store, struct error *err)
{
    struct space_use use;
    char size[UNITS_TEXT_SIZE];
    if (mkdir(store->state, 0750) && errno != EEXIST)
        return error_set(err, ERROR_STORAGE, "make %s: %s", store->state, strerror(errno));
    if (space_measure(&store->space, &use, err))
        return -1;
    if (space_disk_free(&store->space) < use.file)
        return error_set(err, ERROR_STORAGE, "the disk lacks the %s for that",
                         size_format(use.file, size));
    return rescue_copy(&store->reader.db, store->state, err);
}

/* The connection stays open until the copy is in place, since it may be all that is left. */
int store_rescue(struct store *store, struct error *err)
{
    if (copy_for_rescue(store, err) ||
        rescue_install(&store->files, store->state, store->path, err))
        return error_prefix(err, "%s has been removed or replaced; write it again", store->path);
    store->rollbacks++;
    close_database(store, true);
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
    store->plain = (struct plain_tables){.db = &store->reader.db, .space = &store->space};
    store->packing.after = STORE_NEVER_PACKS;
    snprintf(store->state, sizeof store->state, "%s", state);
    snprintf(store->path, sizeof store->path, "%s/" STORE_FILE_NAME, state);
    if (rescue_adopt_backup(store->state, store->path, err) == 0 &&
        (store_start_over(store, err) == 0 || store_replace_if_damaged(store, err) == 0))
        return store;
    store_close(store);
    return NULL;
}

struct store *store_open_stand_in(const char *scratch, const char *state, int64_t max_size,
                                  const struct error *refusal, struct error *err)
{
    struct store *store = store_open(scratch, max_size, err);
    if (!store)
        return NULL;
    store->refusal = refusal;
    space_release_reserve(&store->space);
    if (model_backup_restore(&store->reader.db, state, err) == 0 &&
        database_execute(&store->reader.db, "PRAGMA query_only = ON", err) == 0)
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
    close_database(store, store->is_open && rescue_is_needed(&store->files, store->path));
    plain_tables_free(&store->plain);
    segment_log_free(&store->segments);
    free(store->suspects.items);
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
    if (store->refusal) /* Jobs that only read still run. */
        return database_execute(&store->reader.db, "BEGIN", err);
    if (space_prepare(&store->space, need.bytes, need.frees, err))
        return -1;
    return database_execute(&store->reader.db, "BEGIN IMMEDIATE", err);
}

int store_commit(struct store *store, struct error *err)
{
    if (rescue_is_needed(&store->files, store->path))
        return error_set(err, ERROR_STORAGE,
                         "write %s: it has been removed or replaced, and is not back yet",
                         store->path);
    if (space_before_commit(&store->space, err) ||
        database_execute(&store->reader.db, "COMMIT", err))
        return -1;
    space_note_success(&store->space);
    return 0;
}

void store_rollback(struct store *store, struct error *err)
{
    store->rollbacks++;
    if (!store->is_open)
        return;
    database_rollback(&store->reader.db);
    cursor_drop_caches(&store->reader);
    if (store->refusal)
        *err = *store->refusal;
    else
        space_note_failure(&store->space, err);
}

uint64_t store_rollbacks(const struct store *store)
{
    return store->rollbacks;
}

int store_note_arrival(struct store *store, const struct timeline_marks *marks, struct error *err)
{
    /* A minute's leeway saves most commits a page. */
    static const char newest[] = "UPDATE fact SET value = ?1 WHERE name = 'newest_arrival' AND "
                                 "value NOT BETWEEN ?1 - ?2 AND ?1";
    static const char steps[] = "INSERT INTO fact VALUES('clock_steps', ?1) "
                                "ON CONFLICT(name) DO UPDATE SET value = ?1 WHERE value IS NOT ?1";
    struct database *db = &store->reader.db;
    store->plain.now = store->packing.now = marks->newest;
    if (database_run(db, newest, (int64_t[]){marks->newest, MINUTE}, err))
        return -1;
    sqlite3_stmt *save = database_statement(db, steps, err);
    if (!save)
        return -1;
    sqlite3_bind_blob(save, 1, &marks->steps, sizeof marks->steps, SQLITE_STATIC);
    return database_step(db, save, err);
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

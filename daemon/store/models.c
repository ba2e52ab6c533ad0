#include "store/models.h"

#include <stdlib.h>
#include <string.h>

#include "base/names.h"
#include "base/units.h"
#include "store/store_private.h"

sqlite3_stmt *model_statement(struct database *db, const char *sql, const char *name,
                              int64_t number, struct error *err)
{
    char key[NAME_SIZE];
    name_key(name, key);
    sqlite3_stmt *statement = database_statement(db, sql, err);
    if (!statement)
        return NULL;
    if (sqlite3_bind_text(statement, 1, key, -1, SQLITE_TRANSIENT) != SQLITE_OK) {
        error_no_memory(err);
        return NULL;
    }
    if (sqlite3_bind_parameter_count(statement) > 1)
        sqlite3_bind_int64(statement, 2, number);
    return statement;
}

void stored_model_free(struct stored_model *model)
{
    free(model->round);
    free(model->file);
    *model = (struct stored_model){0};
}

static void *copy_blob(sqlite3_stmt *row, int column, size_t *size)
{
    const void *blob = sqlite3_column_blob(row, column);
    *size = blob ? (size_t)sqlite3_column_bytes(row, column) : 0;
    void *copy = malloc(*size + 1);
    return copy && blob ? memcpy(copy, blob, *size) : copy;
}

static int copy_model(sqlite3_stmt *row, struct stored_model *model, struct error *err)
{
    const char *round = (const char *)sqlite3_column_text(row, 1);
    model->version = sqlite3_column_int64(row, 0);
    model->round = round ? strdup(round) : NULL;
    model->file = copy_blob(row, 2, &model->size);
    if (model->round && model->file)
        return 1;
    stored_model_free(model);
    return error_no_memory(err);
}

int store_read_model(struct store_reader *reader, const char *name, int64_t latest,
                     struct stored_model *model, struct error *err)
{
    static const char newest[] = "SELECT version, round, file FROM model "
                                 "WHERE name = ?1 AND version <= ?2 ORDER BY version DESC";
    sqlite3_stmt *query = model_statement(&reader->db, newest, name, latest, err);
    int found = database_step(&reader->db, query, err);
    if (found == 1)
        found = copy_model(query, model, err);
    sqlite3_reset(query);
    return found;
}

/* A serving model is there five times over: as itself, its predecessor, its successor, its backup
 * and that one's journal. None of those can be pruned, so they must leave room for samples. */
static int check_room(struct store *store, const char *name, size_t size, struct error *err)
{
    static const char sql[] = "SELECT ?2 + ifnull(sum(length(file)), 0) FROM standing JOIN model "
                              "USING (name) WHERE version = serving AND name != ?1";
    const struct space *space = &store->space;
    sqlite3_stmt *query = model_statement(&store->reader.db, sql, name, (int64_t)size, err);
    if (database_step(&store->reader.db, query, err) != 1)
        return -1;
    const int64_t bytes = sqlite3_column_int64(query, 0);
    sqlite3_reset(query);
    char all[UNITS_TEXT_SIZE], most[UNITS_TEXT_SIZE];
    if (bytes <= (space->max_size - space->log - space->reserve) / 7)
        return 0;
    return error_set(err, ERROR_STORAGE,
                     "the serving models would take %s, too much for a [store] max_size of %s; "
                     "raise that, or choose smaller layers",
                     size_format(bytes, all), size_format(space->max_size, most));
}

int store_save_model(struct store *store, const char *name, struct stored_model *model,
                     struct error *err)
{
    static const char old[] = "DELETE FROM model WHERE name = ?1 AND version <= ?2 AND "
                              "version NOT IN (SELECT serving FROM standing WHERE name = ?1 "
                              "UNION SELECT predecessor FROM standing WHERE name = ?1)";
    struct database *db = &store->reader.db;
    if (check_room(store, name, model->size, err))
        return -1;
    sqlite3_stmt *newest =
        model_statement(db, "SELECT max(version) FROM model WHERE name = ?1", name, 0, err);
    if (database_step(db, newest, err) < 0)
        return -1;
    model->version = sqlite3_column_int64(newest, 0) + 1;
    sqlite3_reset(newest);

    sqlite3_stmt *prune = model_statement(db, old, name, model->version - STORE_VERSIONS_KEPT, err);
    if (database_step(db, prune, err))
        return -1;

    sqlite3_stmt *insert =
        model_statement(db, "INSERT INTO model(name, version, round, file) VALUES(?1, ?2, ?3, ?4)",
                        name, model->version, err);
    if (!insert)
        return -1;
    sqlite3_bind_text(insert, 3, model->round, -1, SQLITE_STATIC);
    sqlite3_bind_blob64(insert, 4, model->file, model->size, SQLITE_STATIC);
    return database_step(db, insert, err);
}

int store_drop_old(struct store *store, int64_t version_bytes, int64_t history_bytes,
                   struct error *err)
{
    /* The newest of each stays too, since numbering goes on from it. */
    static const char version[] =
        "DELETE FROM model WHERE (SELECT sum(length(file)) FROM model) > ?1 AND rowid = "
        "(SELECT min(old.rowid) FROM model AS old JOIN standing USING (name)"
        " WHERE version NOT IN (serving, predecessor)"
        " AND version < (SELECT max(version) FROM model WHERE name = old.name))";
    static const char entries[] =
        "DELETE FROM history WHERE (SELECT sum(length(entry)) FROM history) > ?1 AND rowid IN "
        "(SELECT rowid FROM history ORDER BY rowid LIMIT 16)";
    struct database *db = &store->reader.db;
    int64_t dropped = database_change(db, version, &version_bytes, err);
    if (dropped == 0)
        dropped = database_change(db, entries, &history_bytes, err);
    return dropped < 0 ? -1 : dropped > 0;
}

int store_mark_undone(struct store *store, const char *name, int64_t version, struct error *err)
{
    struct database *db = &store->reader.db;
    sqlite3_stmt *mark = model_statement(
        db, "UPDATE model SET undone = 1 WHERE name = ?1 AND version = ?2", name, version, err);
    return database_step(db, mark, err);
}

int64_t store_find_earlier(struct store_reader *reader, const char *name, int64_t version,
                           struct error *err)
{
    static const char sql[] =
        "SELECT max(version) FROM model WHERE name = ?1 AND version < ?2 AND NOT undone";
    sqlite3_stmt *query = model_statement(&reader->db, sql, name, version, err);
    if (database_step(&reader->db, query, err) < 0)
        return -1;
    const int64_t earlier = sqlite3_column_int64(query, 0);
    sqlite3_reset(query);
    return earlier;
}

int store_read_deployment(struct store_reader *reader, const char *name,
                          struct deployment *deployment, struct error *err)
{
    static const char sql[] =
        "SELECT serving, predecessor, pinned, paused FROM standing WHERE name = ?1";
    *deployment = (struct deployment){0};
    sqlite3_stmt *query = model_statement(&reader->db, sql, name, 0, err);
    const int found = database_step(&reader->db, query, err);
    if (found != 1)
        return found;
    *deployment =
        (struct deployment){sqlite3_column_int64(query, 0), sqlite3_column_int64(query, 1),
                            sqlite3_column_int(query, 2), sqlite3_column_int(query, 3)};
    sqlite3_reset(query);
    return 0;
}

int store_save_deployment(struct store *store, const char *name,
                          const struct deployment *deployment, struct error *err)
{
    static const char sql[] =
        "INSERT INTO standing(name, serving, predecessor, pinned, paused) VALUES(?1, ?2, ?3, ?4, "
        "?5) "
        "ON CONFLICT(name) DO UPDATE SET serving = ?2, predecessor = ?3, pinned = ?4, paused = ?5";
    sqlite3_stmt *save = model_statement(&store->reader.db, sql, name, deployment->serving, err);
    if (!save)
        return -1;
    store->backup_is_behind = store->shares_are_stale = true;
    sqlite3_bind_int64(save, 3, deployment->predecessor);
    sqlite3_bind_int(save, 4, deployment->pinned);
    sqlite3_bind_int(save, 5, deployment->paused);
    return database_step(&store->reader.db, save, err);
}

void *store_read_checkpoint(struct store_reader *reader, const char *name, size_t *size,
                            struct error *err)
{
    sqlite3_stmt *query = model_statement(
        &reader->db, "SELECT (SELECT checkpoint FROM standing WHERE name = ?1)", name, 0, err);
    if (database_step(&reader->db, query, err) != 1)
        return NULL;
    void *bytes = copy_blob(query, 0, size);
    sqlite3_reset(query);
    if (!bytes)
        error_no_memory(err);
    return bytes;
}

int store_save_checkpoint(struct store *store, const char *name, const void *bytes, size_t size,
                          struct error *err)
{
    struct database *db = &store->reader.db;
    sqlite3_stmt *save =
        model_statement(db, "UPDATE standing SET checkpoint = ?2 WHERE name = ?1", name, 0, err);
    if (!save)
        return -1;
    sqlite3_bind_blob64(save, 2, bytes, size, SQLITE_STATIC);
    return database_step(db, save, err);
}

int store_add_history(struct store *store, const char *name, const char *entry, struct error *err)
{
    static const char next[] =
        "INSERT INTO history(name, number, entry) "
        "SELECT ?1, ifnull(max(number), 0) + 1, ?2 FROM history WHERE name = ?1";
    static const char old[] = "DELETE FROM history WHERE name = ?1 AND "
                              "number <= (SELECT max(number) FROM history WHERE name = ?1) - ?2";
    struct database *db = &store->reader.db;
    sqlite3_stmt *insert = model_statement(db, next, name, 0, err);
    if (!insert)
        return -1;
    sqlite3_bind_text(insert, 2, entry, -1, SQLITE_STATIC);
    if (database_step(db, insert, err))
        return -1;
    sqlite3_stmt *prune = model_statement(db, old, name, STORE_HISTORY_KEPT, err);
    return database_step(db, prune, err);
}

int store_read_history(struct store_reader *reader, const char *name,
                       void (*visit)(void *context, const char *entry), void *context,
                       struct error *err)
{
    sqlite3_stmt *query = model_statement(
        &reader->db, "SELECT entry FROM history WHERE name = ?1 ORDER BY number", name, 0, err);
    int found;
    while ((found = database_step(&reader->db, query, err)) == 1)
        visit(context, (const char *)sqlite3_column_text(query, 0));
    return found;
}

int store_read_history_back(struct store_reader *reader, const char *name,
                            bool (*visit)(void *context, const char *entry), void *context,
                            struct error *err)
{
    sqlite3_stmt *query = model_statement(
        &reader->db, "SELECT entry FROM history WHERE name = ?1 ORDER BY number DESC", name, 0,
        err);
    int found;
    while ((found = database_step(&reader->db, query, err)) == 1) {
        if (!visit(context, (const char *)sqlite3_column_text(query, 0))) {
            sqlite3_reset(query);
            return 0;
        }
    }
    return found;
}

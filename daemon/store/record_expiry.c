#include "store/record_expiry.h"

#include <stdio.h>

#include "store/prune.h"
#include "store/store_private.h"

#define REVIEW_EVERY HOUR
#define REMOVAL_FACT "'removed ' || lower(?1)"

static int64_t chunks_in_a_slice(const struct store *store)
{
    return space_slice(&store->space) / SPACE_SEEK + 1;
}

int records_drop_oldest(struct store *store, int64_t bytes, struct error *err)
{
    static const char sql[] =
        "DELETE FROM record WHERE (SELECT sum(bytes) FROM record INDEXED BY record_summary) > ?1 "
        "AND id IN (SELECT id FROM record ORDER BY id LIMIT min(?2, 1 + "
        "(SELECT count(*) FROM record) / 16))";
    const int64_t dropped =
        database_change(&store->reader.db, sql, (int64_t[]){bytes, chunks_in_a_slice(store)}, err);
    return dropped < 0 ? -1 : dropped > 0;
}

static bool has_rules(const struct store *store, const char *model)
{
    for (size_t i = 0; i < store->rules->model_count; i++)
        if (name_equal(store->rules->models[i].name, model))
            return true;
    return false;
}

/* Moves on to the next model that has records. Returns 1, 0 at the end, or -1. */
static int next_model(struct database *db, char model[NAME_SIZE], int64_t *removed_at,
                      struct error *err)
{
    static const char sql[] =
        "SELECT model, (SELECT value FROM fact WHERE name = 'removed ' || lower(model)) "
        "FROM record WHERE model > ?1 ORDER BY model LIMIT 1";
    sqlite3_stmt *row = database_statement(db, sql, err);
    if (row)
        sqlite3_bind_text(row, 1, model, -1, SQLITE_TRANSIENT);
    const int found = database_step(db, row, err);
    if (found != 1)
        return found;
    const char *name = (const char *)sqlite3_column_text(row, 0);
    /* Only damage gives a name that does not fit, and it would be found again and again. */
    const bool fits = name && sqlite3_column_type(row, 0) == SQLITE_TEXT &&
                      snprintf(model, NAME_SIZE, "%s", name) == sqlite3_column_bytes(row, 0) &&
                      sqlite3_column_bytes(row, 0) < NAME_SIZE;
    *removed_at = sqlite3_column_int64(row, 1);
    sqlite3_reset(row);
    return fits ? 1 : database_fail_damaged(db, "a record has no model's name", err);
}

int records_find_chore(struct store *store, struct record_chore *chore, struct error *err)
{
    const int64_t now = store->packing.now, reviewed = store->records_reviewed_at;
    if (!store->rules || now <= 0 ||
        (reviewed > 0 && now >= reviewed && now - reviewed < REVIEW_EVERY))
        return 0;
    *chore->model = '\0';
    int64_t removed_at;
    int found;
    while ((found = next_model(&store->reader.db, chore->model, &removed_at, err)) == 1) {
        const bool is_removed = !has_rules(store, chore->model);
        if (is_removed != (removed_at != 0)) {
            chore->kind = is_removed ? RECORDS_NOTE_REMOVAL : RECORDS_NOTE_RETURN;
            return 1;
        }
        if (is_removed && now >= time_add(removed_at, RECORDS_OUTLAST_MODEL)) {
            chore->kind = RECORDS_EXPIRE;
            return 1;
        }
    }
    if (found == 0)
        store->records_reviewed_at = now;
    return found;
}

static int change(struct store *store, const char *sql, const char *model, int64_t number,
                  struct error *err)
{
    sqlite3_stmt *statement = database_statement(&store->reader.db, sql, err);
    if (!statement)
        return -1;
    sqlite3_bind_text(statement, 1, model, -1, SQLITE_TRANSIENT);
    sqlite3_bind_int64(statement, 2, number);
    return database_step(&store->reader.db, statement, err);
}

int records_do_chore(struct store *store, const struct record_chore *chore, struct error *err)
{
    static const char note[] = "REPLACE INTO fact VALUES(" REMOVAL_FACT ", ?2)";
    static const char expire[] =
        "DELETE FROM record WHERE id IN (SELECT id FROM record WHERE model = ?1 LIMIT ?2)";
    static const char forget[] = "DELETE FROM fact WHERE name = " REMOVAL_FACT " AND "
                                 "(?2 OR NOT EXISTS (SELECT 1 FROM record WHERE model = ?1))";
    if (chore->kind == RECORDS_NOTE_REMOVAL)
        return change(store, note, chore->model, store->packing.now, err);
    if (chore->kind == RECORDS_EXPIRE &&
        change(store, expire, chore->model, chunks_in_a_slice(store), err))
        return -1;
    return change(store, forget, chore->model, chore->kind == RECORDS_NOTE_RETURN, err);
}

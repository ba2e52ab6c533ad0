/* Removing samples on request. */
#include "store/catalog.h"
#include "store/handles.h"
#include "store/owned_sample.h"
#include "store/store.h"

/* Returns the number of rows changed, or -1. */
static int64_t run(struct database *db, const char *sql, int64_t id, int64_t a, int64_t b,
                   struct error *err)
{
    sqlite3_stmt *statement = database_statement(db, sql, err);
    if (!statement)
        return -1;
    sqlite3_bind_int64(statement, 1, id);
    sqlite3_bind_int64(statement, 2, a);
    sqlite3_bind_int64(statement, 3, b);
    return database_step(db, statement, err) ? -1 : sqlite3_changes(db->handle);
}

static bool keep_time(void *time, const struct sample *sample)
{
    *(int64_t *)time = sample->time;
    return false;
}

static bool keep_sample(void *copy, const struct sample *sample)
{
    if (sample_copy(copy, sample))
        *(struct sample *)copy = (struct sample){.time = sample->time, .kind = SAMPLE_GAP};
    return false;
}

static int find_ends(struct store *store, struct erasure *erasure, struct error *err)
{
    const struct sample_source source = store_reader_source(&store->reader);
    const char *name = erasure->channel->name;
    erasure->first = INT64_MAX;
    erasure->newest = (struct sample){.time = INT64_MIN};
    if (store_read_forward(&store->reader, name, INT64_MIN, INT64_MAX, keep_time, &erasure->first,
                           err))
        return -1;
    return source.scan(source.context, name, INT64_MIN, INT64_MAX, keep_sample, &erasure->newest,
                       err);
}

int store_erase(struct store *store, struct erasure *erasure, struct error *err)
{
    struct database *db = &store->reader.db;
    const int64_t id = erasure->channel->id;
    const int64_t settled =
        run(db, "DELETE FROM settled WHERE channel = ?1 AND time BETWEEN ?2 AND ?3", id,
            erasure->from, erasure->to, err);
    const int64_t arrived =
        settled < 0 ? -1
                    : run(db, "DELETE FROM arrival WHERE channel = ?1 AND time BETWEEN ?2 AND ?3",
                          id, erasure->from, erasure->to, err);
    if (arrived < 0)
        return -1;
    erasure->count = settled + arrived;
    /* A sample in `arrival` stood for one revision by being there, so the stored one takes that
     * over. */
    if (run(db, "UPDATE channel SET count = count - ?2, revision = revision + ?3 WHERE id = ?1", id,
            settled, erasure->count + arrived, err) < 0)
        return -1;
    return find_ends(store, erasure, err);
}

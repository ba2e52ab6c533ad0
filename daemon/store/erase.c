#include "store/erase.h"

#include "store/handles.h"
#include "store/owned_sample.h"
#include "store/store.h"

int erase_walk(struct database *db, struct walk *walk, int64_t *budget, struct error *err)
{
    static const char sql[] = "SELECT time, value FROM settled "
                              "WHERE channel = ?1 AND time BETWEEN ?2 AND ?3 ORDER BY time";
    sqlite3_stmt *query =
        database_bound(db, sql, (int64_t[]){walk->channel, walk->from, walk->to}, err);
    if (!query)
        return -1;
    int found;
    for (walk->count = 0; (found = database_step(db, query, err)) == 1; walk->count++) {
        if (walk->count == walk->most || (walk->count > 0 && *budget <= 0))
            break;
        const struct sample sample = database_read_sample(query);
        walk->last = sample.time;
        *budget -= sample_stored_bytes(&sample);
    }
    sqlite3_reset(query);
    walk->has_more = found == 1;
    return found < 0 ? -1 : 0;
}

int erase_range(struct database *db, struct erasure *erasure, int64_t from, int64_t to,
                struct error *err)
{
    const int64_t range[] = {erasure->channel, from, to};
    const int64_t settled = database_change(
        db, "DELETE FROM settled WHERE channel = ?1 AND time BETWEEN ?2 AND ?3", range, err);
    if (settled < 0)
        return -1;
    const int64_t arrived = database_change(
        db, "DELETE FROM arrival WHERE channel = ?1 AND time BETWEEN ?2 AND ?3", range, err);
    if (arrived < 0)
        return -1;
    erasure->count += settled + arrived;
    /* A sample in `arrival` stood for one revision by being there, so the stored one takes that
     * over. */
    const int64_t revisions = arrived + (erasure->is_routine ? 0 : settled + arrived);
    return settled + arrived == 0 ? 0
                                  : database_count(db, erasure->channel, -settled, revisions, err);
}

/* Leaves *sample alone if the query finds none. */
static int read_end(struct database *db, const char *sql, int64_t channel, struct sample *sample,
                    struct error *err)
{
    sqlite3_stmt *query = database_bound(db, sql, &channel, err);
    const int found = query ? database_step(db, query, err) : -1;
    if (found != 1)
        return found;
    const struct sample end = database_read_sample(query);
    if (sample_copy(sample, &end))
        *sample = (struct sample){.time = end.time, .kind = SAMPLE_GAP};
    sqlite3_reset(query);
    return 0;
}

#define IN_ORDER                                                                                   \
    "SELECT time, value FROM settled WHERE channel = ?1 UNION ALL "                                \
    "SELECT time, value FROM arrival WHERE channel = ?1 ORDER BY time"

int erase_find_ends(struct database *db, struct erasure *erasure, struct error *err)
{
    struct sample first = {.time = INT64_MAX};
    if (read_end(db, IN_ORDER, erasure->channel, &first, err))
        return -1;
    erasure->first = first.time;
    sample_release(&first);
    if (first.time == INT64_MAX &&
        database_change(db, "DELETE FROM channel WHERE id = ?1", &erasure->channel, err) < 0)
        return -1;
    erasure->newest = (struct sample){.time = INT64_MIN};
    return read_end(db, IN_ORDER " DESC", erasure->channel, &erasure->newest, err);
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

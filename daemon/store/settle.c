#include "store/settle.h"

#include "store/owned_sample.h"

/* Bounds both the pause of settling and what a reader has to sift. */
#define ARRIVAL_ROWS INT64_C(16384)
#define LOG_BYTES_FOR_A_ROW 512 /* So a small store has fewer. */

#define OLDEST "(SELECT time, channel, value FROM arrival ORDER BY time, channel LIMIT ?1)"

static int64_t most_rows(const struct store *store)
{
    const int64_t rows = store->space.log / LOG_BYTES_FOR_A_ROW;
    return rows < ARRIVAL_ROWS ? rows : ARRIVAL_ROWS;
}

int settle_is_due(struct store *store, struct error *err)
{
    if (store->arrivals >= most_rows(store) &&
        database_integer(&store->reader.db, "SELECT count(*) FROM arrival", &store->arrivals, err))
        return -1;
    return store->arrivals >= most_rows(store);
}

/* Each row is written in two tables, and each channel's rows go to a place of their own. */
static int choose_rows(struct database *db, int64_t budget, int64_t *rows, struct error *err)
{
    static const char sql[] =
        "SELECT count(DISTINCT channel) * ?2 + 2 * sum(?3 + "
        "CASE typeof(value) WHEN 'text' THEN length(CAST(value AS BLOB)) ELSE 0 END) FROM " OLDEST;
    for (; *rows > 1; *rows /= 2) {
        int64_t cost;
        if (database_ask(db, sql, (int64_t[]){*rows, SPACE_SEEK, SAMPLE_STORED_BYTES}, &cost, err))
            return -1;
        if (cost <= budget)
            break;
    }
    return 0;
}

static int count_as_settled(struct database *db, int64_t rows, struct error *err)
{
    sqlite3_stmt *counts =
        database_bound(db, "SELECT channel, count(*) FROM " OLDEST " GROUP BY channel", &rows, err);
    if (!counts)
        return -1;
    int found;
    while ((found = database_step(db, counts, err)) == 1) {
        const int64_t count = sqlite3_column_int64(counts, 1);
        if (database_count(db, sqlite3_column_int64(counts, 0), count, count, err))
            break;
    }
    sqlite3_reset(counts);
    return found == 0 ? 0 : -1;
}

int settle(struct store *store, int64_t budget, struct error *err)
{
    static const char copy[] = "INSERT INTO settled(channel, time, value) "
                               "SELECT channel, time, value FROM " OLDEST " ORDER BY channel, time";
    static const char drop[] =
        "DELETE FROM arrival WHERE (time, channel) <= "
        "(SELECT time, channel FROM arrival ORDER BY time, channel LIMIT 1 OFFSET ?1 - 1)";
    struct database *db = &store->reader.db;
    int64_t rows = store->arrivals;
    if (choose_rows(db, budget, &rows, err) || count_as_settled(db, rows, err) ||
        database_change(db, copy, &rows, err) < 0)
        return -1;
    if (rows == store->arrivals) /* Emptying a table writes none of its pages. */
        return database_execute(db, "DELETE FROM arrival", err);
    return database_change(db, drop, &rows, err) < 0 ? -1 : 0;
}

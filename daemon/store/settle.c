#include "store/settle.h"

#include "store/owned_sample.h"

/* Bounds both the pause of settling and what a reader has to sift. */
#define ARRIVAL_ROWS INT64_C(16384)
#define LOG_BYTES_FOR_A_ROW 512 /* So a small store has fewer. */

#define OLDEST "(SELECT time, channel, value FROM arrival ORDER BY time, channel LIMIT ?1)"
/* Of the oldest ?1 rows, those of the ?2 channels that have the most. */
#define CHOSEN                                                                                     \
    "FROM arrival WHERE (time, channel) <= (SELECT time, channel FROM arrival ORDER BY time, "     \
    "channel LIMIT 1 OFFSET ?1 - 1) "                                                              \
    "AND channel IN (SELECT channel FROM " OLDEST                                                  \
    " GROUP BY channel ORDER BY count(*) DESC, channel LIMIT ?2)"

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

/* Each row is written in two tables. */
static int choose_rows(struct database *db, int64_t budget, int64_t *rows, struct error *err)
{
    static const char sql[] =
        "SELECT 2 * sum(?2 + CASE typeof(value) WHEN 'text' THEN length(CAST(value AS BLOB)) "
        "ELSE 0 END) FROM " OLDEST;
    for (; *rows > 1; *rows /= 2) {
        int64_t cost;
        if (database_ask(db, sql, (int64_t[]){*rows, SAMPLE_STORED_BYTES}, &cost, err))
            return -1;
        if (cost <= budget)
            break;
    }
    return 0;
}

static int count_as_settled(struct database *db, const int64_t *choice, struct error *err)
{
    sqlite3_stmt *counts =
        database_bound(db, "SELECT channel, count(*) " CHOSEN " GROUP BY channel", choice, err);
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

/* A quarter of the log is for the rows, and a quarter for reaching each channel's place, where a
 * page may split. */
int settle(struct store *store, int64_t room, struct error *err)
{
    static const char copy[] = "INSERT INTO settled(channel, time, value) "
                               "SELECT channel, time, value " CHOSEN " ORDER BY channel, time";
    struct database *db = &store->reader.db;
    const int64_t quarter = store->space.log / 4;
    const int64_t reached = quarter / SPACE_SEEK, split = room / 2 / SPACE_PAGE;
    int64_t choice[] = {store->arrivals, reached < split ? reached : split};
    if (choose_rows(db, quarter < 4 * room ? quarter : 4 * room, &choice[0], err) ||
        count_as_settled(db, choice, err))
        return -1;
    const int64_t moved = database_change(db, copy, choice, err);
    if (moved == store->arrivals) /* Emptying a table writes none of its pages. */
        return database_execute(db, "DELETE FROM arrival", err);
    return moved < 0 || database_change(db, "DELETE " CHOSEN, choice, err) < 0 ? -1 : 0;
}

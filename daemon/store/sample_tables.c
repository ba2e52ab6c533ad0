#include "store/sample_tables.h"

#include <stdlib.h>

#include "store/owned_sample.h"

/* A channel that brings this many at once fills enough of a page to settle at once. */
#define BULK_SAMPLES 64

/* Each statement takes the channel, the time and the value. */
struct table {
    const char *insert, *replace;
};

static const struct table settled_table = {
    "INSERT OR IGNORE INTO settled(channel, time, value) VALUES(?1, ?2, ?3)",
    "UPDATE settled SET value = ?3 WHERE channel = ?1 AND time = ?2 AND value IS NOT ?3",
};

static const struct table arrival_table = {
    "INSERT OR IGNORE INTO arrival(channel, time, value) VALUES(?1, ?2, ?3)",
    "UPDATE arrival SET value = ?3 WHERE channel = ?1 AND time = ?2 AND value IS NOT ?3",
};

/* Samples that replace nothing go in this many at a time, which saves most of SQLite's work for
 * each statement. It takes the channel, and then a time and a value for each. */
#define RUN_SAMPLES 32
#define TWICE(text) text ", " text
static const char insert_run[] = "INSERT OR FAIL INTO settled(channel, time, value) VALUES " TWICE(
    TWICE(TWICE(TWICE(TWICE("(?1, ?, ?)")))));

/* What one batch does to one channel. */
struct tally {
    int64_t id;
    bool bulk;
    bool all_new, only_adds;
    size_t next; /* Where its next entry goes, while they are sorted by channel. */
    int64_t settled, replaced;
};

/* Adds to a channel's count of settled samples, and to its revision. */
static int add_to_count(struct database *db, int64_t channel, int64_t samples, int64_t revisions,
                        struct error *err)
{
    static const char sql[] =
        "UPDATE channel SET count = count + ?2, revision = revision + ?3 WHERE id = ?1";
    if (samples == 0 && revisions == 0)
        return 0;
    return database_change(db, sql, (int64_t[]){channel, samples, revisions}, err) < 0 ? -1 : 0;
}

/* Returns 1 if the query finds a sample of the channel within these times, or 0, or -1. */
static int has_sample(struct database *db, const char *sql, int64_t id, int64_t from, int64_t to,
                      struct error *err)
{
    int64_t found;
    return database_ask(db, sql, (int64_t[]){id, from, to}, &found, err) ? -1 : (int)found;
}

/* Returns the number of rows changed, or -1. */
static int change(struct database *db, const char *sql, int64_t id, const struct sample *sample,
                  struct error *err)
{
    sqlite3_stmt *statement = database_statement(db, sql, err);
    if (!statement)
        return -1;
    sqlite3_bind_int64(statement, 1, id);
    database_bind_sample(statement, 2, sample);
    return database_step(db, statement, err) ? -1 : sqlite3_changes(db->handle);
}

static int put(struct database *db, struct tally *tally, struct batch_entry *entry,
               struct error *err)
{
    const int to_settled =
        tally->bulk ? 1
                    : has_sample(db, "SELECT 1 FROM settled WHERE channel = ?1 AND time = ?2",
                                 tally->id, entry->sample.time, 0, err);
    if (to_settled < 0)
        return -1;
    const struct table *table = to_settled ? &settled_table : &arrival_table;

    const int added = change(db, table->insert, tally->id, &entry->sample, err);
    const int replaced =
        added || tally->only_adds ? 0 : change(db, table->replace, tally->id, &entry->sample, err);
    if (added < 0 || replaced < 0)
        return -1;
    entry->outcome = added ? BATCH_ADDED : replaced ? BATCH_REPLACED : BATCH_UNCHANGED;
    tally->settled += added && to_settled;
    tally->replaced += replaced;
    return 0;
}

/* One channel's entries, in their order. */
struct selection {
    struct batch_entry *entries; /* The batch's. */
    const size_t *indexes;
    size_t count;
};

static int put_run(struct database *db, struct tally *tally, const struct selection *own,
                   size_t first, struct error *err)
{
    sqlite3_stmt *insert = database_statement(db, insert_run, err);
    if (!insert)
        return -1;
    sqlite3_bind_int64(insert, 1, tally->id);
    for (int i = 0; i < RUN_SAMPLES; i++) {
        struct batch_entry *entry = &own->entries[own->indexes[first + (size_t)i]];
        database_bind_sample(insert, 2 + 2 * i, &entry->sample);
        entry->outcome = BATCH_ADDED;
    }
    tally->settled += RUN_SAMPLES;
    return database_step(db, insert, err);
}

static int put_channel(struct database *db, struct tally *tally, const struct selection *own,
                       struct error *err)
{
    size_t done = 0;
    for (; tally->all_new && own->count - done >= RUN_SAMPLES; done += RUN_SAMPLES)
        if (put_run(db, tally, own, done, err))
            return -1;
    for (; done < own->count; done++)
        if (put(db, tally, &own->entries[own->indexes[done]], err))
            return -1;
    return 0;
}

static int start_tally(struct database *db, const struct batch_channel *named, struct tally *tally,
                       struct error *err)
{
    tally->id = named->channel->id;
    sqlite3_stmt *insert =
        database_statement(db, "INSERT OR IGNORE INTO channel(id, name) VALUES(?1, ?2)", err);
    if (!insert)
        return -1;
    sqlite3_bind_int64(insert, 1, tally->id);
    sqlite3_bind_text(insert, 2, named->channel->name, -1, SQLITE_STATIC);
    if (database_step(db, insert, err))
        return -1;
    if (named->count < BULK_SAMPLES)
        return 0;

    const int overlaps =
        has_sample(db, "SELECT 1 FROM arrival WHERE channel = ?1 AND time BETWEEN ?2 AND ?3",
                   tally->id, named->first, named->last, err);
    tally->bulk = overlaps == 0;
    if (overlaps != 0 || named->is_disordered)
        return overlaps < 0 ? -1 : 0;

    const int collides =
        has_sample(db, "SELECT 1 FROM settled WHERE channel = ?1 AND time BETWEEN ?2 AND ?3",
                   tally->id, named->first, named->last, err);
    tally->all_new = collides == 0;
    return collides < 0 ? -1 : 0;
}

/* Keeps each channel's entries in their order. */
static void sort_by_channel(struct sample_batch *batch, struct tally *tallies, size_t *sorted)
{
    for (size_t i = 1; i < batch->channel_count; i++)
        tallies[i].next = tallies[i - 1].next + batch->channels[i - 1]->count;
    for (size_t i = 0; i < batch->count; i++)
        sorted[tallies[batch->entries[i].channel].next++] = i;
}

int sample_tables_append(struct sample_tables *tables, struct sample_batch *batch,
                         struct error *err)
{
    if (batch->count == 0)
        return 0;
    int result = -1;
    struct tally *tallies = calloc(batch->channel_count, sizeof *tallies);
    size_t *sorted = calloc(batch->count, sizeof *sorted);
    if (!tallies || !sorted) {
        error_no_memory(err);
        goto done;
    }
    sort_by_channel(batch, tallies, sorted);
    struct selection own = {batch->entries, sorted, 0};
    for (size_t i = 0; i < batch->channel_count; i++, own.indexes += own.count) {
        own.count = batch->channels[i]->count;
        tallies[i].only_adds = batch->only_adds;
        if (start_tally(tables->db, batch->channels[i], &tallies[i], err) ||
            put_channel(tables->db, &tallies[i], &own, err) ||
            add_to_count(tables->db, tallies[i].id, tallies[i].settled,
                         tallies[i].settled + tallies[i].replaced, err))
            goto done;
        tables->arrivals += tallies[i].bulk ? 0 : (int64_t)own.count;
    }
    result = 0;
done:
    free(tallies);
    free(sorted);
    return result;
}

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

static int64_t most_rows(const struct sample_tables *tables)
{
    const int64_t rows = tables->space->log / LOG_BYTES_FOR_A_ROW;
    return rows < ARRIVAL_ROWS ? rows : ARRIVAL_ROWS;
}

int settle_is_due(struct sample_tables *tables, struct error *err)
{
    if (tables->arrivals >= most_rows(tables) &&
        database_integer(tables->db, "SELECT count(*) FROM arrival", &tables->arrivals, err))
        return -1;
    return tables->arrivals >= most_rows(tables);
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
    int found;
    while ((found = database_step(db, counts, err)) == 1) {
        const int64_t count = sqlite3_column_int64(counts, 1);
        if (add_to_count(db, sqlite3_column_int64(counts, 0), count, count, err))
            break;
    }
    sqlite3_reset(counts);
    return found == 0 ? 0 : -1;
}

/* A quarter of the log is for the rows, and a quarter for reaching each channel's place, where a
 * page may split. */
int settle(struct sample_tables *tables, int64_t room, struct error *err)
{
    static const char copy[] = "INSERT INTO settled(channel, time, value) "
                               "SELECT channel, time, value " CHOSEN " ORDER BY channel, time";
    struct database *db = tables->db;
    const int64_t quarter = tables->space->log / 4;
    const int64_t reached = quarter / SPACE_SEEK, split = room / 2 / SPACE_PAGE;
    int64_t choice[] = {tables->arrivals, reached < split ? reached : split};
    if (choose_rows(db, quarter < 4 * room ? quarter : 4 * room, &choice[0], err) ||
        count_as_settled(db, choice, err))
        return -1;
    const int64_t moved = database_change(db, copy, choice, err);
    if (moved == tables->arrivals) /* Emptying a table writes none of its pages. */
        return database_execute(db, "DELETE FROM arrival", err);
    if (moved < 0 || database_change(db, "DELETE " CHOSEN, choice, err) < 0)
        return -1;
    return 0;
}

int erase_walk(struct database *db, struct walk *walk, int64_t *budget, struct error *err)
{
    static const char sql[] = "SELECT time, value FROM settled "
                              "WHERE channel = ?1 AND time BETWEEN ?2 AND ?3 ORDER BY time";
    sqlite3_stmt *query =
        database_bound(db, sql, (int64_t[]){walk->channel, walk->from, walk->to}, err);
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
    return add_to_count(db, erasure->channel, -settled, revisions, err);
}

/* Leaves *sample alone if the query finds none. */
static int read_end(struct database *db, const char *sql, int64_t channel, struct sample *sample,
                    struct error *err)
{
    sqlite3_stmt *query = database_bound(db, sql, &channel, err);
    const int found = database_step(db, query, err);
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

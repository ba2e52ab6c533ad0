/* Where a sample goes.
 *
 * Rows are read channel by channel, so samples belong in `settled`, which is keyed that way. But a
 * commit rewrites a page for each channel that it touches there, which would wear an SD card out
 * when many channels each bring a few samples. Those go to `arrival`, which is keyed by time and so
 * grows at one end, and settle together once there are enough to fill the pages. */
#include <stdlib.h>

#include "store/catalog.h"
#include "store/handles.h"
#include "store/store.h"

/* A channel that brings this many at once fills enough of a page to settle at once. */
#define BULK_SAMPLES 64

/* Each statement takes the channel, the time and the value. */
struct table {
    const char *insert, *replace;
};

static const struct table settled = {
    "INSERT OR IGNORE INTO settled(channel, time, value) VALUES(?1, ?2, ?3)",
    "UPDATE settled SET value = ?3 WHERE channel = ?1 AND time = ?2 AND value IS NOT ?3",
};

static const struct table arrival = {
    "INSERT OR IGNORE INTO arrival(channel, time, value) VALUES(?1, ?2, ?3)",
    "UPDATE arrival SET value = ?3 WHERE channel = ?1 AND time = ?2 AND value IS NOT ?3",
};

/* Samples that replace nothing go in this many at a time, which spares most of SQLite's work for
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
    const struct table *table = to_settled ? &settled : &arrival;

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

static int save_tally(struct database *db, const struct tally *tally, struct error *err)
{
    if (tally->settled == 0 && tally->replaced == 0)
        return 0;
    return database_count(db, tally->id, tally->settled, tally->settled + tally->replaced, err);
}

/* Keeps each channel's entries in their order. */
static void sort_by_channel(struct sample_batch *batch, struct tally *tallies, size_t *sorted)
{
    for (size_t i = 1; i < batch->channel_count; i++)
        tallies[i].next = tallies[i - 1].next + batch->channels[i - 1]->count;
    for (size_t i = 0; i < batch->count; i++)
        sorted[tallies[batch->entries[i].channel].next++] = i;
}

static int put_all(struct database *db, struct sample_batch *batch, struct tally *tallies,
                   size_t *sorted, struct error *err)
{
    sort_by_channel(batch, tallies, sorted);
    for (size_t i = 0; i < batch->channel_count; i++) {
        const struct batch_channel *named = batch->channels[i];
        tallies[i].only_adds = batch->only_adds;
        const struct selection own = {batch->entries, sorted, named->count};
        if (start_tally(db, named, &tallies[i], err) || put_channel(db, &tallies[i], &own, err) ||
            save_tally(db, &tallies[i], err))
            return -1;
        sorted += named->count;
    }
    return 0;
}

int store_append(struct store *store, struct sample_batch *batch, struct error *err)
{
    struct database *db = &store->reader.db;
    if (batch->count == 0)
        return 0;
    struct tally *tallies = calloc(batch->channel_count, sizeof *tallies);
    size_t *sorted = calloc(batch->count, sizeof *sorted);
    if (!tallies || !sorted)
        error_no_memory(err);
    const int result = tallies && sorted ? put_all(db, batch, tallies, sorted, err) : -1;
    for (size_t i = 0; result == 0 && i < batch->channel_count; i++)
        store->arrivals += tallies[i].bulk ? 0 : (int64_t)batch->channels[i]->count;
    free(tallies);
    free(sorted);
    return result;
}

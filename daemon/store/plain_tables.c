#include "store/plain_tables.h"

#include <stdlib.h>

#include "base/array.h"
#include "base/times.h"
#include "store/owned_sample.h"
#include "store/schema.h"

/* Of one bank, which bounds both the pause of settling and what a reader has to sift. */
#define BANK_ROWS INT64_C(16384)
#define ARRIVAL_ROWS (8 * BANK_ROWS) /* Of all banks, which are read at each start. */
#define LOG_BYTES_FOR_A_ROW 512      /* So a small store has fewer. */

struct arrival {
    int64_t channel;
    struct batch_entry *entry;
};

/* Each statement takes the channel, the time and the value. */
struct table {
    const char *insert, *replace;
};

static const struct table settled_table = {
    "INSERT OR IGNORE INTO settled(channel, time, value) VALUES(?1, ?2, ?3)",
    "UPDATE settled SET value = ?3 WHERE channel = ?1 AND time = ?2 AND value IS NOT ?3",
};

static const struct table arrival_table = {
    "INSERT OR IGNORE INTO arrival VALUES(" BANK_OF("?1") ", ?2, ?1, ?3)",
    "UPDATE arrival SET value = ?3 WHERE " ARRIVAL_OF_CHANNEL " AND time = ?2 AND value IS NOT ?3",
};

/* Samples that replace nothing go in this many at a time, which saves most of SQLite's work for
 * each statement. It takes the channel, and then a time and a value for each. */
#define RUN_SAMPLES 32
#define TWICE(text) text ", " text
static const char insert_run[] = "INSERT OR FAIL INTO settled(channel, time, value) VALUES " TWICE(
    TWICE(TWICE(TWICE(TWICE("(?1, ?, ?)")))));

static const char in_settled[] =
    "SELECT 1 FROM settled WHERE channel = ?1 AND time BETWEEN ?2 AND ?3";
static const char in_arrival[] =
    "SELECT 1 FROM arrival WHERE " ARRIVAL_OF_CHANNEL " AND time BETWEEN ?2 AND ?3";

#define NOTE_AGE(rows)                                                                             \
    "INSERT INTO age(period, stored, channel, newest) " rows " ON CONFLICT(period, channel) "      \
    "DO UPDATE SET stored = max(stored, excluded.stored), newest = max(newest, excluded.newest)"

static int64_t smaller(int64_t a, int64_t b)
{
    return a < b ? a : b;
}

int channel_add_counts(struct database *db, int64_t channel, int64_t samples, int64_t revisions,
                       struct error *err)
{
    static const char sql[] =
        "UPDATE channel SET count = count + ?2, revision = revision + ?3 WHERE id = ?1";
    if (samples == 0 && revisions == 0)
        return 0;
    return database_run(db, sql, (int64_t[]){channel, samples, revisions}, err);
}

static int64_t period_of(const struct plain_tables *tables)
{
    return tables->now - time_phase(tables->now, tables->age_period);
}

static int note_age(struct plain_tables *tables, int64_t channel, int64_t newest, struct error *err)
{
    if (tables->age_period == 0)
        return 0;
    return database_run(tables->db, NOTE_AGE("VALUES(?1, ?2, ?3, ?4)"),
                        (int64_t[]){period_of(tables), tables->now, channel, newest}, err);
}

int plain_note_all_ages(struct plain_tables *tables, struct error *err)
{
    static const char sql[] =
        NOTE_AGE("SELECT ?1, ?2, id, (SELECT max(time) FROM settled WHERE channel = id) AS last "
                 "FROM channel WHERE last NOT NULL");
    return database_run(tables->db, sql, (int64_t[]){period_of(tables), tables->now}, err);
}

static int add_to_bank(struct plain_tables *tables, size_t index, int64_t rows, struct error *err)
{
    if (index >= tables->bank_count) {
        struct bank *banks = reallocarray(tables->banks, index + 1, sizeof *banks);
        if (!banks)
            return error_no_memory(err);
        tables->banks = banks;
        while (tables->bank_count <= index)
            banks[tables->bank_count++] = (struct bank){0};
    }
    struct bank *bank = &tables->banks[index];
    if (bank->rows == 0)
        bank->since = tables->now;
    bank->rows += rows;
    tables->arrivals += rows;
    return 0;
}

int plain_count_banks(struct plain_tables *tables, struct error *err)
{
    static const char sql[] = "SELECT bank, count(*) FROM arrival "
                              "WHERE bank BETWEEN 0 AND " BANK_OF("0x7FFFFFFF") " GROUP BY bank";
    tables->bank_count = 0;
    tables->arrivals = 0;
    sqlite3_stmt *rows = database_statement(tables->db, sql, err);
    int found;
    while ((found = database_step(tables->db, rows, err)) == 1) {
        if (add_to_bank(tables, (size_t)sqlite3_column_int64(rows, 0),
                        sqlite3_column_int64(rows, 1), err))
            break;
    }
    sqlite3_reset(rows);
    return found == 0 ? 0 : -1;
}

void plain_tables_free(struct plain_tables *tables)
{
    free(tables->banks);
    free(tables->queue);
}

/* Returns 1 if the query finds a sample of the channel in the span, or 0, or -1. */
static int finds(struct database *db, const char *sql, int64_t channel, struct span span,
                 struct error *err)
{
    int64_t found;
    return database_row(db, sql, (int64_t[]){channel, span.from, span.to}, &found, err);
}

int plain_has_sample(struct database *db, int64_t channel, struct span span, struct error *err)
{
    const int found = finds(db, in_settled, channel, span, err);
    return found ? found : finds(db, in_arrival, channel, span, err);
}

/* Returns the number of rows changed, or -1. */
static int change(struct database *db, const char *sql, int64_t channel,
                  const struct sample *sample, struct error *err)
{
    sqlite3_stmt *statement = database_statement(db, sql, err);
    if (!statement)
        return -1;
    sqlite3_bind_int64(statement, 1, channel);
    database_bind_sample(statement, 2, sample);
    return database_step(db, statement, err) ? -1 : sqlite3_changes(db->handle);
}

static int put(struct database *db, const struct table *table, int64_t channel,
               struct batch_entry *entry, bool only_adds, struct error *err)
{
    const int added = change(db, table->insert, channel, &entry->sample, err);
    const int replaced =
        added || only_adds ? 0 : change(db, table->replace, channel, &entry->sample, err);
    if (added < 0 || replaced < 0)
        return -1;
    entry->outcome = added ? BATCH_ADDED : replaced ? BATCH_REPLACED : BATCH_UNCHANGED;
    return 0;
}

static int put_run(struct database *db, int64_t channel, struct batch_entry **entries,
                   struct error *err)
{
    sqlite3_stmt *insert = database_statement(db, insert_run, err);
    if (!insert)
        return -1;
    sqlite3_bind_int64(insert, 1, channel);
    for (int i = 0; i < RUN_SAMPLES; i++) {
        database_bind_sample(insert, 2 + 2 * i, &entries[i]->sample);
        entries[i]->outcome = BATCH_ADDED;
    }
    return database_step(db, insert, err);
}

static int enqueue(struct plain_tables *tables, int64_t channel, struct batch_entry *entry,
                   struct error *err)
{
    struct arrival *queue =
        array_grow(tables->queue, &tables->queue_capacity, tables->queue_count + 1, sizeof *queue);
    if (!queue)
        return error_no_memory(err);
    tables->queue = queue;
    queue[tables->queue_count++] = (struct arrival){channel, entry};
    entry->outcome = BATCH_UNCHANGED; /* So far. */
    return 0;
}

int plain_append(struct plain_tables *tables, const struct entries *entries, bool may_settle,
                 struct error *err)
{
    struct database *db = tables->db;
    const int64_t channel = entries->channel;
    if (entries->count == 0)
        return 0;
    const int collides = finds(db, in_settled, channel, entries->span, err);
    const int must_wait = may_settle ? finds(db, in_arrival, channel, entries->span, err) : 1;
    if (collides < 0 || must_wait < 0)
        return -1;

    size_t done = 0;
    const bool are_all_new = !must_wait && !collides && !entries->is_disordered;
    for (; are_all_new && entries->count - done >= RUN_SAMPLES; done += RUN_SAMPLES) {
        if (put_run(db, channel, entries->items + done, err))
            return -1;
    }
    int64_t added = (int64_t)done, revisions = added;
    for (; done < entries->count; done++) {
        struct batch_entry *entry = entries->items[done];
        const struct span moment = {entry->sample.time, entry->sample.time};
        int settles = !must_wait;
        if (must_wait && collides)
            settles = finds(db, in_settled, channel, moment, err);
        if (settles < 0)
            return -1;
        if (settles ? put(db, &settled_table, channel, entry, entries->only_adds, err)
                    : enqueue(tables, channel, entry, err))
            return -1;
        added += entry->outcome == BATCH_ADDED;
        revisions += entry->outcome != BATCH_UNCHANGED;
    }
    if (added > 0 && note_age(tables, channel, entries->span.to, err))
        return -1;
    return channel_add_counts(db, channel, added, revisions, err);
}

static int compare_arrivals(const void *left, const void *right)
{
    const struct arrival *a = left, *b = right;
    const bool is_same_bank = a->channel / BANK_CHANNELS == b->channel / BANK_CHANNELS;
    if (is_same_bank && a->entry->sample.time != b->entry->sample.time)
        return a->entry->sample.time < b->entry->sample.time ? -1 : 1;
    if (a->channel != b->channel)
        return a->channel < b->channel ? -1 : 1;
    return (a->entry > b->entry) - (a->entry < b->entry);
}

/* In the order of the table's key, which leaves its pages fullest. */
int plain_finish(struct plain_tables *tables, bool only_adds, struct error *err)
{
    const size_t count = tables->queue_count;
    if (count == 0)
        return 0;
    qsort(tables->queue, count, sizeof *tables->queue, compare_arrivals);
    int result = 0;
    for (size_t i = 0; result == 0 && i < count; i++) {
        const struct arrival *each = &tables->queue[i];
        if (put(tables->db, &arrival_table, each->channel, each->entry, only_adds, err))
            result = -1;
        else if (each->entry->outcome == BATCH_ADDED)
            result = add_to_bank(tables, (size_t)each->channel / BANK_CHANNELS, 1, err);
        else if (each->entry->outcome == BATCH_REPLACED)
            result = channel_add_counts(tables->db, each->channel, 0, 1, err);
    }
    free(tables->queue);
    tables->queue = NULL;
    tables->queue_count = tables->queue_capacity = 0;
    return result;
}

static int recount_bank(struct plain_tables *tables, size_t bank, struct error *err)
{
    int64_t rows;
    if (database_ask(tables->db, "SELECT count(*) FROM arrival WHERE bank = ?1",
                     (int64_t[]){(int64_t)bank}, &rows, err))
        return -1;
    tables->arrivals += rows - tables->banks[bank].rows;
    tables->banks[bank].rows = rows;
    return 0;
}

/* The fullest goes first when all together have too many. */
static bool guess_due_bank(const struct plain_tables *tables, int64_t since, size_t *bank)
{
    *bank = 0;
    for (size_t i = 0; i < tables->bank_count; i++) {
        const struct bank *each = &tables->banks[i];
        if (each->rows >= BANK_ROWS || (each->rows > 0 && each->since <= since)) {
            *bank = i;
            return true;
        }
        if (each->rows > tables->banks[*bank].rows)
            *bank = i;
    }
    return tables->arrivals >= smaller(ARRIVAL_ROWS, tables->space->log / LOG_BYTES_FOR_A_ROW);
}

int plain_find_due_bank(struct plain_tables *tables, int64_t since, size_t *bank, struct error *err)
{
    while (guess_due_bank(tables, since, bank)) {
        const int64_t guessed = tables->banks[*bank].rows;
        if (recount_bank(tables, *bank, err))
            return -1;
        if (tables->banks[*bank].rows == guessed)
            return 1;
    }
    return 0;
}

/* These take the bank, a number of rows and a number of channels. */
#define OLDEST                                                                                     \
    "(SELECT time, channel, value FROM arrival WHERE bank = ?1 ORDER BY time, channel LIMIT ?2)"
/* Of the oldest rows, those of the channels that have the most. */
#define CHOSEN                                                                                     \
    "FROM arrival WHERE bank = ?1 AND (time, channel) <= (SELECT time, channel FROM arrival "      \
    "WHERE bank = ?1 ORDER BY time, channel LIMIT 1 OFFSET ?2 - 1) "                               \
    "AND channel IN (SELECT channel FROM " OLDEST                                                  \
    " GROUP BY channel ORDER BY count(*) DESC, channel LIMIT ?3)"

/* The usual choice, which takes far less work without those subqueries. */
#define WHOLE_BANK "FROM arrival WHERE bank = ?1"

struct settling {
    const char *count, *copy, *remove;
};

#define SETTLING(rows)                                                                             \
    {                                                                                              \
        "SELECT channel, count(*), max(time) " rows " GROUP BY channel",                           \
            "INSERT INTO settled(channel, time, value) SELECT channel, time, value " rows          \
            " ORDER BY channel, time",                                                             \
            "DELETE " rows                                                                         \
    }

/* Halves the choice's rows until they fit. Each is in both tables for a moment. */
static int choose_rows(struct database *db, int64_t budget, int64_t *choice, struct error *err)
{
    static const char sql[] =
        "SELECT 2 * sum(?3 + CASE typeof(value) WHEN 'text' THEN length(CAST(value AS BLOB)) "
        "ELSE 0 END) FROM " OLDEST;
    for (; choice[1] > 1; choice[1] /= 2) {
        int64_t cost;
        if (database_ask(db, sql, (int64_t[]){choice[0], choice[1], SAMPLE_STORED_BYTES}, &cost,
                         err))
            return -1;
        if (cost <= budget)
            break;
    }
    return 0;
}

static int count_as_settled(struct plain_tables *tables, const char *sql, const int64_t *choice,
                            struct error *err)
{
    sqlite3_stmt *counts = database_bound(tables->db, sql, choice, err);
    int found;
    while ((found = database_step(tables->db, counts, err)) == 1) {
        const int64_t channel = sqlite3_column_int64(counts, 0);
        const int64_t count = sqlite3_column_int64(counts, 1);
        if (channel_add_counts(tables->db, channel, count, count, err) ||
            note_age(tables, channel, sqlite3_column_int64(counts, 2), err))
            break;
    }
    sqlite3_reset(counts);
    return found == 0 ? 0 : -1;
}

/* Half of the budget is for the rows, and half for reaching each channel's place, where a page may
 * split. */
int plain_settle(struct plain_tables *tables, size_t bank, int64_t budget, int64_t room,
                 struct error *err)
{
    static const struct settling of_part = SETTLING(CHOSEN), of_whole = SETTLING(WHOLE_BANK);
    struct database *db = tables->db;
    const int64_t channels = smaller(budget / 2 / SPACE_SEEK, room / 2 / SPACE_PAGE);
    int64_t choice[] = {(int64_t)bank, tables->banks[bank].rows, channels > 1 ? channels : 1};
    if (choose_rows(db, smaller(budget / 2, room), choice, err))
        return -1;
    const bool is_whole = choice[1] == tables->banks[bank].rows && choice[2] >= BANK_CHANNELS;
    const struct settling *sql = is_whole ? &of_whole : &of_part;
    if (count_as_settled(tables, sql->count, choice, err))
        return -1;
    const int64_t moved = database_change(db, sql->copy, choice, err);
    if (moved < 0)
        return -1;
    const bool is_all = moved == tables->arrivals; /* Emptying a table writes none of its pages. */
    if (is_all ? database_execute(db, "DELETE FROM arrival", err)
               : database_run(db, sql->remove, choice, err))
        return -1;
    tables->banks[bank].rows -= moved;
    tables->arrivals -= moved;
    return 0;
}

int plain_erase(struct database *db, int64_t channel, struct span span, int64_t *arrived,
                struct error *err)
{
    const int64_t range[] = {channel, span.from, span.to};
    if (database_run(db, "DELETE FROM settled WHERE channel = ?1 AND time BETWEEN ?2 AND ?3", range,
                     err))
        return -1;
    const int64_t rows = database_change(
        db, "DELETE FROM arrival WHERE " ARRIVAL_OF_CHANNEL " AND time BETWEEN ?2 AND ?3", range,
        err);
    *arrived += rows;
    return rows < 0 ? -1 : 0;
}

#include "store/reader.h"

#include <stdlib.h>
#include <string.h>

#include "base/names.h"
#include "store/blocks.h"
#include "store/cursor.h"
#include "store/segments.h"

#define SCAN_BYTES 524288 /* Read in one transaction. */

struct store_reader *store_reader_open(const char *state, struct error *err)
{
    struct store_reader *reader = calloc(1, sizeof *reader);
    if (!reader) {
        error_no_memory(err);
        return NULL;
    }
    if (database_open(&reader->db, state, STORE_FILE_NAME, SQLITE_OPEN_READONLY, NULL, err)) {
        store_reader_close(reader);
        return NULL;
    }
    reader->db.marks_damage = true;
    return reader;
}

void store_reader_close(struct store_reader *reader)
{
    if (!reader)
        return;
    cursor_drop_caches(reader);
    database_close(&reader->db);
    free(reader);
}

/* Visits runs until the cursor has ended or has read enough for one transaction. Returns 1 with
 * span->to moved back if there is more, or 0, or -1. */
static int visit_backward(struct cursor *cursor, struct span *span, run_visitor visit,
                          void *context, struct error *err)
{
    struct run run;
    int found;
    for (double bytes = 0; (found = cursor_next(cursor, &run, err)) == 1;) {
        if (!visit(context, run.samples, run.count))
            return 0;
        bytes += (double)run.count * run.bytes;
        if (bytes >= SCAN_BYTES && run.samples[0].time > span->from) {
            span->to = run.samples[0].time - 1;
            break;
        }
    }
    return found;
}

static int scan_runs(void *reader, const char *channel, int64_t after, int64_t until,
                     run_visitor visit, void *context, struct error *err)
{
    if (after >= until)
        return 0;
    struct span span = {after + 1, until};
    int result;
    do {
        struct cursor cursor;
        result = cursor_open_by_name(&cursor, reader, channel, span, true, err);
        if (result == 0)
            result = visit_backward(&cursor, &span, visit, context, err);
        cursor_close(&cursor);
    } while (result == 1);
    return result;
}

struct sample_visit {
    sample_visitor visit;
    void *context;
};

static bool visit_each(void *context, const struct sample *samples, size_t count)
{
    const struct sample_visit *each = context;
    while (count > 0) {
        if (!each->visit(each->context, &samples[--count]))
            return false;
    }
    return true;
}

static int scan(void *reader, const char *channel, int64_t after, int64_t until,
                sample_visitor visit, void *context, struct error *err)
{
    struct sample_visit each = {visit, context};
    return scan_runs(reader, channel, after, until, visit_each, &each, err);
}

int store_read_forward(struct store_reader *reader, const char *channel, int64_t from, int64_t to,
                       sample_visitor visit, void *context, struct error *err)
{
    struct cursor cursor;
    struct run run;
    int found = cursor_open_by_name(&cursor, reader, channel, (struct span){from, to}, false, err);
    for (bool goes_on = found == 0; goes_on && (found = cursor_next(&cursor, &run, err)) == 1;) {
        for (size_t i = 0; goes_on && i < run.count; i++)
            goes_on = visit(context, &run.samples[i]);
    }
    cursor_close(&cursor);
    return found < 0 ? -1 : 0;
}

struct sample_source store_reader_source(struct store_reader *reader)
{
    return (struct sample_source){.scan = scan, .context = reader, .scan_runs = scan_runs};
}

static int read_packed(struct store_reader *reader, struct catalog *catalog,
                       struct channel *channel, int64_t flushed, struct error *err)
{
    struct block_view block;
    const struct span always = {INT64_MIN, INT64_MAX};
    int64_t oldest;
    const int found = blocks_find(reader, channel->id, always, true, &block, err);
    if (found < 0 || blocks_next_start(&reader->db, channel->id, INT64_MIN, &oldest, err))
        return -1;
    if (found)
        catalog_note(catalog, channel, &block.samples[block.count - 1], 0);
    if (oldest < channel->first)
        channel->first = oldest;

    struct buffered buffered;
    if (segments_read(reader, channel->id, flushed, INT64_MAX, &buffered, err))
        return -1;
    if (buffered.count == 0)
        return 0;
    channel->revision += buffered.revisions;
    catalog_note(catalog, channel, &buffered.samples[0], 0);
    catalog_note(catalog, channel, &buffered.samples[buffered.count - 1], buffered.added);
    return 0;
}

static int read_channel(struct store_reader *reader, sqlite3_stmt *row, struct catalog *catalog,
                        struct error *err)
{
    const int64_t id = sqlite3_column_int64(row, 2);
    const char *name = (const char *)sqlite3_column_text(row, 3);
    if (!name || name_check(name, err) || id < 1 || id > INT32_MAX)
        return database_fail_damaged(&reader->db, "a channel has no proper name or id", err);
    struct channel *channel = catalog_add(catalog, id, name, err);
    if (!channel)
        return -1;
    catalog_count(catalog, channel, sqlite3_column_int64(row, 4));
    channel->revision = sqlite3_column_int64(row, 5);
    if (sqlite3_column_type(row, 0) != SQLITE_NULL) {
        const struct sample newest = database_read_sample(row);
        channel->first = sqlite3_column_int64(row, 6);
        catalog_note(catalog, channel, &newest, 0);
    }
    const int64_t flushed = sqlite3_column_int64(row, 7);
    return flushed ? read_packed(reader, catalog, channel, flushed, err) : 0;
}

/* A channel's stored count and revision leave out its samples that have yet to settle. */
static int read_arrival(struct store_reader *reader, sqlite3_stmt *row, struct catalog *catalog,
                        struct error *err)
{
    struct channel *channel = catalog_by_id(catalog, sqlite3_column_int64(row, 2));
    if (!channel)
        return database_fail_damaged(&reader->db, "it has a sample of no channel", err);
    const struct sample sample = database_read_sample(row);
    catalog_note(catalog, channel, &sample, 1);
    channel->revision++;
    return 0;
}

static int read_rows(struct store_reader *reader, const char *sql,
                     int (*read)(struct store_reader *, sqlite3_stmt *, struct catalog *,
                                 struct error *),
                     struct catalog *catalog, struct error *err)
{
    sqlite3_stmt *query = database_statement(&reader->db, sql, err);
    int found;
    while ((found = database_step(&reader->db, query, err)) == 1) {
        if (read(reader, query, catalog, err))
            break;
    }
    sqlite3_reset(query);
    return found == 0 ? 0 : -1;
}

int store_read_catalog(struct store_reader *reader, struct catalog *catalog, struct error *err)
{
    static const char channels[] =
        "SELECT time, value, id, name, count, revision,"
        " (SELECT min(time) FROM settled WHERE channel = id), flushed "
        "FROM channel LEFT JOIN settled ON settled.channel = id"
        " AND time = (SELECT max(time) FROM settled WHERE channel = id) ORDER BY id";
    if (read_rows(reader, channels, read_channel, catalog, err) ||
        read_rows(reader, "SELECT time, value, channel FROM arrival", read_arrival, catalog, err))
        return -1;
    for (size_t i = 0; i < catalog->count; i++)
        catalog_match_count_to_span(catalog, catalog->channels[i]);
    return 0;
}

int store_read_arrival(struct store_reader *reader, struct timeline_marks *marks, struct error *err)
{
    static const char sql[] = "SELECT (SELECT value FROM fact WHERE name = 'newest_arrival'), "
                              "(SELECT value FROM fact WHERE name = 'clock_steps')";
    sqlite3_stmt *query = database_statement(&reader->db, sql, err);
    if (database_step(&reader->db, query, err) != 1)
        return -1;
    *marks = (struct timeline_marks){.newest = sqlite3_column_int64(query, 0)};
    const void *steps = sqlite3_column_blob(query, 1);
    if (steps && sqlite3_column_bytes(query, 1) == sizeof marks->steps)
        memcpy(&marks->steps, steps, sizeof marks->steps);
    sqlite3_reset(query);
    return 0;
}

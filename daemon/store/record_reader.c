#include "store/record_reader.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/array.h"
#include "base/times.h"
#include "store/database.h"

struct record_reader {
    struct database *db;
    char *model, *series;
    struct record_series unstored;
    struct block_codec *codec;
    bool met_damage;

    /* The chunk that was read last, which answers for the times from `from` to `to`. */
    int64_t from, to;
    size_t count;
    struct record records[CHUNK_RECORDS];
};

int record_row_decode(struct block_codec *codec, sqlite3_stmt *row,
                      struct record records[CHUNK_RECORDS], size_t *count, struct error *err)
{
    struct record_chunk chunk = {sqlite3_column_int64(row, 1), sqlite3_column_int64(row, 2),
                                 sqlite3_column_int64(row, 3), .data = sqlite3_column_blob(row, 4)};
    chunk.size = (size_t)sqlite3_column_bytes(row, 4);
    const int result = record_chunk_decode(codec, &chunk, records, err);
    *count = result == 1 ? (size_t)chunk.count : 0;
    return result;
}

sqlite3_stmt *record_row_query(struct database *db, const char *sql, const char *model,
                               const char *series, int64_t time, struct error *err)
{
    sqlite3_stmt *query = database_statement(db, sql, err);
    if (!query)
        return NULL;
    sqlite3_bind_text(query, 1, model, -1, SQLITE_TRANSIENT);
    sqlite3_bind_text(query, 2, series, -1, SQLITE_TRANSIENT);
    sqlite3_bind_int64(query, 3, time);
    return query;
}

struct record_reader *record_reader_open(struct store_reader *store,
                                         const struct record_batch *unstored, const char *model,
                                         const char *series, struct error *err)
{
    struct record_reader *reader = calloc_or_error(1, sizeof *reader, err);
    if (!reader)
        return NULL;
    const struct record_series *found =
        unstored ? record_batch_find(unstored, model, series) : NULL;
    if (found)
        reader->unstored = *found;
    reader->db = &store->db;
    reader->from = INT64_MAX;
    reader->model = strdup(model);
    reader->series = strdup(series);
    reader->codec = block_codec_create(err);
    if (reader->model && reader->series && reader->codec)
        return reader;
    error_no_memory(err);
    record_reader_close(reader);
    return NULL;
}

void record_reader_close(struct record_reader *reader)
{
    if (!reader)
        return;
    block_codec_free(reader->codec);
    free(reader->model);
    free(reader->series);
    free(reader);
}

bool record_reader_met_damage(const struct record_reader *reader)
{
    return reader->met_damage;
}

/* Reads the last chunk that begins by this time. If there is none, it leaves no records. */
static int load_chunk(struct record_reader *reader, int64_t time, struct error *err)
{
    if (time >= reader->from && time <= reader->to)
        return 0;
    sqlite3_stmt *row =
        record_row_query(reader->db, RECORD_CHUNK_BEFORE, reader->model, reader->series, time, err);
    int result = database_step(reader->db, row, err);
    reader->count = 0;
    reader->from = INT64_MIN;
    reader->to = time;
    if (result == 1) {
        reader->from = sqlite3_column_int64(row, 1);
        if (sqlite3_column_int64(row, 2) > time)
            reader->to = sqlite3_column_int64(row, 2);
        result = record_row_decode(reader->codec, row, reader->records, &reader->count, err);
        reader->met_damage |= result == 0;
        sqlite3_reset(row);
    }
    if (result < 0)
        reader->from = INT64_MAX;
    return result < 0 ? -1 : 0;
}

static const struct record *newest_until(const struct record *records, size_t count, int64_t time)
{
    const size_t until = records_until(records, count, time);
    return until > 0 ? &records[until - 1] : NULL;
}

int record_reader_find(struct record_reader *reader, int64_t time, struct record *record,
                       struct error *err)
{
    if (load_chunk(reader, time, err))
        return -1;
    const struct record *found = newest_until(reader->records, reader->count, time);
    const struct record *unstored =
        newest_until(reader->unstored.records, reader->unstored.count, time);
    if (unstored && (!found || unstored->time >= found->time))
        found = unstored;
    if (found)
        *record = *found;
    return found != NULL;
}

struct scan {
    struct record_reader *reader;
    int64_t from, to, resolution;
    void (*visit)(void *context, const struct record_summary *summary);
    void *context;
};

static void visit_record(const struct scan *scan, const struct record *record)
{
    if (record->time < scan->from || record->time > scan->to)
        return;
    const struct record_summary summary = {
        .oldest = record->time,
        .newest = record->time,
        .count = 1,
        .version = record->version,
        .mean = record->value,
        .latest = record->value,
        .low = fmin(record->value, record->low),
        .high = fmax(record->value, record->high),
    };
    scan->visit(scan->context, &summary);
}

/* Whether a record that is on its way may replace one of these times. */
static bool has_unstored(const struct record_reader *reader, int64_t from, int64_t to)
{
    const struct record *found = newest_until(reader->unstored.records, reader->unstored.count, to);
    return found && found->time >= from;
}

static int visit_chunk(const struct scan *scan, sqlite3_stmt *row, struct error *err)
{
    struct record_reader *reader = scan->reader;
    const struct record_summary summary = {
        sqlite3_column_int64(row, 0),  sqlite3_column_int64(row, 1),  sqlite3_column_int64(row, 2),
        sqlite3_column_int64(row, 3),  sqlite3_column_double(row, 4), sqlite3_column_double(row, 5),
        sqlite3_column_double(row, 6), sqlite3_column_double(row, 7),
    };
    if (summary.newest < scan->from)
        return 0;
    if (summary.oldest >= scan->from && summary.newest <= scan->to && summary.count > 0 &&
        summary.newest <= time_add(summary.oldest, scan->resolution) &&
        !has_unstored(reader, summary.oldest, summary.newest)) {
        scan->visit(scan->context, &summary);
        return 0;
    }
    reader->from = INT64_MAX; /* What was read before this transaction may have been rewritten. */
    if (load_chunk(reader, summary.oldest, err))
        return -1;
    for (const struct record *each = reader->records;
         each != ARRAY_END(reader->records, reader->count); each++)
        if (!has_unstored(reader, each->time, each->time))
            visit_record(scan, each);
    return 0;
}

int record_reader_scan(struct record_reader *reader, int64_t from, int64_t to, int64_t resolution,
                       void (*visit)(void *context, const struct record_summary *summary),
                       void *context, struct error *err)
{
    static const char sql[] =
        "SELECT oldest, newest, count, version, mean, latest, low, high FROM record "
        "WHERE model = ?1 AND series = ?2 AND oldest <= ?3 ORDER BY oldest DESC";
    const struct scan scan = {reader, from, to, resolution, visit, context};
    sqlite3_stmt *rows = record_row_query(reader->db, sql, reader->model, reader->series, to, err);
    int found;
    while ((found = database_step(reader->db, rows, err)) == 1) {
        found = visit_chunk(&scan, rows, err);
        if (found < 0 || sqlite3_column_int64(rows, 0) <= from)
            break;
    }
    sqlite3_reset(rows);
    for (size_t i = 0; found == 0 && i < reader->unstored.count; i++)
        visit_record(&scan, &reader->unstored.records[i]);
    return found;
}

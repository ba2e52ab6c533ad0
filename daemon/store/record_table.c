#include "store/record_table.h"

#include <math.h>
#include <stdlib.h>

#include "store/record_reader.h"
#include "store/store_private.h"

#define ROW_BYTES 150 /* A chunk's row and index entry, without its data and names. */

/* Too large for the stack. */
struct merge {
    struct database *db;
    struct block_codec *codec;
    struct byte_writer data;
    struct record stored[CHUNK_RECORDS], merged[2 * CHUNK_RECORDS];
};

static int insert_chunk(struct merge *merge, const struct record_series *series,
                        const struct record *records, size_t count, struct error *err)
{
    static const char sql[] =
        "INSERT INTO record(model, series, newest, oldest, count, version, mean, low, high, latest,"
        " bytes, data) VALUES(?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9, ?10,"
        " ?11 + 2 * length(?1 || ?2), ?12)";
    merge->data.size = 0;
    if (record_chunk_encode(merge->codec, records, count, &merge->data, err))
        return -1;
    double mean = 0, low = INFINITY, high = -INFINITY;
    for (const struct record *each = records; each < records + count; each++) {
        mean += each->value / (double)count;
        low = fmin(low, fmin(each->value, each->low));
        high = fmax(high, fmax(each->value, each->high));
    }
    const struct record *newest = &records[count - 1];
    sqlite3_stmt *insert =
        record_row_query(merge->db, sql, series->model, series->name, newest->time, err);
    if (!insert)
        return -1;
    sqlite3_bind_int64(insert, 4, records->time);
    sqlite3_bind_int64(insert, 5, (int64_t)count);
    sqlite3_bind_int64(insert, 6, records->version);
    sqlite3_bind_double(insert, 7, mean);
    sqlite3_bind_double(insert, 8, low);
    sqlite3_bind_double(insert, 9, high);
    sqlite3_bind_double(insert, 10, newest->value);
    sqlite3_bind_int64(insert, 11, ROW_BYTES + (int64_t)merge->data.size);
    sqlite3_bind_blob64(insert, 12, merge->data.data, merge->data.size, SQLITE_STATIC);
    return database_step(merge->db, insert, err);
}

/* Takes the chunk that a record of this time belongs to out of the table, into merge->stored. That
 * is the one around it, or else the one before it if that has room. A damaged one has no records to
 * give, and stays unless it is in the way. */
static int take_chunk(struct merge *merge, const struct record_series *series, int64_t time,
                      size_t *count, struct error *err)
{
    *count = 0;
    sqlite3_stmt *row =
        record_row_query(merge->db, RECORD_CHUNK_BEFORE, series->model, series->name, time, err);
    const int found = database_step(merge->db, row, err);
    if (found != 1)
        return found;
    const int64_t id = sqlite3_column_int64(row, 0);
    const bool is_around = sqlite3_column_int64(row, 2) >= time;
    int decoded = 0;
    if (is_around || sqlite3_column_int64(row, 3) < CHUNK_RECORDS)
        decoded = record_row_decode(merge->codec, row, merge->stored, count, err);
    sqlite3_reset(row);
    if (decoded < 0 || (decoded == 0 && !is_around))
        return decoded;
    return database_run(merge->db, "DELETE FROM record WHERE id = ?1", &id, err);
}

/* Lowers *count to the records that come before the series' next chunk. */
static int stop_at_next_chunk(struct merge *merge, const struct record_series *series,
                              const struct record *records, size_t *count, struct error *err)
{
    static const char sql[] = "SELECT oldest FROM record WHERE model = ?1 AND series = ?2 AND "
                              "oldest > ?3 ORDER BY oldest LIMIT 1";
    sqlite3_stmt *row =
        record_row_query(merge->db, sql, series->model, series->name, records->time, err);
    const int found = database_step(merge->db, row, err);
    if (found != 1)
        return found;
    const int64_t next = sqlite3_column_int64(row, 0);
    sqlite3_reset(row);
    if (next > records->time)
        *count = records_until(records, *count, next - 1);
    return 0;
}

/* Stores the series' next records, from *done on, and counts them there. */
static int merge_some(struct merge *merge, const struct record_series *series, size_t *done,
                      struct error *err)
{
    const struct record *added = series->records + *done;
    size_t count = series->count - *done < CHUNK_RECORDS ? series->count - *done : CHUNK_RECORDS;
    size_t stored, old = 0, total = 0;
    if (stop_at_next_chunk(merge, series, added, &count, err) ||
        take_chunk(merge, series, added->time, &stored, err))
        return -1;
    for (size_t i = 0; i < count; i++) {
        for (; old < stored && merge->stored[old].time <= added[i].time; old++)
            if (merge->stored[old].time < added[i].time)
                merge->merged[total++] = merge->stored[old];
        merge->merged[total++] = added[i];
    }
    while (old < stored)
        merge->merged[total++] = merge->stored[old++];
    for (size_t first = 0; first < total; first += CHUNK_RECORDS)
        if (insert_chunk(merge, series, merge->merged + first,
                         total - first < CHUNK_RECORDS ? total - first : CHUNK_RECORDS, err))
            return -1;
    *done += count;
    return 0;
}

int store_add_records(struct store *store, const struct record_batch *batch, int64_t bytes,
                      struct record_progress *progress, struct error *err)
{
    struct merge *merge = calloc(1, sizeof *merge);
    if (!merge)
        return error_no_memory(err);
    merge->db = &store->reader.db;
    merge->codec = block_codec_create(err);
    int result = merge->codec ? 0 : -1;
    while (result == 0 && progress->series < batch->series_count && bytes > 0) {
        const struct record_series *series = &batch->series[progress->series];
        result = merge_some(merge, series, &progress->records, err);
        if (progress->records == series->count)
            *progress = (struct record_progress){.series = progress->series + 1};
        bytes -= SPACE_SEEK;
    }
    block_codec_free(merge->codec);
    free(merge->data.data);
    free(merge);
    return result;
}

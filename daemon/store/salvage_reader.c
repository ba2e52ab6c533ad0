#include "store/salvage_reader.h"

#include <dirent.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/names.h"
#include "base/times.h"
#include "store/blocks.h"
#include "store/cursor.h"
#include "store/reader.h"
#include "store/record_reader.h"
#include "store/schema.h"
#include "store/segments.h"

/* In the order of reading. The plain tables are read channel by channel, the smallest first, since
 * those tend to be the labels. Segments go from the newest back, as they hide older values. */
enum table {
    SEGMENTS,
    ARRIVAL,
    SETTLED,
    BLOCKS,
    RECORDS,
    TABLES
};

/* As it is saved. */
struct position {
    int64_t table;
    int64_t channel; /* How many have been passed. */
    int64_t from;    /* The key to go on from. */
    int64_t checksum;
};

struct salvage_reader {
    struct store_reader reader;
    bool has_begun;
    int64_t format;
    sqlite3_stmt *channels; /* On the row of the channel at hand, or NULL. */
    struct position position;

    /* The samples of one segment or block, which may be more than a batch takes. */
    struct sample_batch unpacked;
    size_t unpacked_done;

    struct record_batch *records; /* Of the call under way. */
    struct block_codec *codec;    /* NULL until records are read. */
    char folder[];
};

static const char *progress_path(const char *folder, char path[PATH_MAX])
{
    return snprintf(path, PATH_MAX, "%s" DAMAGE_SALVAGE_FILE, folder) < PATH_MAX ? path : "";
}

char *salvage_find_unfinished(const char *state)
{
    static const char start[] = STORE_FILE_NAME DAMAGE_FOLDER_ENDING;
    char folder[PATH_MAX], progress[PATH_MAX], *newest = NULL;
    DIR *entries = opendir(state);
    if (!entries)
        return NULL;
    for (const struct dirent *entry; (entry = readdir(entries));) {
        if (strncmp(entry->d_name, start, strlen(start)) != 0 ||
            snprintf(folder, sizeof folder, "%s/%s", state, entry->d_name) >= PATH_MAX ||
            access(progress_path(folder, progress), F_OK) != 0 ||
            (newest && strverscmp(folder, newest) < 0))
            continue;
        free(newest);
        newest = strdup(folder);
    }
    closedir(entries);
    return newest;
}

static int64_t checksum_of(const struct position *position)
{
    return checksum_add(0, position, offsetof(struct position, checksum));
}

/* It is not synced, and may fail. An older position only costs reading some samples again. */
static void save_position(const char *folder, struct position position)
{
    char path[PATH_MAX];
    position.checksum = checksum_of(&position);
    FILE *file = fopen(progress_path(folder, path), "r+be");
    if (!file)
        return;
    fwrite(&position, sizeof position, 1, file);
    fclose(file);
}

static bool load_position(struct salvage_reader *reader)
{
    char path[PATH_MAX];
    FILE *file = fopen(progress_path(reader->folder, path), "rbe");
    if (!file)
        return false;
    const bool is_read = fread(&reader->position, sizeof reader->position, 1, file) == 1;
    fclose(file);
    return is_read && reader->position.checksum == checksum_of(&reader->position) &&
           reader->position.table >= 0;
}

struct salvage_reader *salvage_reader_open(const char *folder)
{
    struct salvage_reader *reader = calloc(1, sizeof *reader + strlen(folder) + 1);
    if (reader)
        memcpy(reader->folder, folder, strlen(folder) + 1);
    return reader;
}

void salvage_reader_close(struct salvage_reader *reader)
{
    if (!reader)
        return;
    sample_batch_free(&reader->unpacked);
    block_codec_free(reader->codec);
    cursor_drop_caches(&reader->reader);
    database_close(&reader->reader.db);
    free(reader);
}

/* With writable_schema, SQLite reads a file that has lost its end. */
static int open_damaged(struct database *db, const char *folder, struct error *err)
{
    if (database_open(db, folder, STORE_FILE_NAME, SQLITE_OPEN_READONLY, NULL, err))
        return -1;
    return database_execute(db, "PRAGMA writable_schema = ON; PRAGMA cell_size_check = ON", err);
}

int salvage_reader_read_arrival(const char *folder, struct timeline_marks *marks, struct error *err)
{
    struct store_reader reader = {0};
    int result = open_damaged(&reader.db, folder, err);
    if (result == 0)
        result = store_read_arrival(&reader, marks, err);
    database_close(&reader.db);
    return result;
}

void salvage_reader_read_peers(const char *folder, peer_visitor visit, void *context)
{
    struct store_reader reader = {0};
    struct error end;
    if (open_damaged(&reader.db, folder, &end) == 0)
        store_read_peers(&reader, NULL, visit, context, &end);
    database_close(&reader.db);
}

static void next_channel(struct salvage_reader *reader)
{
    struct error end;
    if (reader->channels && database_step(&reader->reader.db, reader->channels, &end) != 1)
        reader->channels = NULL;
}

static void next_table(struct salvage_reader *reader)
{
    struct position *position = &reader->position;
    if (position->table == SETTLED) {
        next_channel(reader);
        position->channel++;
    }
    position->table =
        position->table == SETTLED && reader->channels ? ARRIVAL : position->table + 1;
    position->from = position->table >= BLOCKS ? 0 : INT64_MIN;
}

/* Sorting reads all channels first, so if some are damaged it gives none. */
static void begin(struct salvage_reader *reader)
{
    static const char *const lists[] = {"SELECT id, name FROM channel ORDER BY count, id",
                                        "SELECT id, name FROM channel ORDER BY id"};
    struct database *db = &reader->reader.db;
    struct error err;
    reader->has_begun = true;
    if (!load_position(reader))
        reader->position = (struct position){SEGMENTS, .from = -INT64_MAX};
    if (open_damaged(db, reader->folder, &err) ||
        database_integer(db, "PRAGMA user_version", &reader->format, &err)) {
        reader->position.table = TABLES;
        return;
    }
    for (size_t i = 0; i < 2 && !reader->channels; i++) {
        reader->channels = database_statement(db, lists[i], &err);
        next_channel(reader);
    }
    for (int64_t i = 0; reader->channels && i < reader->position.channel; i++)
        next_channel(reader);
}

/* Each gives the key first. Returns NULL for a table that has nothing to read. */
static sqlite3_stmt *query_from(struct salvage_reader *reader, int64_t from)
{
    static const char *const queries[][TABLES] = {
        {
            NULL,
            "SELECT time, value FROM arrival WHERE channel = ?1 AND time >= ?2 ORDER BY time",
            "SELECT time, value FROM settled WHERE channel = ?1 AND time >= ?2 ORDER BY time",
            NULL,
        },
        {
            "SELECT -id, checksum, data FROM segment WHERE id <= -?2 ORDER BY id DESC",
            ("SELECT time, value FROM arrival WHERE " ARRIVAL_OF_CHANNEL
             " AND time >= ?2 ORDER BY time"),
            "SELECT time, value FROM settled WHERE channel = ?1 AND time >= ?2 ORDER BY time",
            "SELECT id FROM block WHERE id >= ?2 ORDER BY id",
            ("SELECT " RECORD_CHUNK_COLUMNS
             ", model, series FROM record WHERE id >= ?2 ORDER BY id"),
        },
    };
    struct error err;
    const int64_t table = reader->position.table;
    const char *sql = queries[reader->format != 1][table];
    if (!sql || ((table == ARRIVAL || table == SETTLED) && !reader->channels))
        return NULL;
    const int64_t channel = reader->channels ? sqlite3_column_int64(reader->channels, 0) : 0;
    return database_bound(&reader->reader.db, sql, (int64_t[]){channel, from}, &err);
}

/* Keeps the samples, unless they lie in a segment that no longer counts for their channel. */
static void keep_unpacked(struct salvage_reader *reader, int64_t channel, int64_t segment,
                          const struct sample_list *samples)
{
    static const char sql[] = "SELECT name FROM channel WHERE id = ?1 AND flushed < ?2";
    struct error err;
    sqlite3_stmt *query =
        database_bound(&reader->reader.db, sql, (int64_t[]){channel, segment}, &err);
    if (database_step(&reader->reader.db, query, &err) != 1)
        return;
    const char *name = (const char *)sqlite3_column_text(query, 0);
    for (size_t i = 0; name && i < samples->count; i++) {
        if (sample_batch_add(&reader->unpacked, name, &samples->items[i], &err))
            break;
    }
    sqlite3_reset(query);
}

static void unpack_segment(struct salvage_reader *reader, int64_t id, sqlite3_stmt *row)
{
    const uint8_t *data = sqlite3_column_blob(row, 2);
    const size_t size = (size_t)sqlite3_column_bytes(row, 2);
    if (segment_checksum(id, data, size) != sqlite3_column_int64(row, 1))
        return;
    struct error err;
    struct segment_entry entry;
    struct sample_list samples = {0};
    for (size_t offset = 0; offset < size; offset = entry.end) {
        sample_list_clear(&samples);
        if (segment_take(data, size, offset, &entry, &samples, &err) != 1 ||
            sample_list_sort(&samples, &err))
            break;
        keep_unpacked(reader, (id >> SEGMENT_NUMBER_BITS) * SEGMENT_SLOTS + (int64_t)entry.slot,
                      id & SEGMENT_LAST_NUMBER, &samples);
    }
    sample_list_free(&samples);
}

static void unpack_block(struct salvage_reader *reader, int64_t id)
{
    struct error err;
    struct sample_list samples = {0};
    int64_t channel;
    if (blocks_read(&reader->reader, id, &channel, &samples, &err) == 1)
        keep_unpacked(reader, channel, INT64_MAX, &samples);
    sample_list_free(&samples);
}

static void unpack_records(struct salvage_reader *reader, sqlite3_stmt *row)
{
    struct error err;
    struct record records[CHUNK_RECORDS];
    size_t count = 0;
    const char *model = (const char *)sqlite3_column_text(row, 5);
    const char *series = (const char *)sqlite3_column_text(row, 6);
    if (!reader->codec)
        reader->codec = block_codec_create(&err);
    if (reader->codec && model && series && name_check(model, &err) == 0)
        record_row_decode(reader->codec, row, records, &count, &err);
    for (size_t i = 0; i < count; i++)
        if (record_batch_add(reader->records, model, series, &records[i], &err))
            break;
}

/* Samples and records never come from the same call. */
static bool has_enough(const struct salvage_reader *reader, const struct sample_batch *batch,
                       int64_t bytes)
{
    if (reader->position.table != RECORDS)
        return batch->bytes >= bytes;
    return batch->count > 0 || (int64_t)(reader->records->count * sizeof(struct record)) >= bytes;
}

/* Returns false if the rest of the table is of no use. */
static bool take_row(struct salvage_reader *reader, int64_t key, sqlite3_stmt *row,
                     struct sample_batch *batch)
{
    if (reader->position.table == SEGMENTS) {
        unpack_segment(reader, -key, row);
        return true;
    }
    if (reader->position.table == BLOCKS) {
        unpack_block(reader, key);
        return true;
    }
    if (reader->position.table == RECORDS) {
        unpack_records(reader, row);
        return true;
    }
    struct error err;
    const char *name = (const char *)sqlite3_column_text(reader->channels, 1);
    const struct sample sample = database_read_sample(row);
    return name && (!isfinite(sample.number) || sample_batch_add(batch, name, &sample, &err) == 0);
}

/* Returns 1 if there is enough for now, 0 at the end of the table, or -1 at some damage. */
static int read_on(struct salvage_reader *reader, struct sample_batch *batch, int64_t bytes)
{
    struct error err;
    sqlite3_stmt *query = query_from(reader, reader->position.from);
    int found = query != NULL;
    while (found == 1 && !has_enough(reader, batch, bytes) && reader->unpacked.count == 0 &&
           (found = database_step(&reader->reader.db, query, &err)) == 1) {
        const int64_t key = sqlite3_column_int64(query, 0);
        if (key < reader->position.from || key == INT64_MAX) {
            found = -1;
            break;
        }
        reader->position.from = key + 1;
        found = take_row(reader, key, query, batch);
    }
    sqlite3_reset(query);
    return found;
}

static bool reads_from(struct salvage_reader *reader, int64_t from)
{
    struct error err;
    sqlite3_stmt *query = query_from(reader, from);
    const int found = database_step(&reader->reader.db, query, &err);
    const bool reads = found == 0 || (found == 1 && sqlite3_column_int64(query, 0) >= from);
    sqlite3_reset(query);
    return reads;
}

/* Finds the end of the damage, by ever longer strides and then by halving. */
static bool skip_damage(struct salvage_reader *reader)
{
    int64_t bad = reader->position.from, good = time_add(bad, 1);
    for (int64_t stride = 1; !reads_from(reader, good); stride = time_add(stride, stride)) {
        if (good == INT64_MAX)
            return false;
        bad = good;
        good = time_add(good, stride);
    }
    while (good - bad > 1) {
        const int64_t middle = bad + (good - bad) / 2;
        if (reads_from(reader, middle))
            good = middle;
        else
            bad = middle;
    }
    reader->position.from = good;
    return good < INT64_MAX;
}

static void pass_on_unpacked(struct salvage_reader *reader, struct sample_batch *batch,
                             int64_t bytes)
{
    struct error err;
    struct sample_batch *unpacked = &reader->unpacked;
    while (reader->unpacked_done < unpacked->count && batch->bytes < bytes) {
        const struct batch_entry *entry = &unpacked->entries[reader->unpacked_done++];
        sample_batch_add(batch, unpacked->channels[entry->channel]->name, &entry->sample, &err);
    }
    if (reader->unpacked_done < unpacked->count)
        return;
    sample_batch_free(unpacked);
    reader->unpacked_done = 0;
}

void salvage_reader_read(struct salvage_reader *reader, struct sample_batch *batch,
                         struct record_batch *records, int64_t bytes)
{
    reader->records = records;
    if (!reader->has_begun)
        begin(reader);
    struct position saved = reader->position;
    if (reader->unpacked.count > 0) /* Part of the last row is still to come. */
        saved.from--;
    save_position(reader->folder, saved);
    while (!has_enough(reader, batch, bytes) && reader->position.table < TABLES) {
        if (reader->unpacked.count > 0) {
            pass_on_unpacked(reader, batch, bytes);
            continue;
        }
        const int found = read_on(reader, batch, bytes);
        if (found == 0 || (found < 0 && !skip_damage(reader)))
            next_table(reader);
    }
    char path[PATH_MAX];
    if (batch->count == 0 && records->count == 0)
        unlink(progress_path(reader->folder, path));
}

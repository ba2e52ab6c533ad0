#include "store/blocks.h"

#include <stdlib.h>

#include "base/times.h"
#include "store/lost_blocks.h"
#include "store/space.h"

#define CACHED_CHANNELS 32
#define KEY_BYTES 70             /* A block's row and index entry, without its frames. */
#define SMALLEST_SHARED 128      /* Bytes. A smaller frame of times stays in its block. */
#define SHARED_TIMES_SEARCHED 32 /* Channels that came together are packed one after another. */

/* A block's row, without its frames. An id of 0 is none. */
struct block_row {
    int64_t id, shared_times, bytes;
    struct block block;
};

/* The last block that was read of each channel. Its checksum tells whether it is still the one. */
struct block_cache {
    struct block_codec *codec;
    struct cached_block {
        struct block key;
        struct sample_list samples;
    } channels[CACHED_CHANNELS];
};

void block_cache_free(struct block_cache *cache)
{
    if (!cache)
        return;
    for (size_t i = 0; i < CACHED_CHANNELS; i++)
        sample_list_free(&cache->channels[i].samples);
    block_codec_free(cache->codec);
    free(cache);
}

static struct block_cache *cache_of(struct store_reader *reader, struct error *err)
{
    if (!reader->blocks)
        reader->blocks = calloc(1, sizeof *reader->blocks);
    if (!reader->blocks) {
        error_no_memory(err);
        return NULL;
    }
    if (!reader->blocks->codec)
        reader->blocks->codec = block_codec_create(err);
    return reader->blocks->codec ? reader->blocks : NULL;
}

#define ROWS "SELECT id, shared_times, bytes, channel, oldest, newest, count, checksum FROM block "
static const char row_by_id[] = ROWS "WHERE id = ?1";
static const char row_reaching[] = ROWS "WHERE channel = ?1 AND newest >= ?2 ORDER BY newest";
static const char row_before[] = ROWS "WHERE channel = ?1 AND newest < ?2 ORDER BY newest DESC";

static int read_row(struct database *db, const char *sql, int64_t key, int64_t time,
                    struct block_row *row, struct error *err)
{
    int64_t columns[8] = {0};
    const int found = database_row(db, sql, (int64_t[]){key, time}, columns, err);
    *row = (struct block_row){
        columns[0],
        columns[1],
        columns[2],
        {columns[3], columns[4], columns[5], columns[6], .checksum = (uint32_t)columns[7]},
    };
    return found < 0 ? -1 : 0;
}

/* Returns as block_decode(). */
static int decode(struct store_reader *reader, const struct block_row *row,
                  struct sample_list *list, struct error *err)
{
    static const char sql[] =
        "SELECT data, ifnull(times, frame), copy FROM block "
        "LEFT JOIN shared_times ON shared_times.id = block.shared_times WHERE block.id = ?1";
    sample_list_clear(list);
    struct block_cache *cache = cache_of(reader, err);
    sqlite3_stmt *query = cache ? database_bound(&reader->db, sql, &row->id, err) : NULL;
    const int found = database_step(&reader->db, query, err);
    if (found != 1)
        return found;
    struct block block = row->block;
    block.values = sqlite3_column_blob(query, 0);
    block.values_size = (size_t)sqlite3_column_bytes(query, 0);
    int result = 0;
    for (int column = 1; result == 0 && column <= 2; column++) {
        block.times = sqlite3_column_blob(query, column);
        block.times_size = (size_t)sqlite3_column_bytes(query, column);
        result = block_decode(cache->codec, &block, list, err);
    }
    sqlite3_reset(query);
    return result;
}

/* Returns as block_decode(). */
static int view_row(struct store_reader *reader, const struct block_row *row,
                    struct block_view *view, struct error *err)
{
    struct block_cache *cache = cache_of(reader, err);
    if (!cache)
        return -1;
    const struct block *key = &row->block;
    struct cached_block *cached = &cache->channels[(uint64_t)key->channel % CACHED_CHANNELS];
    if (cached->samples.count == 0 || cached->key.channel != key->channel ||
        cached->key.newest != key->newest || cached->key.checksum != key->checksum) {
        const int result = decode(reader, row, &cached->samples, err);
        if (result != 1)
            return result;
        cached->key = *key;
    }
    *view = (struct block_view){cached->samples.items, cached->samples.count, row->bytes};
    return 1;
}

int blocks_find(struct store_reader *reader, int64_t channel, struct span span, bool newest,
                struct block_view *view, struct error *err)
{
    struct database *db = &reader->db;
    struct block_row row;
    if (read_row(db, row_reaching, channel, newest ? span.to : span.from, &row, err))
        return -1;
    if (newest && (!row.id || row.block.oldest > span.to) &&
        read_row(db, row_before, channel, span.to, &row, err))
        return -1;
    while (row.id && row.block.newest >= span.from && row.block.oldest <= span.to) {
        const int result = view_row(reader, &row, view, err);
        if (result != 0)
            return result;
        const int64_t end = row.block.newest;
        if (suspect_report(db, (struct suspect){false, row.id}, err))
            return -1;
        if (!newest && end == INT64_MAX)
            break;
        if (read_row(db, newest ? row_before : row_reaching, channel, end + !newest, &row, err))
            return -1;
    }
    return 0;
}

int blocks_next_start(struct database *db, int64_t channel, int64_t from, int64_t *start,
                      struct error *err)
{
    struct block_row row;
    if (read_row(db, row_reaching, channel, from, &row, err))
        return -1;
    *start = row.id ? row.block.oldest : INT64_MAX;
    return 0;
}

int blocks_read(struct store_reader *reader, int64_t id, int64_t *channel, struct sample_list *list,
                struct error *err)
{
    struct block_row row;
    if (read_row(&reader->db, row_by_id, id, 0, &row, err))
        return -1;
    *channel = row.block.channel;
    return decode(reader, &row, list, err);
}

static int add_to_channel(struct database *db, int64_t channel, int64_t samples, int64_t bytes,
                          struct error *err)
{
    static const char sql[] =
        "UPDATE channel SET packed = packed + ?2, packed_bytes = packed_bytes + ?3 WHERE id = ?1";
    return database_run(db, sql, (int64_t[]){channel, samples, bytes}, err);
}

static int delete_row(struct database *db, const struct block_row *row, struct error *err)
{
    static const char leave[] = "UPDATE shared_times SET users = users - 1 WHERE id = ?1";
    static const char unused[] = "DELETE FROM shared_times WHERE id = ?1 AND users <= 0";
    if (row->shared_times && (database_run(db, leave, &row->shared_times, err) ||
                              database_run(db, unused, &row->shared_times, err)))
        return -1;
    if (database_run(db, "DELETE FROM block WHERE id = ?1", &row->id, err))
        return -1;
    return add_to_channel(db, row->block.channel, -row->block.count, -row->bytes, err);
}

/* The damage may lie in these very numbers. */
static int drop_damaged(struct database *db, struct block_row *row, struct error *err)
{
    if (row->block.count < 0 || row->block.count > BLOCK_SAMPLES)
        row->block.count = 0;
    if (row->bytes < 0)
        row->bytes = 0;
    const struct lost_block lost = {.channel_id = row->block.channel,
                                    .oldest = row->block.oldest,
                                    .newest = row->block.newest,
                                    .count = row->block.count};
    if (lost_block_record(db, &lost, err))
        return -1;
    return delete_row(db, row, err);
}

int blocks_drop_if_damaged(struct store_reader *reader, int64_t id, struct error *err)
{
    struct block_row row;
    struct sample_list list = {0};
    if (read_row(&reader->db, row_by_id, id, 0, &row, err))
        return -1;
    const int is_sound = row.id ? decode(reader, &row, &list, err) : 1;
    sample_list_free(&list);
    if (is_sound < 0)
        return -1;
    return is_sound ? 0 : drop_damaged(&reader->db, &row, err);
}

/* Finds or makes the row of the block's times, and counts one more user of it. */
static int share_times(struct block_edit *edit, const struct block *block, int64_t *id,
                       struct error *err)
{
    static const char search[] =
        "SELECT id FROM shared_times WHERE id > (SELECT max(id) FROM shared_times) - ?2 "
        "AND length(frame) = length(?1) AND frame = ?1";
    static const char join[] =
        "UPDATE shared_times SET users = users + 1, copy = frame WHERE id = ?1";
    struct database *db = &edit->reader->db;
    sqlite3_stmt *query = database_bound(db, search, (int64_t[]){0, SHARED_TIMES_SEARCHED}, err);
    if (!query)
        return -1;
    sqlite3_bind_blob64(query, 1, block->times, block->times_size, SQLITE_STATIC);
    const int found = database_step(db, query, err);
    if (found < 0)
        return -1;
    if (found) {
        *id = sqlite3_column_int64(query, 0);
        sqlite3_reset(query);
        return database_run(db, join, id, err);
    }
    sqlite3_stmt *insert =
        database_statement(db, "INSERT INTO shared_times(users, frame) VALUES(1, ?1)", err);
    if (!insert)
        return -1;
    sqlite3_bind_blob64(insert, 1, block->times, block->times_size, SQLITE_STATIC);
    if (database_step(db, insert, err))
        return -1;
    *id = sqlite3_last_insert_rowid(db->handle);
    edit->budget -= 2 * (int64_t)block->times_size;
    return 0;
}

static int insert_block(struct block_edit *edit, const struct block *block, struct error *err)
{
    static const char sql[] =
        "INSERT INTO block(shared_times, bytes, channel, oldest, newest, count, checksum, times, "
        "data) VALUES(nullif(?1, 0), ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9)";
    struct database *db = &edit->reader->db;
    int64_t shared = 0;
    if (block->times_size >= SMALLEST_SHARED && share_times(edit, block, &shared, err))
        return -1;
    /* Shared times count in full for each user, so that pruning treats all of them alike. */
    const int64_t bytes = KEY_BYTES + (int64_t)(block->times_size + block->values_size);
    const int64_t values[9] = {shared,        bytes,        block->channel, block->oldest,
                               block->newest, block->count, block->checksum};
    sqlite3_stmt *insert = database_bound(db, sql, values, err);
    if (!insert)
        return -1;
    sqlite3_bind_blob64(insert, 8, shared ? NULL : block->times, block->times_size, SQLITE_STATIC);
    sqlite3_bind_blob64(insert, 9, block->values, block->values_size, SQLITE_STATIC);
    if (database_step(db, insert, err))
        return -1;
    edit->budget -= SPACE_PAGE + (int64_t)block->values_size;
    return add_to_channel(db, block->channel, block->count, bytes, err);
}

static int insert_samples(struct block_edit *edit, const struct sample *samples, size_t count,
                          struct error *err)
{
    struct block_cache *cache = cache_of(edit->reader, err);
    if (!cache)
        return -1;
    for (size_t done = 0, part; done < count; done += part) {
        struct block block;
        part = block_fitting(samples + done, count - done);
        if (block_encode(cache->codec, edit->channel, samples + done, part, &block, err) ||
            insert_block(edit, &block, err))
            return -1;
    }
    return 0;
}

/* Takes a block out of the table, and leaves its samples in the list: none if it was damaged. */
static int take_out(struct block_edit *edit, struct block_row *row, struct sample_list *list,
                    struct error *err)
{
    const int is_sound = decode(edit->reader, row, list, err);
    if (is_sound < 0)
        return -1;
    edit->budget -= SPACE_SEEK; /* The pages that it overflows into are freed without a write. */
    if (!is_sound)
        return drop_damaged(&edit->reader->db, row, err);
    return delete_row(&edit->reader->db, row, err);
}

static int merge_into(struct block_edit *edit, struct block_row *row, const struct sample *samples,
                      size_t count, struct error *err)
{
    struct sample_list merged = {0};
    int result = take_out(edit, row, &merged, err);
    for (size_t i = 0; result == 0 && i < count; i++)
        result = sample_list_add(&merged, &samples[i], err);
    if (result == 0)
        result = sample_list_sort(&merged, err);
    if (result == 0)
        result = insert_samples(edit, merged.items, merged.count, err);
    sample_list_free(&merged);
    return result;
}

static bool takes_more(const struct block_edit *edit, const struct block_row *row, size_t count)
{
    return row->id && row->block.count < edit->small &&
           row->block.count + (int64_t)count <= BLOCK_SAMPLES;
}

/* Places the first samples: those that fall within one block, or between the same two. */
static int64_t merge_some(struct block_edit *edit, const struct sample *samples, size_t count,
                          struct error *err)
{
    struct database *db = &edit->reader->db;
    struct block_row next, previous;
    if (read_row(db, row_reaching, edit->channel, samples[0].time, &next, err))
        return -1;
    if (next.id && next.block.oldest <= samples[0].time) {
        count = block_fitting(samples, samples_until(samples, count, next.block.newest));
        return merge_into(edit, &next, samples, count, err) ? -1 : (int64_t)count;
    }
    if (next.id)
        count = samples_before(samples, count, next.block.oldest);
    const size_t part = block_fitting(samples, count);
    if (read_row(db, row_before, edit->channel, samples[0].time, &previous, err))
        return -1;
    int result;
    if (takes_more(edit, &previous, part))
        result = merge_into(edit, &previous, samples, part, err);
    else if (part == count && takes_more(edit, &next, part))
        result = merge_into(edit, &next, samples, part, err);
    else
        result = insert_samples(edit, samples, part, err);
    return result ? -1 : (int64_t)part;
}

int64_t blocks_merge(struct block_edit *edit, const struct sample *samples, size_t count,
                     struct error *err)
{
    size_t done = 0;
    while (done < count && (done == 0 || edit->budget > 0)) {
        const int64_t more = merge_some(edit, samples + done, count - done, err);
        if (more < 0)
            return -1;
        done += (size_t)more;
    }
    return (int64_t)done;
}

/* Writes back the samples of the list that lie in none of the spans. */
static int keep_the_rest(struct block_edit *edit, const struct sample_list *list,
                         const struct span *span, const struct span *end, struct error *err)
{
    struct sample_list rest = {0};
    int result = 0;
    for (size_t i = 0; result == 0 && i < list->count; i++) {
        while (span < end && span->to < list->items[i].time)
            span++;
        if (span == end || list->items[i].time < span->from)
            result = sample_list_add(&rest, &list->items[i], err);
    }
    for (size_t done = 0; result == 0 && done < rest.count;) {
        const int64_t more = merge_some(edit, rest.items + done, rest.count - done, err);
        result = more < 0 ? -1 : 0;
        done += (size_t)more;
    }
    sample_list_free(&rest);
    return result;
}

int blocks_erase(struct block_edit *edit, const struct span *spans, size_t count, struct error *err)
{
    struct sample_list list = {0};
    const struct span *span = spans, *end = spans + count;
    int result = 0;
    for (int64_t from = INT64_MIN; result == 0 && span < end;) {
        struct block_row row;
        from = from > span->from ? from : span->from;
        result = read_row(&edit->reader->db, row_reaching, edit->channel, from, &row, err);
        if (result || !row.id)
            break;
        if (row.block.oldest > span->to) {
            span++;
            continue;
        }
        if (take_out(edit, &row, &list, err) || keep_the_rest(edit, &list, span, end, err))
            result = -1;
        from = time_add(row.block.newest, 1);
        while (span < end && span->to <= row.block.newest)
            span++;
    }
    sample_list_free(&list);
    return result;
}

#include "store/cursor.h"

#include "base/array.h"
#include "base/names.h"
#include "store/blocks.h"
#include "store/owned_sample.h"
#include "store/schema.h"
#include "store/segments.h"

enum source {
    PLAIN,
    SEGMENTS,
    BLOCKS
};

/* SQLite merges the two ordered scans, and sorts nothing. */
#define PLAIN_ROWS                                                                                 \
    "SELECT time, value FROM settled WHERE channel = ?1 AND time BETWEEN ?2 AND ?3 UNION ALL "     \
    "SELECT time, value FROM arrival WHERE " ARRIVAL_OF_CHANNEL " AND time BETWEEN ?2 AND ?3 "     \
    "ORDER BY time"

#define SEGMENT_SAMPLE_BYTES 8

static struct run within(const struct sample *samples, size_t count, struct span span, double bytes)
{
    const size_t start = samples_before(samples, count, span.from);
    const size_t end = samples_until(samples, count, span.to);
    return start < end ? (struct run){samples + start, end - start, bytes} : (struct run){0};
}

/* `snapshot` asks for the channel's id and `flushed`. It is left on its row, which keeps SQLite's
 * read transaction open, so that no sample can move between the places while they are read. */
static int start(struct cursor *cursor, struct error *err)
{
    struct database *db = &cursor->reader->db;
    const int found = database_step(db, cursor->snapshot, err);
    if (found != 1)
        return found;
    cursor->channel = sqlite3_column_int64(cursor->snapshot, 0);
    const int64_t values[] = {cursor->channel, cursor->span.from, cursor->span.to};
    cursor->rows =
        database_bound(db, cursor->is_backward ? PLAIN_ROWS " DESC" : PLAIN_ROWS, values, err);
    if (!cursor->rows)
        return -1;
    cursor->has_rows = true;
    const int64_t flushed = sqlite3_column_int64(cursor->snapshot, 1);
    if (flushed == 0)
        return 0;
    struct buffered buffered;
    if (segments_read(cursor->reader, cursor->channel, flushed, INT64_MAX, &buffered, err))
        return -1;
    cursor->sources[SEGMENTS] =
        within(buffered.samples, buffered.count, cursor->span, SEGMENT_SAMPLE_BYTES);
    cursor->blocks_span = cursor->span;
    cursor->has_blocks = true;
    return 0;
}

int cursor_open(struct cursor *cursor, struct store_reader *reader, int64_t channel,
                struct span span, bool is_backward, struct error *err)
{
    *cursor = (struct cursor){.reader = reader, .is_backward = is_backward, .span = span};
    cursor->snapshot =
        database_bound(&reader->db, "SELECT id, flushed FROM channel WHERE id = ?1", &channel, err);
    return start(cursor, err);
}

int cursor_open_by_name(struct cursor *cursor, struct store_reader *reader, const char *channel,
                        struct span span, bool is_backward, struct error *err)
{
    *cursor = (struct cursor){.reader = reader, .is_backward = is_backward, .span = span};
    cursor->snapshot =
        database_statement(&reader->db, "SELECT id, flushed FROM channel WHERE name = ?1", err);
    if (!cursor->snapshot)
        return -1;
    char key[NAME_SIZE];
    name_key(channel, key);
    sqlite3_bind_text(cursor->snapshot, 1, key, -1, SQLITE_STATIC);
    return start(cursor, err);
}

/* Reads no further ahead than it has read so far, since most scans want only a few. A word ends the
 * run, because it lasts only until the next step. */
static int fetch_rows(struct cursor *cursor, struct error *err)
{
    if (!cursor->has_rows || cursor->sources[PLAIN].count > 0)
        return 0;
    const size_t wanted = cursor->rows_read < CURSOR_ROWS ? 1 + cursor->rows_read / 2 : CURSOR_ROWS;
    size_t count = 0;
    int64_t bytes = 0;
    int found = 1;
    while (count < wanted && (found = database_step(&cursor->reader->db, cursor->rows, err)) == 1) {
        struct sample *row = &cursor->plain[cursor->is_backward ? CURSOR_ROWS - 1 - count : count];
        *row = database_read_sample(cursor->rows);
        bytes += sample_stored_bytes(row);
        count++;
        if (row->kind == SAMPLE_WORD)
            break;
    }
    cursor->has_rows = found == 1;
    cursor->rows_read += count;
    if (count > 0)
        cursor->sources[PLAIN] =
            (struct run){cursor->plain + (cursor->is_backward ? CURSOR_ROWS - count : 0), count,
                         (double)bytes / (double)count};
    return found < 0 ? -1 : 0;
}

static int fetch_block(struct cursor *cursor, struct error *err)
{
    struct span *left = &cursor->blocks_span;
    while (cursor->has_blocks && cursor->sources[BLOCKS].count == 0) {
        struct block_view block;
        const int found =
            blocks_find(cursor->reader, cursor->channel, *left, cursor->is_backward, &block, err);
        cursor->has_blocks = false;
        if (found != 1)
            return found;
        cursor->sources[BLOCKS] =
            within(block.samples, block.count, *left, (double)block.bytes / (double)block.count);
        const int64_t oldest = block.samples[0].time, newest = block.samples[block.count - 1].time;
        cursor->has_blocks = cursor->is_backward ? oldest > left->from : newest < left->to;
        if (cursor->has_blocks && cursor->is_backward)
            left->to = oldest - 1;
        else if (cursor->has_blocks)
            left->from = newest + 1;
    }
    return 0;
}

static int64_t next_time(const struct cursor *cursor, const struct run *source)
{
    return source->samples[cursor->is_backward ? source->count - 1 : 0].time;
}

static bool comes_before(const struct cursor *cursor, int64_t time, int64_t other)
{
    return cursor->is_backward ? time > other : time < other;
}

/* How many of the source's samples come before that time, in the cursor's direction. */
static size_t count_before(const struct cursor *cursor, const struct run *source, int64_t time)
{
    if (cursor->is_backward)
        return source->count - samples_until(source->samples, source->count, time);
    return samples_before(source->samples, source->count, time);
}

static struct run take(const struct cursor *cursor, struct run *source, size_t count)
{
    source->count -= count;
    if (cursor->is_backward)
        return (struct run){source->samples + source->count, count, source->bytes};
    source->samples += count;
    return (struct run){source->samples - count, count, source->bytes};
}

int cursor_next(struct cursor *cursor, struct run *run, struct error *err)
{
    if (fetch_rows(cursor, err) || fetch_block(cursor, err))
        return -1;
    struct run *first = NULL, *end = cursor->sources + ARRAY_LENGTH(cursor->sources);
    for (struct run *source = cursor->sources; source < end; source++) {
        if (source->count > 0 &&
            (!first || comes_before(cursor, next_time(cursor, source), next_time(cursor, first))))
            first = source;
    }
    if (!first)
        return 0;

    /* The run ends where another source has a sample, and after one that hides another's. */
    size_t count = first->count;
    for (struct run *other = cursor->sources; other < end; other++) {
        if (other == first || other->count == 0)
            continue;
        size_t before = count_before(cursor, first, next_time(cursor, other));
        if (before == 0) {
            take(cursor, other, 1);
            before = 1;
        }
        count = before < count ? before : count;
    }
    *run = take(cursor, first, count);
    return 1;
}

void cursor_close(struct cursor *cursor)
{
    sqlite3_reset(cursor->rows);
    sqlite3_reset(cursor->snapshot);
    *cursor = (struct cursor){0};
}

void cursor_drop_caches(struct store_reader *reader)
{
    block_cache_free(reader->blocks);
    segment_cache_free(reader->segments);
    reader->blocks = NULL;
    reader->segments = NULL;
}

#include "store/segments.h"

#include <stdlib.h>

#include "base/array.h"
#include "store/lost_blocks.h"

#define CACHED_CHANNELS 32

/* Where one channel's entry lies in the cached group. */
struct link {
    uint32_t segment, offset;
    uint32_t next; /* The channel's next link + 1, or 0. */
};

struct cached_segment {
    int64_t number;
    size_t start, size;
};

/* One group's segments with an index by channel, and what was last picked out for each channel.
 * Numbers are never used twice, so the group's last tells whether either is still current. */
struct segment_cache {
    int64_t last_id; /* 0 if no group is here. */
    struct byte_writer bytes;
    struct cached_segment *segments;
    struct link *links;
    size_t segment_count, segment_capacity, link_count, link_capacity;
    uint32_t first[SEGMENT_SLOTS], last[SEGMENT_SLOTS]; /* Links + 1, or 0. */
    struct segment_group summary;

    struct cached_channel {
        int64_t channel, after, until;
        int64_t added, revisions;
        struct sample_list samples;
    } channels[CACHED_CHANNELS];
};

static int64_t segment_id(size_t group, int64_t number)
{
    return (int64_t)((uint64_t)group << SEGMENT_NUMBER_BITS) | number;
}

static size_t group_of(int64_t channel)
{
    return (size_t)channel / SEGMENT_SLOTS;
}

void segment_cache_free(struct segment_cache *cache)
{
    if (!cache)
        return;
    for (size_t i = 0; i < CACHED_CHANNELS; i++)
        sample_list_free(&cache->channels[i].samples);
    free(cache->bytes.data);
    free(cache->segments);
    free(cache->links);
    free(cache);
}

static void clear_summary(struct segment_group *group)
{
    *group = (struct segment_group){0};
    for (size_t slot = 0; slot < SEGMENT_SLOTS; slot++)
        group->newest[slot] = INT64_MIN;
}

static void summarise_entry(struct segment_group *group, size_t slot, size_t count, int64_t newest)
{
    group->samples += (int64_t)count;
    group->channels += group->newest[slot] == INT64_MIN;
    if (newest > group->newest[slot])
        group->newest[slot] = newest;
}

#define SEGMENTS "SELECT id, checksum, data FROM segment WHERE id BETWEEN ?1 AND ?2 ORDER BY id"

static bool is_sound(sqlite3_stmt *row)
{
    const void *data = sqlite3_column_blob(row, 2);
    const size_t size = (size_t)sqlite3_column_bytes(row, 2);
    return size > 0 && segment_checksum(sqlite3_column_int64(row, 0), data, size) ==
                           sqlite3_column_int64(row, 1);
}

static int add_link(struct segment_cache *cache, size_t slot, size_t offset, struct error *err)
{
    struct link *links =
        array_grow(cache->links, &cache->link_capacity, cache->link_count + 1, sizeof *links);
    if (!links)
        return error_no_memory(err);
    cache->links = links;
    links[cache->link_count++] =
        (struct link){(uint32_t)cache->segment_count - 1, (uint32_t)offset, 0};
    uint32_t *end = cache->first[slot] ? &links[cache->last[slot] - 1].next : &cache->first[slot];
    *end = cache->last[slot] = (uint32_t)cache->link_count;
    return 0;
}

static int cache_segment(struct segment_cache *cache, struct database *db, sqlite3_stmt *row,
                         struct error *err)
{
    const int64_t id = sqlite3_column_int64(row, 0);
    if (!is_sound(row))
        return suspect_report(db, (struct suspect){true, id}, err);
    const uint8_t *data = sqlite3_column_blob(row, 2);
    const size_t size = (size_t)sqlite3_column_bytes(row, 2);
    struct cached_segment *segments = array_grow(cache->segments, &cache->segment_capacity,
                                                 cache->segment_count + 1, sizeof *segments);
    if (!segments)
        return error_no_memory(err);
    cache->segments = segments;
    segments[cache->segment_count++] =
        (struct cached_segment){id & SEGMENT_LAST_NUMBER, cache->bytes.size, size};
    bytes_put(&cache->bytes, data, size);
    if (cache->bytes.has_failed)
        return error_no_memory(err);

    cache->summary.segments++;
    cache->summary.bytes += (int64_t)size;
    struct segment_entry entry;
    for (size_t offset = 0; offset < size; offset = entry.end) {
        if (segment_take(data, size, offset, &entry, NULL, err) != 1)
            return database_fail_damaged(db, "a segment makes no sense", err);
        if (add_link(cache, entry.slot, offset, err))
            return -1;
        summarise_entry(&cache->summary, entry.slot, entry.count, entry.newest);
    }
    return 0;
}

/* Makes the cache hold the group whose last segment this is. */
static int cache_group(struct segment_cache *cache, struct database *db, int64_t last_id,
                       struct error *err)
{
    if (cache->last_id == last_id)
        return 0;
    cache->last_id = 0;
    cache->bytes.size = cache->segment_count = cache->link_count = 0;
    cache->bytes.has_failed = false;
    memset(cache->first, 0, sizeof cache->first);
    clear_summary(&cache->summary);
    sqlite3_stmt *rows =
        database_bound(db, SEGMENTS, (int64_t[]){last_id & ~SEGMENT_LAST_NUMBER, last_id}, err);
    int found;
    while ((found = database_step(db, rows, err)) == 1 && cache_segment(cache, db, rows, err) == 0)
        continue;
    sqlite3_reset(rows);
    if (found != 0)
        return -1;
    cache->last_id = last_id;
    return 0;
}

/* Gives 0 for a group that is empty. Otherwise the reader then has a cache. */
static int find_last(struct store_reader *reader, size_t group, int64_t *id, struct error *err)
{
    static const char sql[] = "SELECT id FROM segment WHERE id BETWEEN ?1 AND ?2 ORDER BY id DESC";
    const int64_t ids[] = {segment_id(group, 0), segment_id(group, SEGMENT_LAST_NUMBER)};
    if (database_ask(&reader->db, sql, ids, id, err))
        return -1;
    if (*id && !reader->segments)
        reader->segments = calloc(1, sizeof *reader->segments);
    if (*id && !reader->segments) {
        error_no_memory(err);
        return -1;
    }
    return 0;
}

static int pick_out(const struct segment_cache *cache, struct cached_channel *picked,
                    struct error *err)
{
    sample_list_clear(&picked->samples);
    picked->added = picked->revisions = 0;
    uint32_t next = cache->first[(size_t)picked->channel % SEGMENT_SLOTS];
    for (; next; next = cache->links[next - 1].next) {
        const struct link *link = &cache->links[next - 1];
        const struct cached_segment *segment = &cache->segments[link->segment];
        struct segment_entry entry;
        if (segment->number <= picked->after || segment->number > picked->until)
            continue;
        if (segment_take(cache->bytes.data + segment->start, segment->size, link->offset, &entry,
                         &picked->samples, err) < 0)
            return -1;
        picked->added += (int64_t)entry.new_count;
        picked->revisions += (int64_t)entry.count;
    }
    return sample_list_sort(&picked->samples, err);
}

int segments_read(struct store_reader *reader, int64_t channel, int64_t after, int64_t until,
                  struct buffered *buffered, struct error *err)
{
    int64_t last_id;
    *buffered = (struct buffered){0};
    if (find_last(reader, group_of(channel), &last_id, err))
        return -1;
    if (until > (last_id & SEGMENT_LAST_NUMBER))
        until = last_id & SEGMENT_LAST_NUMBER;
    if (last_id == 0 || until <= after)
        return 0;
    struct segment_cache *cache = reader->segments;
    struct cached_channel *picked = &cache->channels[(size_t)channel % CACHED_CHANNELS];
    if (picked->channel != channel || picked->after != after || picked->until != until) {
        *picked = (struct cached_channel){channel, after, until, .samples = picked->samples};
        if (cache_group(cache, &reader->db, last_id, err) || pick_out(cache, picked, err)) {
            picked->channel = 0;
            return -1;
        }
    }
    *buffered = (struct buffered){picked->samples.items, picked->samples.count, picked->added,
                                  picked->revisions};
    return 0;
}

int segments_drop_damaged(struct database *db, int64_t from, int64_t to, struct error *err)
{
    sqlite3_stmt *rows = database_bound(db, SEGMENTS, (int64_t[]){from, to}, err);
    int found;
    while ((found = database_step(db, rows, err)) == 1) {
        const int64_t id = sqlite3_column_int64(rows, 0);
        if (!is_sound(rows) && (lost_block_record(db, &(struct lost_block){0}, err) ||
                                database_run(db, "DELETE FROM segment WHERE id = ?1", &id, err)))
            break;
    }
    sqlite3_reset(rows);
    return found == 0 ? 0 : -1;
}

int segments_delete(struct store_reader *reader, size_t group, int64_t until, struct error *err)
{
    const int64_t ids[] = {segment_id(group, 0), segment_id(group, until)};
    if (reader->segments)
        reader->segments->last_id = 0;
    if (segments_drop_damaged(&reader->db, ids[0], ids[1], err))
        return -1;
    return database_run(&reader->db, "DELETE FROM segment WHERE id BETWEEN ?1 AND ?2", ids, err);
}

/* Returns the group's summary, which it makes if need be, or NULL. */
static struct segment_group *summary_of(struct segment_log *log, size_t group, struct error *err)
{
    if (group >= log->group_count) {
        struct segment_group **groups =
            reallocarray(log->groups, group + 1, sizeof(struct segment_group *));
        if (!groups) {
            error_no_memory(err);
            return NULL;
        }
        log->groups = groups;
        while (log->group_count <= group)
            groups[log->group_count++] = NULL;
    }
    if (log->groups[group])
        return log->groups[group];
    log->groups[group] = malloc(sizeof(struct segment_group));
    if (log->groups[group])
        clear_summary(log->groups[group]);
    else
        error_no_memory(err);
    return log->groups[group];
}

int segment_log_recount(struct segment_log *log, struct store_reader *reader, size_t group,
                        struct error *err)
{
    int64_t last_id;
    struct segment_group *summary = summary_of(log, group, err);
    if (!summary || find_last(reader, group, &last_id, err) ||
        (last_id && cache_group(reader->segments, &reader->db, last_id, err)))
        return -1;
    log->bytes -= summary->bytes;
    if (last_id == 0) {
        free(summary);
        log->groups[group] = NULL;
        return 0;
    }
    *summary = reader->segments->summary;
    log->bytes += summary->bytes;
    if (log->number < (last_id & SEGMENT_LAST_NUMBER))
        log->number = last_id & SEGMENT_LAST_NUMBER;
    return 0;
}

int segment_log_load(struct segment_log *log, struct store_reader *reader, struct error *err)
{
    static const char next[] = "SELECT id FROM segment WHERE id > ?1 ORDER BY id";
    segment_log_free(log);
    if (database_integer(&reader->db, "SELECT ifnull(max(flushed), 1) FROM channel", &log->number,
                         err))
        return -1;
    for (int64_t id = 0;; id |= SEGMENT_LAST_NUMBER) {
        const int64_t after = id;
        if (database_ask(&reader->db, next, &after, &id, err))
            return -1;
        if (id <= after)
            return 0;
        if (segment_log_recount(log, reader, (size_t)(id >> SEGMENT_NUMBER_BITS), err))
            return -1;
    }
}

void segment_log_free(struct segment_log *log)
{
    for (size_t i = 0; i < log->group_count; i++)
        free(log->groups[i]);
    free(log->groups);
    free(log->pending.data);
    *log = (struct segment_log){0};
}

int64_t segment_log_newest(const struct segment_log *log, int64_t channel)
{
    const size_t group = group_of(channel);
    if (group >= log->group_count || !log->groups[group])
        return INT64_MIN;
    return log->groups[group]->newest[(size_t)channel % SEGMENT_SLOTS];
}

int segment_log_add(struct segment_log *log, struct database *db, int64_t channel,
                    const struct sample *samples, const bool *is_new, size_t count,
                    struct error *err)
{
    if (count == 0)
        return 0;
    if (log->pending_group != group_of(channel) && segment_log_finish(log, db, err))
        return -1;
    log->pending_group = group_of(channel);
    struct segment_group *summary = summary_of(log, log->pending_group, err);
    if (!summary)
        return -1;
    const size_t slot = (size_t)channel % SEGMENT_SLOTS;
    segment_put(&log->pending, slot, samples, is_new, count);
    summarise_entry(summary, slot, count, samples[count - 1].time);
    return log->pending.has_failed ? error_no_memory(err) : 0;
}

int segment_log_finish(struct segment_log *log, struct database *db, struct error *err)
{
    const struct byte_writer *segment = &log->pending;
    if (segment->size == 0)
        return 0;
    const int64_t id = segment_id(log->pending_group, ++log->number);
    const int64_t values[3] = {id, segment_checksum(id, segment->data, segment->size)};
    sqlite3_stmt *insert =
        database_bound(db, "INSERT INTO segment VALUES(?1, ?2, ?3)", values, err);
    if (insert)
        sqlite3_bind_blob64(insert, 3, segment->data, segment->size, SQLITE_STATIC);
    const int result = database_step(db, insert, err);
    log->groups[log->pending_group]->segments++;
    log->groups[log->pending_group]->bytes += (int64_t)segment->size;
    log->bytes += (int64_t)segment->size;
    segment_log_abandon(log);
    return result;
}

void segment_log_abandon(struct segment_log *log)
{
    free(log->pending.data);
    log->pending = (struct byte_writer){0};
}

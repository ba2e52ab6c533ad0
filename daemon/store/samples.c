#include "store/samples.h"

#include <stdlib.h>

#include "base/times.h"
#include "store/blocks.h"
#include "store/cursor.h"
#include "store/owned_sample.h"
#include "store/schema.h"
#include "store/store_private.h"

/* A channel that brings this many at once fills enough of a page, or of a block. */
#define BULK_PLAIN 64
#define BULK_PACKED 512
#define MOST_ERASED (INT64_C(1) << 20) /* In one transaction, however little room they take. */

/* One call of store_append(). The arrays have room for the batch's largest channel. */
struct appending {
    struct store *store;
    int64_t bytes;    /* Of the batch. */
    bool is_measured; /* Whether `spare` is known. */
    int64_t spare;    /* What may still be spent on passing the buffers by. */

    struct sample *packed; /* Of the channel at hand. Their words are the batch's. */
    bool *is_new;
    size_t packed_count;
};

/* What one channel has packed within the span of its new samples. */
struct overlap {
    int64_t channel;
    struct buffered buffered;
    struct block_view block; /* The last that was looked at. */
    int64_t next_block;      /* No block starts after that one and before this time. */
};

int samples_read_flushed(struct store *store, int64_t channel, int64_t *flushed, struct error *err)
{
    return database_ask(&store->reader.db, "SELECT flushed FROM channel WHERE id = ?1", &channel,
                        flushed, err);
}

/* Older entries with this id belong to a channel that is gone. */
int samples_start_packing(struct store *store, int64_t channel, struct error *err)
{
    struct database *db = &store->reader.db;
    bool is_packed;
    if (schema_view_is_packed(db, &is_packed, err) ||
        (!is_packed && schema_set_view(db, true, err)))
        return -1;
    return database_run(db, "UPDATE channel SET flushed = ?2 WHERE id = ?1",
                        (int64_t[]){channel, store->segments.number}, err);
}

/* Makes sure of the channel's row. The id may have been another's, which has no samples left. */
static int find_channel(struct database *db, const struct channel *channel, int64_t *flushed,
                        struct error *err)
{
    static const char *const statements[] = {
        "SELECT flushed FROM channel WHERE id = ?1 AND name = ?2",
        "INSERT OR REPLACE INTO channel(id, name) VALUES(?1, ?2)",
    };
    int found = 0;
    *flushed = 0;
    for (int i = 0; found == 0 && i < 2; i++) {
        sqlite3_stmt *statement = database_statement(db, statements[i], err);
        if (!statement)
            return -1;
        sqlite3_bind_int64(statement, 1, channel->id);
        sqlite3_bind_text(statement, 2, channel->name, -1, SQLITE_STATIC);
        found = database_step(db, statement, err);
        if (found == 1)
            *flushed = sqlite3_column_int64(statement, 0);
        sqlite3_reset(statement);
    }
    return found < 0 ? -1 : 0;
}

/* Returns 1 if a channel may pass the buffer by, or 0, or -1. */
static int may_bypass(struct appending *appending, size_t count, size_t bulk, struct error *err)
{
    if (count < bulk)
        return 0;
    if (!appending->is_measured &&
        space_spare(&appending->store->space, appending->bytes, &appending->spare, err))
        return -1;
    appending->is_measured = true;
    return appending->spare > 0;
}

static int append_plain(struct appending *appending, const struct entries *entries,
                        struct error *err)
{
    const int bypasses = may_bypass(appending, entries->count, BULK_PLAIN, err);
    if (bypasses < 0)
        return -1;
    appending->spare -= bypasses * SPACE_SEEK;
    return plain_append(&appending->store->plain, entries, bypasses, err);
}

static const struct sample *find_time(const struct sample *samples, size_t count, int64_t time)
{
    const size_t index = samples_before(samples, count, time);
    return index < count && samples[index].time == time ? &samples[index] : NULL;
}

/* Gives the packed sample with this time, or NULL. Ask for times that do not fall. */
static int find_packed(struct store_reader *reader, struct overlap *overlap, int64_t time,
                       const struct sample **found, struct error *err)
{
    struct block_view *block = &overlap->block;
    *found = find_time(overlap->buffered.samples, overlap->buffered.count, time);
    if (*found)
        return 0;
    if (time >= overlap->next_block) {
        *block = (struct block_view){0};
        const struct span moment = {time, time};
        if (blocks_find(reader, overlap->channel, moment, false, block, err) < 0)
            return -1;
        const int64_t end = block->count ? block->samples[block->count - 1].time : time;
        if (blocks_next_start(&reader->db, overlap->channel, time_add(end, 1), &overlap->next_block,
                              err))
            return -1;
    }
    *found = find_time(block->samples, block->count, time);
    return 0;
}

static void take_as_packed(struct appending *appending, struct batch_entry *entry,
                           const struct sample *old, bool only_adds)
{
    entry->outcome = old ? BATCH_REPLACED : BATCH_ADDED;
    if (old && (only_adds || sample_value_equal(old, &entry->sample))) {
        entry->outcome = BATCH_UNCHANGED;
        return;
    }
    appending->packed[appending->packed_count] = entry->sample;
    appending->is_new[appending->packed_count++] = !old;
}

/* Moves the entries that belong in the packed half to `packed`, and leaves the others. */
static int divide(struct appending *appending, struct entries *entries, struct overlap *overlap,
                  struct error *err)
{
    struct store *store = appending->store;
    struct database *db = &store->reader.db;
    const bool packs = store->packing.after == 0;
    const int has_plain = packs ? plain_has_sample(db, entries->channel, entries->span, err) : 0;
    if (has_plain < 0)
        return -1;
    size_t left = 0;
    appending->packed_count = 0;
    for (size_t i = 0; i < entries->count; i++) {
        struct batch_entry *entry = entries->items[i];
        const int64_t time = entry->sample.time;
        const struct sample *old = NULL;
        if (appending->packed_count && appending->packed[appending->packed_count - 1].time == time)
            old = &appending->packed[appending->packed_count - 1];
        else if (overlap && find_packed(&store->reader, overlap, time, &old, err))
            return -1;
        int is_plain = !old && !packs;
        if (!old && has_plain)
            is_plain = plain_has_sample(db, entries->channel, (struct span){time, time}, err);
        if (is_plain < 0)
            return -1;
        if (is_plain)
            entries->items[left++] = entry;
        else
            take_as_packed(appending, entry, old, entries->only_adds);
    }
    entries->count = left;
    return 0;
}

/* `are_apart` says that no packed sample lies within the span of these. */
static int append_packed(struct appending *appending, int64_t channel, bool are_apart,
                         struct error *err)
{
    struct store *store = appending->store;
    const size_t count = appending->packed_count;
    for (size_t i = 0; i < count; i++)
        are_apart &= appending->is_new[i];
    const int bypasses = are_apart ? may_bypass(appending, count, BULK_PACKED, err) : 0;
    if (bypasses < 0)
        return -1;
    if (!bypasses)
        return segment_log_add(&store->segments, &store->reader.db, channel, appending->packed,
                               appending->is_new, count, err);

    struct block_edit edit = {&store->reader, channel, BLOCK_SAMPLES, INT64_MAX};
    if (blocks_merge(&edit, appending->packed, count, err) < 0)
        return -1;
    /* The batch's bytes allow for plain rows, and blocks need far less. */
    appending->spare += (int64_t)count * SAMPLE_STORED_BYTES - (INT64_MAX - edit.budget);
    return channel_add_counts(&store->reader.db, channel, (int64_t)count, (int64_t)count, err);
}

static int compare_entries(const void *left, const void *right)
{
    const struct batch_entry *a = *(struct batch_entry *const *)left;
    const struct batch_entry *b = *(struct batch_entry *const *)right;
    if (a->sample.time != b->sample.time)
        return a->sample.time < b->sample.time ? -1 : 1;
    return (a > b) - (a < b);
}

static int append_channel(struct appending *appending, const struct channel *channel,
                          struct entries *entries, struct error *err)
{
    struct store *store = appending->store;
    struct overlap overlap = {channel->id, .next_block = INT64_MAX};
    int64_t flushed;
    if (find_channel(&store->reader.db, channel, &flushed, err))
        return -1;
    if (flushed && blocks_next_start(&store->reader.db, channel->id, entries->span.from,
                                     &overlap.next_block, err))
        return -1;
    if (flushed && entries->span.from <= segment_log_newest(&store->segments, channel->id) &&
        segments_read(&store->reader, channel->id, flushed, INT64_MAX, &overlap.buffered, err))
        return -1;
    const struct buffered *buffered = &overlap.buffered;
    const bool overlaps = overlap.next_block <= entries->span.to ||
                          samples_before(buffered->samples, buffered->count, entries->span.from) <
                              samples_until(buffered->samples, buffered->count, entries->span.to);
    if (!overlaps && store->packing.after != 0)
        return append_plain(appending, entries, err);

    if (entries->is_disordered)
        qsort(entries->items, entries->count, sizeof(struct batch_entry *), compare_entries);
    if (divide(appending, entries, overlaps ? &overlap : NULL, err))
        return -1;
    if (!flushed && appending->packed_count > 0 && samples_start_packing(store, channel->id, err))
        return -1;
    if (append_packed(appending, channel->id, !overlaps, err))
        return -1;
    return append_plain(appending, entries, err);
}

static int compare_channels(const void *left, const void *right)
{
    const int64_t a = (*(struct batch_channel *const *)left)->channel->id;
    const int64_t b = (*(struct batch_channel *const *)right)->channel->id;
    return (a > b) - (a < b);
}

/* A counting sort, which keeps each channel's entries in their order. `ends` is by the channel's
 * index in the batch. Returns the most entries that one channel has. */
static size_t sort_by_channel(struct sample_batch *batch, struct batch_channel **channels,
                              size_t *ends, struct batch_entry **sorted)
{
    size_t start = 0, most = 0;
    for (size_t i = 0; i < batch->channel_count; i++) {
        channels[i] = batch->channels[i];
        ends[i] = start;
        start += channels[i]->count;
        most = channels[i]->count > most ? channels[i]->count : most;
    }
    for (size_t i = 0; i < batch->count; i++)
        sorted[ends[batch->entries[i].channel]++] = &batch->entries[i];
    qsort(channels, batch->channel_count, sizeof(struct batch_channel *), compare_channels);
    return most;
}

int store_append(struct store *store, struct sample_batch *batch, struct error *err)
{
    if (batch->count == 0)
        return 0;
    int result = -1;
    struct appending appending = {.store = store, .bytes = batch->bytes};
    struct batch_channel **channels = calloc(batch->channel_count, sizeof(struct batch_channel *));
    struct batch_entry **sorted = calloc(batch->count, sizeof(struct batch_entry *));
    size_t *ends = calloc(batch->channel_count, sizeof *ends);
    if (channels && sorted && ends) {
        const size_t most = sort_by_channel(batch, channels, ends, sorted);
        appending.packed = reallocarray(NULL, most + 1, sizeof *appending.packed);
        appending.is_new = malloc(most + 1);
    }
    if (!appending.packed || !appending.is_new) {
        error_no_memory(err);
        goto done;
    }
    for (size_t i = 0; i < batch->channel_count; i++) {
        const struct batch_channel *named = channels[i];
        struct entries entries = {
            .channel = named->channel->id,
            .items = sorted + ends[named->index] - named->count,
            .count = named->count,
            .span = {named->first, named->last},
            .is_disordered = named->is_disordered,
            .only_adds = batch->only_adds,
        };
        if (append_channel(&appending, named->channel, &entries, err))
            goto done;
    }
    if (plain_finish(&store->plain, batch->only_adds, err) == 0)
        result = segment_log_finish(&store->segments, &store->reader.db, err);
done:
    store->plain.queue_count = 0;
    segment_log_abandon(&store->segments);
    free(appending.packed);
    free(appending.is_new);
    free(channels);
    free(sorted);
    free(ends);
    return result;
}

/* Segments are shared with other channels, so they stay. The channel's entries stop counting, and
 * the samples that are left go into a new segment. */
static int erase_buffered(struct store *store, int64_t channel, int64_t flushed,
                          const struct span *span, size_t span_count, struct error *err)
{
    struct database *db = &store->reader.db;
    const struct span *end = span + span_count;
    struct buffered buffered;
    if (span->from > segment_log_newest(&store->segments, channel))
        return 0;
    if (segments_read(&store->reader, channel, flushed, INT64_MAX, &buffered, err))
        return -1;
    struct sample *left = calloc(buffered.count + 1, sizeof *left);
    if (!left)
        return error_no_memory(err);
    int64_t count = 0;
    for (size_t i = 0; i < buffered.count; i++) {
        while (span < end && span->to < buffered.samples[i].time)
            span++;
        if (span == end || buffered.samples[i].time < span->from)
            left[count++] = buffered.samples[i];
    }
    int result = 0;
    if (count < (int64_t)buffered.count &&
        (samples_start_packing(store, channel, err) ||
         channel_add_counts(db, channel, buffered.added - count, buffered.revisions - count, err) ||
         segment_log_add(&store->segments, db, channel, left, NULL, (size_t)count, err) ||
         segment_log_finish(&store->segments, db, err)))
        result = -1;
    segment_log_abandon(&store->segments);
    free(left);
    return result;
}

int samples_erase(struct store *store, struct erasure *erasure, const struct span *spans,
                  size_t span_count, int64_t samples, int64_t *budget, struct error *err)
{
    struct database *db = &store->reader.db;
    const int64_t channel = erasure->channel;
    int64_t flushed, arrived = 0;
    if (span_count == 0)
        return 0;
    for (size_t i = 0; i < span_count; i++) {
        if (plain_erase(db, channel, spans[i], &arrived, err))
            return -1;
    }
    struct block_edit edit = {&store->reader, channel, BLOCK_SAMPLES, *budget};
    if (samples_read_flushed(store, channel, &flushed, err))
        return -1;
    if (flushed && (erase_buffered(store, channel, flushed, spans, span_count, err) ||
                    blocks_erase(&edit, spans, span_count, err)))
        return -1;
    *budget = edit.budget - SPACE_SEEK;
    erasure->count += samples;
    return channel_add_counts(db, channel, arrived - samples,
                              arrived + (erasure->is_routine ? 0 : samples), err);
}

/* Leaves *end alone if the channel has no samples. */
static int read_end(struct store *store, int64_t channel, bool is_newest, struct sample *end,
                    struct error *err)
{
    struct cursor cursor;
    struct run run;
    const struct span always = {INT64_MIN, INT64_MAX};
    int found = -1;
    if (cursor_open(&cursor, &store->reader, channel, always, is_newest, err) == 0)
        found = cursor_next(&cursor, &run, err);
    if (found == 1) {
        const struct sample *sample = &run.samples[is_newest ? run.count - 1 : 0];
        if (!is_newest || sample_copy(end, sample))
            *end = (struct sample){.time = sample->time, .kind = SAMPLE_GAP};
    }
    cursor_close(&cursor);
    return found < 0 ? -1 : 0;
}

int samples_find_ends(struct store *store, struct erasure *erasure, struct error *err)
{
    struct sample first = {.time = INT64_MAX};
    erasure->newest = (struct sample){.time = INT64_MIN};
    if (read_end(store, erasure->channel, false, &first, err))
        return -1;
    erasure->first = first.time;
    if (first.time != INT64_MAX)
        return read_end(store, erasure->channel, true, &erasure->newest, err);

    /* Only damaged blocks can be left, and the next channel with this id must not find them. */
    struct block_edit edit = {.reader = &store->reader, .channel = erasure->channel};
    if (store->pruning)
        store->forget_channel(store->pruning, erasure->channel);
    if (blocks_erase(&edit, &(struct span){INT64_MIN, INT64_MAX}, 1, err))
        return -1;
    return database_run(&store->reader.db, "DELETE FROM channel WHERE id = ?1", &erasure->channel,
                        err);
}

/* Counts the oldest samples of the span, and ends it after as many as suit one transaction. */
static int limit_span(struct store *store, int64_t channel, struct span *span, int64_t *samples,
                      struct error *err)
{
    struct cursor cursor;
    struct run run;
    double budget = (double)space_slice(&store->space);
    int64_t last = span->to;
    int found = cursor_open(&cursor, &store->reader, channel, *span, false, err);
    *samples = 0;
    while (found >= 0 && (found = cursor_next(&cursor, &run, err)) == 1) {
        if (budget <= 0 || *samples >= MOST_ERASED) {
            span->to = last;
            break;
        }
        budget -= (double)run.count * run.bytes;
        *samples += (int64_t)run.count;
        last = run.samples[run.count - 1].time;
    }
    cursor_close(&cursor);
    return found < 0 ? -1 : 0;
}

int store_erase(struct store *store, struct erasure *erasure, struct error *err)
{
    struct span span = {erasure->from, erasure->to};
    int64_t samples, budget = 0;
    if (limit_span(store, erasure->channel, &span, &samples, err))
        return -1;
    erasure->count = 0;
    erasure->reached = span.to;
    store->gives_space_back |= !erasure->is_routine;
    store->packing.must_review |= !erasure->is_routine;
    if (samples_erase(store, erasure, &span, 1, samples, &budget, err))
        return -1;
    return samples_find_ends(store, erasure, err);
}

#include "store/packing.h"

#include <math.h>

#include "base/times.h"
#include "store/blocks.h"
#include "store/owned_sample.h"
#include "store/samples.h"
#include "store/schema.h"
#include "store/store_private.h"

/* A flush writes about three pages for each channel. With this many samples to share that, a group
 * is due, and they make a block of their own. */
#define FLUSH_SAMPLES 512
/* So is one whose commits have cost more than a flush would, since readers open every segment. */
#define FEWEST_SEGMENTS 256
#define SEGMENTS_FOR_A_CHANNEL 4
/* Readers hold one group in memory, and each start reads all of them. */
#define MOST_GROUP_BYTES (INT64_C(4) << 20)
#define MOST_BYTES (INT64_C(64) << 20)
#define PART_OF_DATABASE 16

/* So few channels wear the disk by their commits and not by their blocks, so those are filled. */
#define FEW_CHANNELS 64

#define AGE_PERIODS 8
#define MOST_AGED 65536 /* Rows in one step. */

void packing_configure(struct store *store, int64_t pack_after)
{
    store->packing.after = pack_after;
    store->packing.must_review = true;
    store->packing.idle_at = INT64_MIN;
    store->plain.age_period = pack_after < 0 ? 0 : pack_after / AGE_PERIODS + SECOND;
}

/* With packing off, the view is plain again once the last packed sample has gone. */
static int review_view(struct store *store, struct error *err)
{
    struct database *db = &store->reader.db;
    int64_t has_blocks;
    bool is_packed;
    if (schema_view_is_packed(db, &is_packed, err) ||
        database_integer(db, "SELECT EXISTS (SELECT 1 FROM block)", &has_blocks, err))
        return -1;
    store->packing.drains = store->segments.bytes > 0;
    if (!is_packed || has_blocks || store->packing.drains)
        return 0;
    if (database_run(db, "UPDATE channel SET flushed = NULL WHERE flushed NOT NULL", NULL, err))
        return -1;
    return schema_set_view(db, false, err);
}

/* While packing is on, `age` covers every settled row. So if it is empty, packing was off. */
int packing_review(struct store *store, struct error *err)
{
    struct database *db = &store->reader.db;
    int64_t has_ages;
    store->packing.must_review = store->packing.drains = false;
    if (database_integer(db, "SELECT EXISTS (SELECT 1 FROM age)", &has_ages, err))
        return -1;
    if (store->packing.after >= 0)
        return has_ages ? 0 : plain_note_all_ages(&store->plain, err);
    if (has_ages && database_execute(db, "DELETE FROM age", err))
        return -1;
    return review_view(store, err);
}

static double pressure_of(const struct segment_group *group)
{
    const double channels = fmax(1, (double)group->channels);
    const double segments = fmax(FEWEST_SEGMENTS, SEGMENTS_FOR_A_CHANNEL * channels);
    return fmax(fmax((double)group->samples / (FLUSH_SAMPLES * channels),
                     (double)group->segments / segments),
                (double)group->bytes / (double)MOST_GROUP_BYTES);
}

/* When all together take too much, the largest is the one to flush. */
static double find_fullest(const struct store *store, size_t *fullest)
{
    const struct segment_log *log = &store->segments;
    const double allowed =
        fmin((double)MOST_BYTES, (double)store->space.database / PART_OF_DATABASE);
    const double overall = fmax((double)log->bytes / allowed, store->packing.drains);
    double highest = 0;
    int64_t most_bytes = -1;
    size_t largest = 0;
    *fullest = 0;
    for (size_t i = 0; i < log->group_count; i++) {
        if (!log->groups[i])
            continue;
        if (pressure_of(log->groups[i]) > highest) {
            highest = pressure_of(log->groups[i]);
            *fullest = i;
        }
        if (log->groups[i]->bytes > most_bytes) {
            most_bytes = log->groups[i]->bytes;
            largest = i;
        }
    }
    if (most_bytes < 0 || highest >= overall)
        return highest;
    *fullest = largest;
    return overall;
}

double packing_flush_pressure(const struct store *store)
{
    size_t group;
    return fmax(find_fullest(store, &group), store->packing.flush.until != 0);
}

/* Moves the flush on to the next slot, unless the budget ends first. */
static int flush_slot(struct store *store, struct block_edit *edit, struct error *err)
{
    static const char done[] = "UPDATE channel SET flushed = ?2, count = count + ?3, "
                               "revision = revision + ?4 WHERE id = ?1";
    struct flush *flush = &store->packing.flush;
    struct buffered buffered = {0};
    int64_t flushed = 0;
    edit->channel = (int64_t)(flush->group * SEGMENT_SLOTS + flush->slot);
    if (segment_log_newest(&store->segments, edit->channel) > INT64_MIN &&
        samples_read_flushed(store, edit->channel, &flushed, err))
        return -1;
    if (flushed &&
        segments_read(&store->reader, edit->channel, flushed, flush->until, &buffered, err))
        return -1;
    if (buffered.count > 0) {
        const size_t start = samples_before(buffered.samples, buffered.count, flush->from);
        const int64_t merged =
            blocks_merge(edit, buffered.samples + start, buffered.count - start, err);
        if (merged < 0)
            return -1;
        if (start + (size_t)merged < buffered.count) {
            flush->from = buffered.samples[start + (size_t)merged].time;
            return 0;
        }
        const int64_t values[] = {edit->channel, flush->until, buffered.added, buffered.revisions};
        if (database_run(&store->reader.db, done, values, err))
            return -1;
    }
    flush->slot++;
    flush->from = INT64_MIN;
    return 0;
}

int packing_flush(struct store *store, struct error *err)
{
    struct flush *flush = &store->packing.flush;
    if (flush->until == 0) {
        *flush = (struct flush){.until = store->segments.number, .from = INT64_MIN};
        find_fullest(store, &flush->group);
    }
    const bool has_few = store->segments.groups[flush->group]->channels <= FEW_CHANNELS;
    struct block_edit edit = {&store->reader, .small = has_few ? BLOCK_SAMPLES : FLUSH_SAMPLES / 2,
                              .budget = 2 * space_slice(&store->space)};
    while (flush->slot < SEGMENT_SLOTS && edit.budget > 0) {
        if (flush_slot(store, &edit, err))
            return -1;
    }
    if (flush->slot < SEGMENT_SLOTS)
        return 0;
    return segments_delete(&store->reader, flush->group, flush->until, err);
}

int packing_end_flush_step(struct store *store, struct error *err)
{
    struct packing *packing = &store->packing;
    if (packing->flush.slot < SEGMENT_SLOTS)
        return 0;
    packing->flush.until = 0;
    if (segment_log_recount(&store->segments, &store->reader, packing->flush.group, err))
        return -1;
    packing->must_review |= packing->drains && store->segments.bytes == 0;
    return 0;
}

/* Settling a bank early wears the disk, so it is not done more than once an hour. */
int64_t packing_settles_since(const struct store *store)
{
    const struct packing *packing = &store->packing;
    if (packing->after <= 0)
        return packing->after == 0 ? INT64_MAX : INT64_MIN;
    return time_add(packing->now, -(packing->after > HOUR ? packing->after : HOUR));
}

enum age_column {
    PERIOD,
    CHANNEL,
    NEWEST,
    AGE_COLUMNS
};

/* A note from the future was made while the clock was wrong, and counts as old. */
static int find_aged(struct store *store, int64_t age[AGE_COLUMNS], struct error *err)
{
    static const char sql[] =
        "SELECT period, channel, newest FROM age WHERE period <= ?1 AND stored <= ?1 UNION ALL "
        "SELECT period, channel, newest FROM age WHERE period > ?2";
    const struct packing *packing = &store->packing;
    const int64_t times[] = {packing->after ? time_add(packing->now, -packing->after) : INT64_MAX,
                             time_add(packing->now, DAY)};
    return database_row(&store->reader.db, sql, times, age, err);
}

int packing_has_aged(struct store *store, struct error *err)
{
    struct packing *packing = &store->packing;
    int64_t age[AGE_COLUMNS];
    if (packing->after < 0 || (packing->after > 0 && packing->idle_at == packing->now / SECOND))
        return 0;
    const int found = find_aged(store, age, err);
    packing->idle_at = found ? INT64_MIN : packing->now / SECOND;
    return found;
}

/* Reads a channel's oldest settled rows up to the note's, until they take `budget` bytes. Returns 1
 * if there may be more, or 0, or -1. */
static int read_aged(struct database *db, const int64_t *age, int64_t budget,
                     struct sample_list *rows, struct error *err)
{
    sqlite3_stmt *query = database_bound(
        db, "SELECT time, value FROM settled WHERE channel = ?1 AND time <= ?2 ORDER BY time",
        age + CHANNEL, err);
    int found;
    while ((found = database_step(db, query, err)) == 1 && budget > 0 && rows->count < MOST_AGED) {
        const struct sample sample = database_read_sample(query);
        budget -= sample_stored_bytes(&sample);
        if (sample.kind == SAMPLE_NUMBER && !isfinite(sample.number))
            found = database_fail_damaged(db, "a sample is not finite", err);
        if (found < 0 || sample_list_add(rows, &sample, err)) {
            found = -1;
            break;
        }
    }
    sqlite3_reset(query);
    return found;
}

/* Returns 1 if all of the rows have moved, or 0, or -1. */
static int move_rows(struct store *store, struct block_edit *edit, const struct sample_list *rows,
                     struct error *err)
{
    int64_t flushed;
    if (rows->count == 0)
        return 1;
    if (samples_read_flushed(store, edit->channel, &flushed, err) ||
        (!flushed && samples_start_packing(store, edit->channel, err)))
        return -1;
    const int64_t moved = blocks_merge(edit, rows->items, rows->count, err);
    if (moved < 0 ||
        database_run(&store->reader.db, "DELETE FROM settled WHERE channel = ?1 AND time <= ?2",
                     (int64_t[]){edit->channel, rows->items[moved - 1].time}, err))
        return -1;
    edit->budget -= SPACE_SEEK;
    for (int64_t i = 0; i < moved; i++)
        edit->budget -= sample_stored_bytes(&rows->items[i]);
    return (size_t)moved == rows->count;
}

int packing_pack_aged(struct store *store, struct error *err)
{
    struct database *db = &store->reader.db;
    struct block_edit edit = {&store->reader, .small = BLOCK_SAMPLES,
                              .budget = space_slice(&store->space)};
    struct sample_list rows = {0};
    int64_t age[AGE_COLUMNS];
    int result = 0;
    while (result >= 0 && edit.budget > 0 && (result = find_aged(store, age, err)) == 1) {
        sample_list_clear(&rows);
        edit.channel = age[CHANNEL];
        edit.budget -= SAMPLE_STORED_BYTES;
        const int has_more = read_aged(db, age, edit.budget + SAMPLE_STORED_BYTES, &rows, err);
        result = has_more < 0 ? -1 : move_rows(store, &edit, &rows, err);
        if (result == 1 && !has_more)
            result =
                database_run(db, "DELETE FROM age WHERE period = ?1 AND channel = ?2", age, err);
    }
    sample_list_free(&rows);
    return result < 0 ? -1 : 0;
}

#include "samples/cache.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

#include "base/array.h"
#include "base/name_map.h"
#include "base/times.h"
#include "store/owned_sample.h"

/* Of one channel. */
#define MOST_SAMPLES 65536
#define FEWEST_SAMPLES 4
/* Kept beyond the reach, for a prediction of a moment that has just passed. */
#define SLACK SECOND

/* One batch may move this many samples, in about a millisecond. A late one moves all that are
 * newer, and adding any costs as much as MOVES_IN_AN_INSERT. */
#define MOST_MOVES 200000
#define MOVES_IN_AN_INSERT 5

#define VISITS_UNDER_LOCK 256 /* So the owner waits some microseconds at most. */

struct tail {
    int64_t reach;
    int64_t lead; /* How far ahead of the clock it is read, or 0 if it does not hold the future. */
    int64_t known_after, known_until; /* Every stored sample in this span is here. */
    struct sample *samples;           /* Oldest first, from `start` to `end`. */
    size_t start, end, capacity;
    char name[];
};

struct cache {
    struct name_map tails;
    size_t budget;
    int64_t runs_out_at; /* When the first tail is read beyond its `known_until`. */
    atomic_size_t references;
    pthread_mutex_t lock; /* Over the tails' samples, for their writer and for other threads. */
};

struct cache *cache_create(size_t budget, struct error *err)
{
    struct cache *cache = calloc(1, sizeof *cache);
    if (cache)
        *cache = (struct cache){.budget = budget,
                                .runs_out_at = INT64_MAX,
                                .references = 1,
                                .lock = PTHREAD_MUTEX_INITIALIZER};
    else
        error_no_memory(err);
    return cache;
}

static void drop_oldest(struct tail *tail)
{
    tail->known_after = tail->samples[tail->start].time;
    sample_release(&tail->samples[tail->start++]);
}

static void drop_all(struct tail *tail)
{
    while (tail->start < tail->end)
        drop_oldest(tail);
}

static void free_tail(void *value)
{
    struct tail *tail = value;
    drop_all(tail);
    free(tail->samples);
    free(tail);
}

struct cache *cache_share(struct cache *cache)
{
    cache->references++;
    return cache;
}

static void destroy(struct cache *cache)
{
    name_map_clear(&cache->tails, free_tail);
    free(cache);
}

void cache_free(struct cache *cache)
{
    if (cache && --cache->references == 0)
        destroy(cache);
}

static int track_channel(struct cache *cache, const char *name, int64_t reach, int64_t lead,
                         struct error *err)
{
    struct tail *tail = name_map_get(&cache->tails, name);
    if (!tail) {
        const size_t name_size = strlen(name) + 1;
        tail = calloc(1, sizeof *tail + name_size);
        if (!tail || name_map_put(&cache->tails, name, tail, err)) {
            free(tail);
            return error_no_memory(err);
        }
        memcpy(tail->name, name, name_size);
        tail->known_after = INT64_MIN;
        tail->known_until = INT64_MAX;
    }
    if (reach > tail->reach)
        tail->reach = reach;
    if (lead > tail->lead)
        tail->lead = lead;
    return 0;
}

static int64_t lead_of(const struct channel_need *need, const struct settings *settings)
{
    if (need->source->nearest < 0)
        return CACHE_AHEAD - need->source->nearest;
    return settings_ahead(settings, need->name) > 0 ? CACHE_AHEAD : 0;
}

int cache_track(struct cache *cache, const struct feature_spec *spec,
                const struct settings *settings, struct error *err)
{
    for (const struct channel_need *need = spec->needs;
         need != ARRAY_END(spec->needs, spec->need_count); need++)
        if (need->source->reach > 0 &&
            track_channel(cache, need->name, need->source->reach, lead_of(need, settings), err))
            return -1;
    return 0;
}

struct cache *cache_create_like(const struct cache *cache, struct error *err)
{
    struct cache *copy = cache_create(cache->budget, err);
    size_t cursor = 0;
    for (const struct tail *tail; copy && (tail = name_map_next(&cache->tails, &cursor));) {
        if (track_channel(copy, tail->name, tail->reach, tail->lead, err)) {
            destroy(copy);
            return NULL;
        }
    }
    return copy;
}

bool cache_covers(const struct cache *cache, const struct feature_spec *spec,
                  const struct settings *settings)
{
    for (const struct channel_need *need = spec->needs;
         need != ARRAY_END(spec->needs, spec->need_count); need++) {
        const struct tail *tail = name_map_get(&cache->tails, need->name);
        if (need->source->reach > 0 &&
            (!tail || tail->reach < need->source->reach || tail->lead < lead_of(need, settings)))
            return false;
    }
    return true;
}

bool cache_covers_all(const struct cache *cache, const struct cache *other)
{
    size_t cursor = 0;
    for (const struct tail *wanted; (wanted = name_map_next(&other->tails, &cursor));) {
        const struct tail *tail = name_map_get(&cache->tails, wanted->name);
        if (!tail || tail->reach < wanted->reach || tail->lead < wanted->lead)
            return false;
    }
    return true;
}

static size_t share_of_budget(const struct cache *cache)
{
    const size_t share = cache->budget / cache->tails.count;
    return share > MOST_SAMPLES ? MOST_SAMPLES : share < FEWEST_SAMPLES ? FEWEST_SAMPLES : share;
}

/* Of the samples up to this time only the last is kept, which gives a silent channel its age. */
static int64_t stale_until(const struct tail *tail, int64_t now)
{
    return time_add(time_add(now, -tail->reach), -SLACK);
}

/* A tail that cannot hold all of the future keeps it up to this time: twice what is read, so that
 * it lasts a while. */
static int64_t near_future(const struct tail *tail, int64_t now)
{
    return time_add(now, 2 * tail->lead);
}

static void forget_after(struct cache *cache, struct tail *tail, int64_t time)
{
    while (tail->start < tail->end && tail->samples[tail->end - 1].time > time)
        sample_release(&tail->samples[--tail->end]);
    if (time < tail->known_until)
        tail->known_until = time;
    if (time_add(time, -tail->lead) < cache->runs_out_at)
        cache->runs_out_at = time_add(time, -tail->lead);
}

bool cache_is_running_out(const struct cache *cache, int64_t now)
{
    return now > cache->runs_out_at;
}

/* The latest time of a sample that the tail takes. */
static int64_t held_until(const struct tail *tail, int64_t now)
{
    return tail->lead > 0 ? tail->known_until : time_add(now, CACHE_AHEAD);
}

static int make_room(struct tail *tail)
{
    const size_t count = tail->end - tail->start;
    if (tail->end == tail->capacity && tail->start > count / 4) {
        memmove(tail->samples, tail->samples + tail->start, count * sizeof *tail->samples);
        tail->start = 0;
        tail->end = count;
    }
    struct sample *samples =
        array_grow(tail->samples, &tail->capacity, tail->end + 1, sizeof *samples);
    if (!samples)
        return -1;
    tail->samples = samples;
    return 0;
}

struct filling {
    struct tail *tail;
    size_t limit;
    int64_t stale_until;
};

static bool fill_with(void *context, const struct sample *sample)
{
    const struct filling *filling = context;
    struct tail *tail = filling->tail;
    const bool enough =
        tail->end == filling->limit ||
        (tail->end > 0 && tail->samples[tail->end - 1].time <= filling->stale_until);
    if (enough || make_room(tail) || sample_copy(&tail->samples[tail->end], sample)) {
        tail->known_after = sample->time;
        return false;
    }
    tail->end++;
    return true;
}

static void reverse(struct sample *samples, size_t count)
{
    for (size_t i = 0; i < count / 2; i++) {
        const struct sample moved = samples[i];
        samples[i] = samples[count - 1 - i];
        samples[count - 1 - i] = moved;
    }
}

static bool count_down(void *left, const struct sample *sample)
{
    (void)sample;
    return --*(size_t *)left > 0;
}

/* Filling goes from the newest sample back, so a long future would leave no room for the present.
 */
static int limit_future(struct cache *cache, struct tail *tail, const struct sample_source *store,
                        int64_t now, struct error *err)
{
    size_t left = share_of_budget(cache) / 4;
    if (store->scan(store->context, tail->name, near_future(tail, now), INT64_MAX, count_down,
                    &left, err))
        return -1;
    if (left == 0)
        forget_after(cache, tail, near_future(tail, now));
    return 0;
}

int cache_fill(struct cache *cache, const struct sample_source *store, int64_t now,
               struct error *err)
{
    size_t cursor = 0;
    for (struct tail *tail; (tail = name_map_next(&cache->tails, &cursor));) {
        struct filling filling = {tail, share_of_budget(cache), stale_until(tail, now)};
        if (tail->lead > 0 && limit_future(cache, tail, store, now, err))
            return -1;
        if (store->scan(store->context, tail->name, INT64_MIN, held_until(tail, now), fill_with,
                        &filling, err))
            return -1;
        reverse(tail->samples, tail->end);
    }
    return 0;
}

/* The index of the first sample that is later than `time`. */
static size_t first_after(const struct tail *tail, int64_t time)
{
    size_t low = tail->start, high = tail->end;
    while (low < high) {
        const size_t middle = low + (high - low) / 2;
        if (tail->samples[middle].time > time)
            high = middle;
        else
            low = middle + 1;
    }
    return low;
}

static int insert(struct tail *tail, const struct sample *sample, size_t *moves)
{
    struct sample copy;
    if (make_room(tail) || sample_copy(&copy, sample))
        return -1;
    const bool is_newest =
        tail->end == tail->start || tail->samples[tail->end - 1].time < sample->time;
    const size_t at = is_newest ? tail->end : first_after(tail, sample->time);
    if (at > tail->start && tail->samples[at - 1].time == sample->time) {
        sample_release(&tail->samples[at - 1]);
        tail->samples[at - 1] = copy;
        return 0;
    }
    *moves += MOVES_IN_AN_INSERT + tail->end - at;
    memmove(&tail->samples[at + 1], &tail->samples[at], (tail->end++ - at) * sizeof copy);
    tail->samples[at] = copy;
    return 0;
}

/* Leaves only what is later than `time`. */
static void forget_until(struct tail *tail, int64_t time)
{
    while (tail->start < tail->end && tail->samples[tail->start].time <= time)
        drop_oldest(tail);
    if (time > tail->known_after)
        tail->known_after = time;
}

/* Adds the samples that it had to move to *moves. */
static void remember(struct cache *cache, struct tail *tail, const struct sample *sample,
                     int64_t now, size_t *moves)
{
    if (sample->time <= tail->known_after || sample->time > held_until(tail, now))
        return;
    if (insert(tail, sample, moves))
        forget_until(tail, sample->time);
    const size_t limit = share_of_budget(cache);
    if (tail->lead > 0 && tail->end - tail->start > limit &&
        tail->samples[tail->end - 1].time > near_future(tail, now))
        forget_after(cache, tail, near_future(tail, now));
    const int64_t stale = stale_until(tail, now);
    while (tail->end - tail->start > limit ||
           (tail->end - tail->start > 1 && tail->samples[tail->start + 1].time <= stale))
        drop_oldest(tail);
}

void cache_add(struct cache *cache, const char *channel, const struct sample *sample,
               const struct timeline *now)
{
    struct tail *tail = name_map_get(&cache->tails, channel);
    struct sample aligned = *sample;
    aligned.time = timeline_align(now, sample->time);
    if (!tail)
        return;
    pthread_mutex_lock(&cache->lock);
    remember(cache, tail, &aligned, now->time, &(size_t){0});
    pthread_mutex_unlock(&cache->lock);
}

/* Returns whether any of the batch's samples may belong in the cache. */
static bool find_tails(struct cache *cache, const struct sample_batch *batch, int64_t now)
{
    bool has_news = false;
    for (size_t i = 0; i < batch->channel_count; i++) {
        struct batch_channel *channel = batch->channels[i];
        struct tail *tail = channel->tail = name_map_get(&cache->tails, channel->name);
        has_news |= tail && channel->last > tail->known_after;
        /* Of history, such as an import's, only the last sample would stay. */
        if (tail && channel->count > 1 && channel->last <= stale_until(tail, now))
            forget_until(tail, time_add(channel->last, -1));
    }
    return has_news;
}

bool cache_apply(struct cache *cache, const struct sample_batch *batch, int64_t now)
{
    size_t moves = 0;
    pthread_mutex_lock(&cache->lock);
    const size_t count = find_tails(cache, batch, now) ? batch->count : 0;
    for (size_t i = 0; i < count && moves <= MOST_MOVES; i++) {
        const struct batch_entry *entry = &batch->entries[i];
        struct tail *tail = batch->channels[entry->channel]->tail;
        if (tail && entry->sample.time > tail->known_after &&
            !(batch->only_adds && entry->outcome == BATCH_UNCHANGED))
            remember(cache, tail, &entry->sample, now, &moves);
    }
    for (size_t i = 0; moves > MOST_MOVES && i < batch->channel_count; i++)
        if (batch->channels[i]->tail)
            forget_until(batch->channels[i]->tail, batch->channels[i]->last);
    pthread_mutex_unlock(&cache->lock);
    return moves <= MOST_MOVES;
}

void cache_erase(struct cache *cache, const char *channel, int64_t from, int64_t to)
{
    struct tail *tail = name_map_get(&cache->tails, channel);
    if (!tail)
        return;
    pthread_mutex_lock(&cache->lock);
    size_t kept = tail->start;
    for (size_t i = tail->start; i < tail->end; i++) {
        if (tail->samples[i].time >= from && tail->samples[i].time <= to)
            sample_release(&tail->samples[i]);
        else
            tail->samples[kept++] = tail->samples[i];
    }
    tail->end = kept;
    pthread_mutex_unlock(&cache->lock);
}

/* Returns true if the scan is complete. Otherwise *until says where it has to go on. */
static bool scan_within_budget(struct cache_reader *reader, const char *channel, int64_t after,
                               int64_t *until, sample_visitor visit, void *visit_context)
{
    const struct tail *tail = reader->cache ? name_map_get(&reader->cache->tails, channel) : NULL;
    if (tail && *until > tail->known_until)
        tail = NULL;
    for (size_t i = tail ? first_after(tail, *until) : 0; tail && i > tail->start; i--) {
        const struct sample *sample = &tail->samples[i - 1];
        if (sample->time <= after)
            return true;
        if (reader->budget == 0) {
            *until = sample->time;
            return false;
        }
        reader->budget--;
        if (!visit(visit_context, sample))
            return true;
    }
    const bool is_whole = tail && after >= tail->known_after;
    reader->missed |= !is_whole;
    return is_whole;
}

static int scan(void *context, const char *channel, int64_t after, int64_t until,
                sample_visitor visit, void *visit_context, struct error *err)
{
    struct cache_reader *reader = context;
    if (scan_within_budget(reader, channel, after, &until, visit, visit_context))
        return 0;
    reader->is_spent = !reader->missed;
    return error_set(err, ERROR_BUSY, "these samples of %s are not at hand", channel);
}

static int scan_shared(void *context, const char *channel, int64_t after, int64_t until,
                       sample_visitor visit, void *visit_context, struct error *err)
{
    struct cache_reader *reader = context;
    for (bool is_complete = false; !is_complete && !reader->missed;) {
        reader->budget = VISITS_UNDER_LOCK;
        pthread_mutex_lock(&reader->cache->lock);
        is_complete = scan_within_budget(reader, channel, after, &until, visit, visit_context);
        pthread_mutex_unlock(&reader->cache->lock);
    }
    return reader->missed
               ? error_set(err, ERROR_BUSY, "these samples of %s are not at hand", channel)
               : 0;
}

struct sample_source cache_source(struct cache_reader *reader)
{
    return (struct sample_source){.scan = scan, .context = reader};
}

struct sample_source cache_shared_source(struct cache_reader *reader)
{
    return (struct sample_source){.scan = scan_shared, .context = reader};
}

#include "store/recent.h"

#include <stdlib.h>
#include <string.h>

#include "base/array.h"
#include "base/name_map.h"
#include "base/times.h"
#include "store/owned_sample.h"

/* Of one channel, which also bounds the time that a prediction keeps the loop. */
#define MOST_SAMPLES 65536
#define FEWEST_SAMPLES 4
/* Kept beyond the reach, for a prediction of a moment that has just passed. */
#define SLACK SECOND

struct tail {
    int64_t reach;
    int64_t known_after;    /* Every stored sample later than this is here. */
    struct sample *samples; /* Oldest first, from `start` to `end`. */
    size_t start, end, capacity;
    char name[];
};

struct recent {
    struct name_map tails;
    size_t budget;
};

struct recent *recent_create(size_t budget, struct error *err)
{
    struct recent *recent = calloc(1, sizeof *recent);
    if (recent)
        recent->budget = budget;
    else
        error_no_memory(err);
    return recent;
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

void recent_free(struct recent *recent)
{
    if (!recent)
        return;
    name_map_clear(&recent->tails, free_tail);
    free(recent);
}

static int track_channel(struct recent *recent, const struct channel_need *need, struct error *err)
{
    struct tail *tail = name_map_get(&recent->tails, need->name);
    if (!tail) {
        const size_t name_size = strlen(need->name) + 1;
        tail = calloc(1, sizeof *tail + name_size);
        if (!tail || name_map_put(&recent->tails, need->name, tail, err)) {
            free(tail);
            return error_no_memory(err);
        }
        memcpy(tail->name, need->name, name_size);
        tail->known_after = INT64_MIN;
    }
    if (need->reach > tail->reach)
        tail->reach = need->reach;
    return 0;
}

int recent_track(struct recent *recent, const struct feature_spec *spec, struct error *err)
{
    size_t count;
    struct channel_need *needs = feature_spec_needs(spec, &count, err);
    int result = needs ? 0 : -1;
    for (size_t i = 0; result == 0 && i < count; i++) {
        if (needs[i].reach > 0)
            result = track_channel(recent, &needs[i], err);
    }
    free(needs);
    return result;
}

static size_t share_of_budget(const struct recent *recent)
{
    const size_t share = recent->budget / recent->tails.count;
    return share > MOST_SAMPLES ? MOST_SAMPLES : share < FEWEST_SAMPLES ? FEWEST_SAMPLES : share;
}

/* Of the samples up to this time only the last is kept, which gives a silent channel its age. */
static int64_t stale_until(const struct tail *tail, int64_t now)
{
    return time_add(time_add(now, -tail->reach), -SLACK);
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

int recent_fill(struct recent *recent, const struct sample_source *store, int64_t now,
                struct error *err)
{
    size_t cursor = 0;
    for (struct tail *tail; (tail = name_map_next(&recent->tails, &cursor));) {
        struct filling filling = {tail, share_of_budget(recent), stale_until(tail, now)};
        if (store->scan(store->context, tail->name, INT64_MIN, time_add(now, RECENT_AHEAD),
                        fill_with, &filling, err))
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

static int insert(struct tail *tail, const struct sample *sample)
{
    struct sample copy;
    if (make_room(tail) || sample_copy(&copy, sample))
        return -1;
    const size_t at = first_after(tail, sample->time);
    if (at > tail->start && tail->samples[at - 1].time == sample->time) {
        sample_release(&tail->samples[at - 1]);
        tail->samples[at - 1] = copy;
        return 0;
    }
    memmove(&tail->samples[at + 1], &tail->samples[at], (tail->end++ - at) * sizeof copy);
    tail->samples[at] = copy;
    return 0;
}

static void remember(struct tail *tail, const struct sample *sample, size_t limit, int64_t now)
{
    if (sample->time <= tail->known_after || sample->time > time_add(now, RECENT_AHEAD))
        return;
    if (insert(tail, sample)) {
        drop_all(tail);
        if (sample->time > tail->known_after)
            tail->known_after = sample->time;
    }
    const int64_t stale = stale_until(tail, now);
    while (tail->end - tail->start > limit ||
           (tail->end - tail->start > 1 && tail->samples[tail->start + 1].time <= stale))
        drop_oldest(tail);
}

void recent_add(struct recent *recent, const char *channel, const struct sample *sample,
                const struct timeline *now)
{
    struct tail *tail = name_map_get(&recent->tails, channel);
    struct sample aligned = *sample;
    aligned.time = timeline_align(now, sample->time);
    if (tail)
        remember(tail, &aligned, share_of_budget(recent), now->time);
}

void recent_apply(struct recent *recent, const struct sample_batch *batch, int64_t now)
{
    for (size_t i = 0; i < batch->channel_count; i++)
        batch->channels[i]->tail = name_map_get(&recent->tails, batch->channels[i]->name);
    for (size_t i = 0; i < batch->count; i++) {
        struct tail *tail = batch->channels[batch->entries[i].channel]->tail;
        if (tail && !(batch->only_adds && batch->entries[i].outcome == BATCH_UNCHANGED))
            remember(tail, &batch->entries[i].sample, share_of_budget(recent), now);
    }
}

void recent_erase(struct recent *recent, const char *channel, int64_t from, int64_t to)
{
    struct tail *tail = name_map_get(&recent->tails, channel);
    if (!tail)
        return;
    size_t kept = tail->start;
    for (size_t i = tail->start; i < tail->end; i++) {
        if (tail->samples[i].time >= from && tail->samples[i].time <= to)
            sample_release(&tail->samples[i]);
        else
            tail->samples[kept++] = tail->samples[i];
    }
    tail->end = kept;
}

static int scan(void *context, const char *channel, int64_t after, int64_t until,
                sample_visitor visit, void *visit_context, struct error *err)
{
    const struct recent *recent = context;
    const struct tail *tail = recent ? name_map_get(&recent->tails, channel) : NULL;
    for (size_t i = tail ? first_after(tail, until) : 0; tail && i > tail->start; i--) {
        const struct sample *sample = &tail->samples[i - 1];
        if (sample->time <= after || !visit(visit_context, sample))
            return 0;
    }
    if (tail && after >= tail->known_after)
        return 0;
    return error_set(err, ERROR_STORAGE, "these samples of %s are not in memory", channel);
}

struct sample_source recent_source(struct recent *recent)
{
    return (struct sample_source){.scan = scan, .context = recent};
}

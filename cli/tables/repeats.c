/* A sample in a doubtful hour (time_order.h) is looked up in a hash table. Any other can only
 * repeat the one before it in its channel. If the hash table fills, the times are divided by their
 * hash into parts, and each part gets a pass of its own. So memory is bounded. */
#include "tables/repeats.h"

#include <stdlib.h>
#include <string.h>

#include "base/name_map.h"
#include "base/names.h"
#include "tables/hash.h"

#define FIRST_SLOTS 1024
#define MOST_SLOTS (1 << 21)

struct channel {
    bool has_sample;
    int64_t time;   /* Of the last sample. While overlaps are sought, the latest so far. */
    uint64_t value; /* Its fingerprint. */
};

struct slot {
    const struct channel *channel; /* NULL if it is free. */
    int64_t time;
    uint64_t value;
};

struct counter {
    struct name_map channels;
    struct hour_set doubtful;
    struct slot *slots;
    size_t capacity, used;
    uint64_t part, parts;
    uint64_t visited;
    bool is_full;

    /* Of the table in hand. */
    struct table *table;
    struct channel **columns;
    struct repeats *repeats;
    uint64_t counted_line;
};

static struct channel *find_channel(struct counter *counter, const char *name, struct error *err)
{
    struct channel *channel = name_map_get(&counter->channels, name);
    if (channel)
        return channel;
    channel = calloc_or_error(1, sizeof *channel, err);
    if (channel && name_map_put(&counter->channels, name, channel, err) == 0)
        return channel;
    free(channel);
    return NULL;
}

static int compare_starts(const void *left, const void *right)
{
    const int64_t a = table_summary(*(struct table *const *)left)->first;
    const int64_t b = table_summary(*(struct table *const *)right)->first;
    return (a > b) - (a < b);
}

static void doubt_stretch(struct hour_set *set, int64_t from, int64_t to)
{
    for (int hours = 0; from < to && hours < HOUR_SET_SIZE; hours++, from = time_add(from, HOUR))
        hour_set_add(set, from);
    hour_set_add(set, to);
}

/* Adds the table's own doubts, and where a channel of it starts before an earlier table's ends. */
static int add_doubts(struct counter *counter, const struct table_summary *summary,
                      struct error *err)
{
    const struct hour_set *own = &summary->order->doubtful;
    for (size_t i = 0; own->has_any && i < HOUR_SET_SIZE / 64; i++)
        counter->doubtful.bits[i] |= own->bits[i];
    counter->doubtful.has_any |= own->has_any;
    for (size_t i = 0; i < summary->column_count; i++) {
        const struct time_span *span = &summary->spans[i];
        struct channel *channel = find_channel(counter, summary->columns[i], err);
        if (!channel)
            return -1;
        if (channel->has_sample && span->first <= channel->time)
            doubt_stretch(&counter->doubtful, span->first, time_earlier(span->last, channel->time));
        channel->time = channel->has_sample ? time_later(channel->time, span->last) : span->last;
        channel->has_sample = true;
    }
    return 0;
}

static int find_doubts(struct counter *counter, struct table *const *tables, size_t count,
                       struct error *err)
{
    struct table **sorted = calloc_or_error(count, sizeof(struct table *), err);
    if (!sorted)
        return -1;
    memcpy(sorted, tables, count * sizeof(struct table *));
    qsort(sorted, count, sizeof(struct table *), compare_starts);
    int result = 0;
    for (size_t i = 0; result == 0 && i < count; i++)
        result = add_doubts(counter, table_summary(sorted[i]), err);
    free(sorted);
    return result;
}

static uint64_t fingerprint(const struct sample *sample)
{
    uint64_t bits = UINT64_MAX; /* No finite number has them. */
    char key[NAME_SIZE];
    if (sample->kind == SAMPLE_NUMBER)
        memcpy(&bits, &(double){sample->number + 0.0}, sizeof bits); /* -0 becomes 0. */
    const size_t length = sample->kind == SAMPLE_WORD ? name_key(sample->word, key) : 0;
    for (size_t i = 0; i < length; i++)
        bits = hash_mix(bits + (unsigned char)key[i]);
    return bits;
}

static struct slot *find_slot(struct slot *slots, size_t capacity, const struct channel *channel,
                              int64_t time)
{
    size_t place = hash_mix(hash_mix((uint64_t)time) + (uintptr_t)channel) & (capacity - 1);
    while (slots[place].channel && (slots[place].channel != channel || slots[place].time != time))
        place = (place + 1) & (capacity - 1);
    return &slots[place];
}

static int make_room(struct counter *counter, struct error *err)
{
    if (4 * counter->used < 3 * counter->capacity)
        return 0;
    counter->is_full = counter->capacity == MOST_SLOTS;
    if (counter->is_full)
        return error_set(err, ERROR_TOO_LARGE, "too many samples have one time");
    const size_t capacity = counter->capacity ? 2 * counter->capacity : FIRST_SLOTS;
    struct slot *slots = calloc_or_error(capacity, sizeof *slots, err);
    if (!slots)
        return -1;
    for (const struct slot *old = counter->slots; old && old < counter->slots + counter->capacity;
         old++)
        if (old->channel)
            *find_slot(slots, capacity, old->channel, old->time) = *old;
    free(counter->slots);
    counter->slots = slots;
    counter->capacity = capacity;
    return 0;
}

static void count_repeat(struct counter *counter, size_t column, bool is_changed)
{
    struct repeats *repeats = counter->repeats;
    const uint64_t line = table_line(counter->table);
    repeats->samples[column]++;
    if (!is_changed || line == counter->counted_line)
        return;
    counter->counted_line = line;
    if (repeats->rows++ == 0 || line < repeats->first_line)
        repeats->first_line = line;
}

static int visit(void *context, size_t column, const struct sample *sample, struct error *err)
{
    struct counter *counter = context;
    struct channel *channel = counter->columns[column];
    counter->visited++;
    if (counter->parts > 1 && hash_mix((uint64_t)sample->time) % counter->parts != counter->part)
        return 0;
    const uint64_t value = fingerprint(sample);
    if (!hour_set_has(&counter->doubtful, sample->time)) {
        if (channel->has_sample && channel->time == sample->time)
            count_repeat(counter, column, channel->value != value);
        *channel = (struct channel){true, sample->time, value};
        return 0;
    }
    if (make_room(counter, err) < 0)
        return -1;
    struct slot *slot = find_slot(counter->slots, counter->capacity, channel, sample->time);
    if (slot->channel)
        count_repeat(counter, column, slot->value != value);
    else
        counter->used++;
    *slot = (struct slot){channel, sample->time, value};
    return 0;
}

static int count_in_table(struct counter *counter, struct table *table, struct repeats *repeats,
                          struct error *err)
{
    const struct table_summary *summary = table_summary(table);
    if (counter->part == 0) {
        memset(repeats->samples, 0, summary->column_count * sizeof *repeats->samples);
        repeats->rows = 0;
    }
    if (!counter->doubtful.has_any && !summary->order->has_ties)
        return 0;
    counter->columns = calloc_or_error(summary->column_count, sizeof(struct channel *), err);
    if (!counter->columns)
        return -1;
    for (size_t i = 0; i < summary->column_count; i++) {
        counter->columns[i] = name_map_get(&counter->channels, summary->columns[i]);
        counter->columns[i]->has_sample = false;
    }
    counter->table = table;
    counter->repeats = repeats;
    counter->counted_line = 0;
    const int result = table_read(table, visit, counter, err);
    free(counter->columns);
    return result;
}

static int count_in_parts(struct counter *counter, struct table *const *tables, size_t count,
                          struct repeats *repeats, struct error *err)
{
    uint64_t total = 0;
    for (size_t i = 0; i < count; i++)
        total += table_summary(tables[i])->samples;
    for (counter->parts = 1; counter->part < counter->parts;) {
        free(counter->slots);
        counter->slots = NULL;
        counter->capacity = counter->used = counter->visited = 0;
        counter->is_full = false;
        int result = 0;
        for (size_t i = 0; result == 0 && i < count; i++)
            result = count_in_table(counter, tables[i], &repeats[i], err);
        if (result < 0 && (!counter->is_full || counter->parts > total / FIRST_SLOTS))
            return -1;
        counter->part++;
        if (counter->is_full) { /* Start again, with as many parts as the progress suggests. */
            counter->parts *= total / counter->visited + 1;
            counter->part = 0;
        }
    }
    return 0;
}

struct repeats *repeats_count(struct table *const *tables, size_t count, struct error *err)
{
    struct counter counter = {0};
    struct repeats *repeats = calloc_or_error(count, sizeof *repeats, err);
    int result = repeats ? find_doubts(&counter, tables, count, err) : -1;
    for (size_t i = 0; result == 0 && i < count; i++) {
        repeats[i].samples =
            calloc_or_error(table_summary(tables[i])->column_count, sizeof(uint64_t), err);
        result = repeats[i].samples ? 0 : -1;
    }
    if (result == 0)
        result = count_in_parts(&counter, tables, count, repeats, err);
    name_map_clear(&counter.channels, free);
    free(counter.slots);
    if (result == 0)
        return repeats;
    repeats_free(repeats, count);
    return NULL;
}

void repeats_free(struct repeats *repeats, size_t count)
{
    for (size_t i = 0; repeats && i < count; i++)
        free(repeats[i].samples);
    free(repeats);
}

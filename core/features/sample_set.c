#include "features/sample_set.h"

#include <stdlib.h>
#include <string.h>

#include "base/array.h"
#include "base/name_map.h"

struct entry {
    int64_t time;
    uint32_t arrival; /* Decides between samples of one time, as qsort() is not stable. */
    enum sample_kind kind;
    union {
        double number;
        const char *word; /* In sample_set.words. */
    };
};

struct series {
    struct entry *entries;
    size_t count, capacity;
    bool disordered; /* Some entry is not later than the one before it. */
};

struct sample_set {
    struct name_map channels; /* To struct series. */
    struct name_map words;    /* To the first spelling seen: categories match as names do. */
    struct mark_list marks;
};

struct sample_set *sample_set_create(struct error *err)
{
    struct sample_set *set = calloc(1, sizeof *set);
    if (!set)
        error_no_memory(err);
    return set;
}

static void free_series(void *value)
{
    struct series *series = value;
    free(series->entries);
    free(series);
}

void sample_set_free(struct sample_set *set)
{
    if (!set)
        return;
    name_map_clear(&set->channels, free_series);
    name_map_clear(&set->words, free);
    mark_list_free(&set->marks);
    free(set);
}

/* Hands `value`, which is NULL if it could not be made, over to the map. */
static void *keep(struct name_map *map, const char *name, void *value, struct error *err)
{
    if (value && name_map_put(map, name, value, err) == 0)
        return value;
    free(value);
    error_no_memory(err);
    return NULL;
}

int sample_set_add(struct sample_set *set, const char *channel, const struct sample *sample,
                   struct error *err)
{
    struct series *series = name_map_get(&set->channels, channel);
    if (!series)
        series = keep(&set->channels, channel, calloc(1, sizeof *series), err);
    if (!series)
        return -1;
    struct entry *entries =
        array_grow(series->entries, &series->capacity, series->count + 1, sizeof *entries);
    if (!entries)
        return error_no_memory(err);
    series->entries = entries;

    struct entry entry = {sample->time, (uint32_t)series->count, sample->kind, {sample->number}};
    if (sample->kind == SAMPLE_WORD) {
        entry.word = name_map_get(&set->words, sample->word);
        if (!entry.word)
            entry.word = keep(&set->words, sample->word, strdup(sample->word), err);
        if (!entry.word)
            return -1;
    }
    if (series->count > 0 && sample->time <= entries[series->count - 1].time)
        series->disordered = true;
    entries[series->count++] = entry;
    return 0;
}

int sample_set_add_mark(struct sample_set *set, const struct mark *mark, struct error *err)
{
    return mark_list_add(&set->marks, mark, err);
}

static int compare_entries(const void *left, const void *right)
{
    const struct entry *a = left;
    const struct entry *b = right;
    if (a->time != b->time)
        return a->time < b->time ? -1 : 1;
    return (a->arrival > b->arrival) - (a->arrival < b->arrival);
}

static void put_in_order(struct series *series)
{
    if (!series->disordered)
        return;
    struct entry *entries = series->entries;
    qsort(entries, series->count, sizeof *entries, compare_entries);
    size_t kept = 0;
    for (size_t i = 0; i < series->count; i++) {
        if (i + 1 < series->count && entries[i + 1].time == entries[i].time)
            continue;
        entries[kept] = entries[i];
        entries[kept].arrival = (uint32_t)kept;
        kept++;
    }
    series->count = kept;
    series->disordered = false;
}

static size_t count_until(const struct series *series, int64_t until)
{
    size_t low = 0;
    for (size_t high = series->count; low < high;) {
        const size_t middle = (low + high) / 2;
        if (series->entries[middle].time <= until)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

int64_t sample_set_next(struct sample_set *set, int64_t after)
{
    int64_t next = INT64_MAX;
    size_t cursor = 0;
    for (struct series *series; (series = name_map_next(&set->channels, &cursor));) {
        put_in_order(series);
        const size_t at = count_until(series, after);
        if (at < series->count && series->entries[at].time < next)
            next = series->entries[at].time;
    }
    return next;
}

bool sample_set_has(struct sample_set *set, const char *channel, int64_t time)
{
    struct series *series = name_map_get(&set->channels, channel);
    if (!series)
        return false;
    put_in_order(series);
    const size_t count = count_until(series, time);
    return count > 0 && series->entries[count - 1].time == time;
}

int64_t sample_set_last(struct sample_set *set)
{
    int64_t last = INT64_MIN;
    size_t cursor = 0;
    for (struct series *series; (series = name_map_next(&set->channels, &cursor));) {
        put_in_order(series);
        if (series->count > 0 && series->entries[series->count - 1].time > last)
            last = series->entries[series->count - 1].time;
    }
    return last;
}

/* A scan of one series, newest first. */
struct cursor {
    const struct entry *entries;
    size_t left;
    sample_visitor visit;
    void *context;
    bool has_ended; /* By the visitor. */
};

static struct cursor start_cursor(const struct sample_set *set, const char *channel, int64_t until,
                                  sample_visitor visit, void *context)
{
    struct series *series = name_map_get(&set->channels, channel);
    if (!series)
        return (struct cursor){.visit = visit, .context = context};
    put_in_order(series);
    return (struct cursor){series->entries, count_until(series, until), visit, context, false};
}

static void visit_later_than(struct cursor *cursor, int64_t after)
{
    while (!cursor->has_ended && cursor->left > 0 &&
           cursor->entries[cursor->left - 1].time > after) {
        const struct entry *entry = &cursor->entries[--cursor->left];
        struct sample sample = {.time = entry->time, .kind = entry->kind};
        if (entry->kind == SAMPLE_WORD)
            sample.word = entry->word;
        else
            sample.number = entry->number;
        cursor->has_ended = !cursor->visit(cursor->context, &sample);
    }
}

static int scan(void *set, const char *channel, int64_t after, int64_t until, sample_visitor visit,
                void *visit_context, struct error *err)
{
    (void)err;
    struct cursor cursor = start_cursor(set, channel, until, visit, visit_context);
    visit_later_than(&cursor, after);
    return 0;
}

static int list_marks(void *context, int64_t from, int64_t to, struct mark_list *marks,
                      struct error *err)
{
    const struct sample_set *set = context;
    for (size_t i = 0; i < set->marks.count; i++) {
        const struct mark *mark = &set->marks.items[i];
        if (mark->from <= to && mark->to >= from && mark_list_add(marks, mark, err))
            return -1;
    }
    return 0;
}

struct sample_source sample_set_source(struct sample_set *set)
{
    return (struct sample_source){scan, set, .list_marks = list_marks};
}

/* A sample of the base that the set has too is left out, and the set's comes with the next. */
static bool merge(void *context, const struct sample *sample)
{
    struct cursor *cursor = context;
    visit_later_than(cursor, sample->time);
    if (!cursor->has_ended &&
        (cursor->left == 0 || cursor->entries[cursor->left - 1].time != sample->time))
        cursor->has_ended = !cursor->visit(cursor->context, sample);
    return !cursor->has_ended;
}

static int scan_overlay(void *context, const char *channel, int64_t after, int64_t until,
                        sample_visitor visit, void *visit_context, struct error *err)
{
    const struct sample_overlay *overlay = context;
    struct cursor cursor = start_cursor(overlay->set, channel, until, visit, visit_context);
    if (overlay->base->scan(overlay->base->context, channel, after, until, merge, &cursor, err))
        return -1;
    visit_later_than(&cursor, after);
    return 0;
}

struct sample_source sample_overlay_source(struct sample_overlay *overlay)
{
    return (struct sample_source){.scan = scan_overlay, .context = overlay};
}

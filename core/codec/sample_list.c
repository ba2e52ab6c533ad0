#include "codec/sample_list.h"

#include <stdlib.h>
#include <string.h>

#include "base/array.h"
#include "codec/bytes.h"

int sample_list_reserve(struct sample_list *list, size_t capacity, struct error *err)
{
    if (capacity <= list->capacity)
        return 0;
    struct sample *items = array_grow(list->items, &list->capacity, capacity, sizeof *items);
    if (!items)
        return error_no_memory(err);
    list->items = items;
    return 0;
}

int sample_list_add(struct sample_list *list, const struct sample *sample, struct error *err)
{
    if (sample_list_reserve(list, list->count + 1, err))
        return -1;
    struct sample *copy = &list->items[list->count];
    *copy = *sample;
    copy->word = NULL;
    if (sample->kind == SAMPLE_WORD) {
        copy->word = strdup(sample->word);
        if (!copy->word)
            return error_no_memory(err);
        list->has_words = true;
    }
    list->count++;
    return 0;
}

void sample_list_clear(struct sample_list *list)
{
    for (size_t i = 0; list->has_words && i < list->count; i++)
        free((char *)list->items[i].word);
    list->count = 0;
    list->has_words = false;
}

void sample_list_free(struct sample_list *list)
{
    sample_list_clear(list);
    free(list->items);
    *list = (struct sample_list){0};
}

struct place {
    int64_t time;
    size_t index;
};

static int compare_places(const void *left, const void *right)
{
    const struct place *a = left, *b = right;
    if (a->time != b->time)
        return a->time < b->time ? -1 : 1;
    return (a->index > b->index) - (a->index < b->index);
}

int sample_list_sort(struct sample_list *list, struct error *err)
{
    size_t ordered = 1;
    while (ordered < list->count && list->items[ordered - 1].time < list->items[ordered].time)
        ordered++;
    if (ordered >= list->count)
        return 0;

    struct place *places = calloc(list->count, sizeof *places);
    struct sample *sorted = calloc(list->count, sizeof *sorted);
    if (!places || !sorted) {
        free(places);
        free(sorted);
        return error_no_memory(err);
    }
    for (size_t i = 0; i < list->count; i++)
        places[i] = (struct place){list->items[i].time, i};
    qsort(places, list->count, sizeof *places, compare_places);
    size_t kept = 0;
    for (size_t i = 0; i < list->count; i++) {
        const struct sample *sample = &list->items[places[i].index];
        if (i + 1 < list->count && places[i + 1].time == sample->time)
            free((char *)sample->word);
        else
            sorted[kept++] = *sample;
    }
    free(places);
    free(list->items);
    *list = (struct sample_list){sorted, kept, list->count, list->has_words};
    return 0;
}

size_t samples_before(const struct sample *samples, size_t count, int64_t time)
{
    size_t low = 0, high = count;
    while (low < high) {
        const size_t middle = low + (high - low) / 2;
        if (samples[middle].time < time)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

size_t samples_until(const struct sample *samples, size_t count, int64_t time)
{
    return time == INT64_MAX ? count : samples_before(samples, count, time + 1);
}

bool sample_value_equal(const struct sample *a, const struct sample *b)
{
    if (a->kind != b->kind)
        return false;
    if (a->kind == SAMPLE_WORD)
        return strcmp(a->word, b->word) == 0;
    return a->kind == SAMPLE_GAP || bits_of_number(a->number) == bits_of_number(b->number);
}

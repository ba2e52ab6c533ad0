/* A growing array of one channel's samples, which owns their words. */
#ifndef CODEC_SAMPLE_LIST_H
#define CODEC_SAMPLE_LIST_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "base/error.h"
#include "base/sample.h"

/* Start from {0}. */
struct sample_list {
    struct sample *items;
    size_t count, capacity;
    bool has_words;
};

int sample_list_reserve(struct sample_list *list, size_t capacity, struct error *err);
int sample_list_add(struct sample_list *list, const struct sample *sample, struct error *err);
void sample_list_clear(struct sample_list *list); /* Keeps its memory. */
void sample_list_free(struct sample_list *list);  /* Leaves it empty. */

/* Puts it in the order of time. Of samples that share a time, the one added last stays. */
int sample_list_sort(struct sample_list *list, struct error *err);

/* Of samples in the order of time, how many are before `time`, and how many are not after it. */
size_t samples_before(const struct sample *samples, size_t count, int64_t time);
size_t samples_until(const struct sample *samples, size_t count, int64_t time);

/* Whether two samples have the same value, to the bit. */
bool sample_value_equal(const struct sample *a, const struct sample *b);

#endif

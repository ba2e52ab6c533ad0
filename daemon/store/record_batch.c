#include "store/record_batch.h"

#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "base/array.h"

size_t records_until(const struct record *records, size_t count, int64_t time)
{
    size_t low = 0, high = count;
    while (low < high) {
        const size_t middle = low + (high - low) / 2;
        if (records[middle].time <= time)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

/* Gives the series' place, or the one that it would get, and returns whether it is there. */
static bool locate(const struct record_batch *batch, const char *model, const char *name,
                   size_t *place)
{
    size_t low = 0, high = batch->series_count;
    while (low < high) {
        *place = low + (high - low) / 2;
        int order = strcasecmp(batch->series[*place].model, model);
        if (order == 0)
            order = strcasecmp(batch->series[*place].name, name);
        if (order == 0)
            return true;
        if (order < 0)
            low = *place + 1;
        else
            high = *place;
    }
    *place = low;
    return false;
}

const struct record_series *record_batch_find(const struct record_batch *batch, const char *model,
                                              const char *series)
{
    size_t place;
    return locate(batch, model, series, &place) ? &batch->series[place] : NULL;
}

static void free_series(struct record_series *series)
{
    free(series->model);
    free(series->name);
    free(series->records);
}

/* It gets room for its first record, so that adding that cannot fail. */
static int insert_series(struct record_batch *batch, size_t place, const char *model,
                         const char *name, struct error *err)
{
    struct record_series *all =
        array_grow(batch->series, &batch->capacity, batch->series_count + 1, sizeof *all);
    if (!all)
        return error_no_memory(err);
    batch->series = all;
    struct record_series series = {strdup(model), strdup(name), calloc(1, sizeof *series.records),
                                   .capacity = 1};
    if (!series.model || !series.name || !series.records) {
        free_series(&series);
        return error_no_memory(err);
    }
    memmove(all + place + 1, all + place, (batch->series_count++ - place) * sizeof *all);
    all[place] = series;
    return 0;
}

static int insert_record(struct record_batch *batch, struct record_series *series,
                         const struct record *record, struct error *err)
{
    const size_t place = records_until(series->records, series->count, record->time);
    if (place > 0 && series->records[place - 1].time == record->time) {
        series->records[place - 1] = *record;
        return 0;
    }
    struct record *all =
        array_grow(series->records, &series->capacity, series->count + 1, sizeof *all);
    if (!all)
        return error_no_memory(err);
    series->records = all;
    memmove(all + place + 1, all + place, (series->count++ - place) * sizeof *all);
    all[place] = *record;
    batch->count++;
    return 0;
}

static int add_records(struct record_batch *batch, const char *model, const char *name,
                       const struct record *records, size_t count, struct error *err)
{
    size_t place;
    if (!locate(batch, model, name, &place) && insert_series(batch, place, model, name, err))
        return -1;
    for (size_t i = 0; i < count; i++)
        if (insert_record(batch, &batch->series[place], &records[i], err))
            return -1;
    return 0;
}

int record_batch_add(struct record_batch *batch, const char *model, const char *series,
                     const struct record *record, struct error *err)
{
    return add_records(batch, model, series, record, 1, err);
}

int record_batch_copy(struct record_batch *batch, const struct record_batch *from,
                      const char *model, struct error *err)
{
    for (size_t i = 0; i < from->series_count; i++) {
        const struct record_series *series = &from->series[i];
        if ((!model || strcasecmp(series->model, model) == 0) &&
            add_records(batch, series->model, series->name, series->records, series->count, err))
            return -1;
    }
    return 0;
}

void record_batch_free(struct record_batch *batch)
{
    for (size_t i = 0; i < batch->series_count; i++)
        free_series(&batch->series[i]);
    free(batch->series);
    *batch = (struct record_batch){0};
}

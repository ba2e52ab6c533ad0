#include "store/catalog.h"

#include <stdlib.h>
#include <string.h>

#include "base/array.h"
#include "base/names.h"
#include "store/owned_sample.h"

#define MOST_COMPARED 1000 /* Comparing spellings is slow, and this runs on the loop. */

void catalog_free(struct catalog *catalog)
{
    for (size_t i = 0; i < catalog->count; i++)
        sample_release(&catalog->channels[i]->newest);
    name_map_clear(&catalog->by_name, free);
    free(catalog->channels);
    *catalog = (struct catalog){0};
}

const struct channel *catalog_find(const struct catalog *catalog, const char *name)
{
    const struct channel *channel = name_map_get(&catalog->by_name, name);
    return channel && channel->count > 0 ? channel : NULL;
}

static int compare_id(const void *id, const void *element)
{
    const int64_t wanted = *(const int64_t *)id;
    const int64_t found = (*(struct channel *const *)element)->id;
    return (wanted > found) - (wanted < found);
}

struct channel *catalog_by_id(const struct catalog *catalog, int64_t id)
{
    struct channel **found = catalog->count == 0 ? NULL
                                                 : bsearch(&id, catalog->channels, catalog->count,
                                                           sizeof(struct channel *), compare_id);
    return found ? *found : NULL;
}

struct channel *catalog_expect(const struct catalog *catalog, const char *name, struct error *err)
{
    if (name_check(name, err))
        return NULL;
    struct channel *channel = name_map_get(&catalog->by_name, name);
    if (channel)
        return channel;
    struct nearest_name nearest = {.wanted = name};
    for (size_t i = 0; i < catalog->count && i < MOST_COMPARED; i++)
        nearest_name_offer(&nearest, catalog->channels[i]->name);
    error_set(err, ERROR_BAD_REQUEST, "there is no channel \"%s\"", name);
    nearest_name_suggest(&nearest, err);
    return NULL;
}

struct channel *catalog_add(struct catalog *catalog, int64_t id, const char *name,
                            struct error *err)
{
    struct channel **channels = array_grow(catalog->channels, &catalog->capacity,
                                           catalog->count + 1, sizeof(struct channel *));
    if (channels)
        catalog->channels = channels;
    const size_t name_size = strlen(name) + 1;
    struct channel *channel = calloc(1, sizeof *channel + name_size);
    if (!channels || !channel || name_map_put(&catalog->by_name, name, channel, err)) {
        free(channel);
        error_no_memory(err);
        return NULL;
    }
    memcpy(channel->name, name, name_size);
    channel->id = id;
    channel->first = INT64_MAX;
    channel->newest.time = INT64_MIN;
    channels[catalog->count++] = channel;
    return channel;
}

int catalog_resolve(struct catalog *catalog, struct sample_batch *batch, size_t limit,
                    struct error *err)
{
    size_t unknown = 0;
    for (size_t i = 0; i < batch->channel_count; i++) {
        struct batch_channel *named = batch->channels[i];
        named->channel = name_map_get(&catalog->by_name, named->name);
        unknown += !named->channel;
    }
    if (unknown > 0 && catalog->count + unknown > limit)
        return error_set(err, ERROR_TOO_LARGE,
                         "there may be at most %zu channels; %zu exist and this would add %zu",
                         limit, catalog->count, unknown);

    for (size_t i = 0; i < batch->channel_count; i++) {
        struct batch_channel *named = batch->channels[i];
        const int64_t last_id = catalog->count ? catalog->channels[catalog->count - 1]->id : 0;
        if (!named->channel)
            named->channel = catalog_add(catalog, last_id + 1, named->name, err);
        if (!named->channel)
            return -1;
    }
    return 0;
}

int catalog_admit(struct catalog *catalog, const char *name, size_t limit, struct error *err)
{
    if (name_map_get(&catalog->by_name, name))
        return 0;
    struct sample_batch alone = {0};
    int result = sample_batch_add(&alone, name, &(struct sample){0}, err);
    if (result == 0)
        result = catalog_resolve(catalog, &alone, limit, err);
    sample_batch_free(&alone);
    return result;
}

void catalog_erase(struct catalog *catalog, struct erasure *erasure)
{
    struct channel *channel = catalog_by_id(catalog, erasure->channel);
    catalog->samples -= erasure->count;
    channel->count -= erasure->count;
    channel->revision += erasure->is_routine ? 0 : erasure->count;
    channel->first = erasure->first;
    sample_release(&channel->newest);
    channel->newest = erasure->newest;
    erasure->newest = (struct sample){0};
}

void catalog_mark_ahead(struct catalog *catalog, int64_t time)
{
    for (size_t i = 0; i < catalog->count; i++)
        catalog->channels[i]->is_ahead = catalog->channels[i]->newest.time > time;
}

void catalog_empty(struct catalog *catalog)
{
    for (size_t i = 0; i < catalog->count; i++) {
        const struct channel *channel = catalog->channels[i];
        catalog_erase(catalog, &(struct erasure){channel->id, .count = channel->count,
                                                 .first = INT64_MAX, .newest.time = INT64_MIN});
    }
}

void catalog_note(struct catalog *catalog, struct channel *channel, const struct sample *sample,
                  int64_t added)
{
    catalog->samples += added;
    channel->count += added;
    if (sample->time < channel->first)
        channel->first = sample->time;
    if (sample->time < channel->newest.time)
        return;
    sample_release(&channel->newest);
    if (sample_copy(&channel->newest, sample))
        channel->newest = (struct sample){.time = sample->time, .kind = SAMPLE_GAP};
}

void catalog_apply(struct catalog *catalog, const struct sample_batch *batch)
{
    for (size_t i = 0; i < batch->count; i++) {
        const struct batch_entry *entry = &batch->entries[i];
        if (entry->outcome == BATCH_UNCHANGED)
            continue;
        struct channel *channel = batch->channels[entry->channel]->channel;
        channel->revision++;
        catalog_note(catalog, channel, &entry->sample, entry->outcome == BATCH_ADDED);
    }
}

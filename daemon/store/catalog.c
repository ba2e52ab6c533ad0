#include "store/catalog.h"

#include <stdlib.h>
#include <string.h>

#include "base/array.h"
#include "base/names.h"
#include "store/owned_sample.h"

#define MOST_COMPARED 1000 /* Comparing spellings is slow, and this runs on the loop. */

/* So many channels without samples are kept before their places are used again, unless the limit
 * has been reached. */
#define UNUSED_KEPT 1024

static void free_channel(struct channel *channel)
{
    sample_release(&channel->newest);
    free(channel);
}

void catalog_free(struct catalog *catalog)
{
    for (size_t i = 0; i < catalog->count; i++) {
        catalog->channels[i]->catalog = NULL;
        if (catalog->channels[i]->holds == 0)
            free_channel(catalog->channels[i]);
    }
    name_map_clear(&catalog->by_name, NULL);
    free(catalog->channels);
    *catalog = (struct catalog){0};
}

static void set_unused(struct channel *channel, bool is_unused)
{
    struct catalog *catalog = channel->catalog;
    if (is_unused == channel->is_unused)
        return;
    channel->is_unused = is_unused;
    if (is_unused) {
        LIST_INSERT_HEAD(&catalog->unused, channel, unused_link);
        catalog->unused_count++;
    } else {
        LIST_REMOVE(channel, unused_link);
        catalog->unused_count--;
    }
}

static void review_use(struct channel *channel)
{
    set_unused(channel, channel->count == 0 && channel->holds == 0);
}

struct channel *channel_hold(struct channel *channel)
{
    channel->holds++;
    review_use(channel);
    return channel;
}

void channel_release(struct channel *channel)
{
    if (!channel)
        return;
    channel->holds--;
    if (channel->catalog)
        review_use(channel);
    else if (channel->holds == 0)
        free_channel(channel);
}

static void attach(struct batch_channel *named, struct channel *channel)
{
    named->channel = channel_hold(channel);
    named->release = channel_release;
}

/* Those that count towards the limit. */
static size_t catalog_in_use(const struct catalog *catalog)
{
    return catalog->count - catalog->unused_count;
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

static struct channel **place_of(const struct catalog *catalog, int64_t id)
{
    if (catalog->count == 0)
        return NULL;
    return bsearch(&id, catalog->channels, catalog->count, sizeof(struct channel *), compare_id);
}

const char **catalog_names(const struct catalog *catalog, size_t *count, struct error *err)
{
    const char **names = (const char **)calloc_or_error(catalog->count + 1, sizeof *names, err);
    *count = 0;
    for (size_t i = 0; names && i < catalog->count; i++)
        if (catalog->channels[i]->count > 0)
            names[(*count)++] = catalog->channels[i]->name;
    return names;
}

struct channel *catalog_by_id(const struct catalog *catalog, int64_t id)
{
    struct channel **found = place_of(catalog, id);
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

/* Makes a channel that is known by its name, and has yet to get its place. */
static struct channel *make_channel(struct catalog *catalog, int64_t id, const char *name,
                                    struct error *err)
{
    const size_t name_size = strlen(name) + 1;
    struct channel *channel = calloc(1, sizeof *channel + name_size);
    if (!channel || name_map_put(&catalog->by_name, name, channel, err)) {
        free(channel);
        error_no_memory(err);
        return NULL;
    }
    memcpy(channel->name, name, name_size);
    channel->id = id;
    channel->first = INT64_MAX;
    channel->newest.time = INT64_MIN;
    channel->catalog = catalog;
    review_use(channel);
    return channel;
}

struct channel *catalog_add(struct catalog *catalog, int64_t id, const char *name,
                            struct error *err)
{
    struct channel **channels = array_grow(catalog->channels, &catalog->capacity,
                                           catalog->count + 1, sizeof(struct channel *));
    if (!channels) {
        error_no_memory(err);
        return NULL;
    }
    catalog->channels = channels;
    struct channel *channel = make_channel(catalog, id, name, err);
    if (channel)
        channels[catalog->count++] = channel;
    return channel;
}

/* Using ids again keeps them dense, which the store's write buffers rely on for their speed. */
static struct channel *add_or_replace(struct catalog *catalog, const char *name, size_t limit,
                                      struct error *err)
{
    struct channel *old = LIST_FIRST(&catalog->unused);
    if (!old || (catalog->count < limit && catalog->unused_count <= UNUSED_KEPT)) {
        const int64_t last_id = catalog->count ? catalog->channels[catalog->count - 1]->id : 0;
        return catalog_add(catalog, last_id + 1, name, err);
    }
    struct channel *channel = make_channel(catalog, old->id, name, err);
    if (!channel)
        return NULL;
    *place_of(catalog, old->id) = channel;
    name_map_remove(&catalog->by_name, old->name);
    set_unused(old, false);
    free_channel(old);
    return channel;
}

static int check_limit(const struct catalog *catalog, size_t adding, size_t limit,
                       struct error *err)
{
    if (adding == 0 || catalog_in_use(catalog) + adding <= limit)
        return 0;
    return error_set(err, ERROR_TOO_LARGE,
                     "there may be at most %zu channels; %zu exist and this would add %zu", limit,
                     catalog_in_use(catalog), adding);
}

static int resolve(struct catalog *catalog, struct batch_channel *named, size_t limit,
                   struct error *err)
{
    struct channel *channel = name_map_get(&catalog->by_name, named->name);
    if (!channel)
        channel = add_or_replace(catalog, named->name, limit, err);
    if (!channel)
        return -1;
    attach(named, channel);
    return 0;
}

/* Those that exist are held first, so that no new one takes their place. */
int catalog_resolve(struct catalog *catalog, struct sample_batch *batch, size_t limit,
                    struct error *err)
{
    size_t unknown = 0;
    for (size_t i = 0; i < batch->channel_count; i++) {
        struct batch_channel *named = batch->channels[i];
        struct channel *known =
            named->channel ? NULL : name_map_get(&catalog->by_name, named->name);
        if (known)
            attach(named, known);
        unknown += !named->channel;
    }
    if (check_limit(catalog, unknown, limit, err))
        return -1;
    for (size_t i = 0; i < batch->channel_count; i++) {
        if (!batch->channels[i]->channel && resolve(catalog, batch->channels[i], limit, err))
            return -1;
    }
    return 0;
}

int catalog_add_sample(struct catalog *catalog, struct sample_batch *batch, const char *name,
                       const struct sample *sample, size_t limit, struct error *err)
{
    struct batch_channel *named = sample_batch_find(batch, name);
    if (!named) {
        if (name_check(name, err) ||
            check_limit(catalog, !name_map_get(&catalog->by_name, name), limit, err))
            return -1;
        named = sample_batch_channel(batch, name, err);
    }
    if (!named || (!named->channel && resolve(catalog, named, limit, err)))
        return -1;
    return sample_batch_add_to(batch, named, sample, err);
}

void catalog_count(struct catalog *catalog, struct channel *channel, int64_t added)
{
    catalog->samples += added;
    channel->count += added;
    review_use(channel);
}

void catalog_match_count_to_span(struct catalog *catalog, struct channel *channel)
{
    const int64_t wanted = channel->first == INT64_MAX ? 0 : 1;
    if (wanted == 0 || channel->count < 1)
        catalog_count(catalog, channel, wanted - channel->count);
}

void catalog_erase(struct catalog *catalog, struct erasure *erasure)
{
    struct channel *channel = catalog_by_id(catalog, erasure->channel);
    if (!channel) /* A lost block's may be unknown. */
        return;
    channel->revision += erasure->is_routine ? 0 : erasure->count;
    channel->first = erasure->first;
    sample_release(&channel->newest);
    channel->newest = erasure->newest;
    erasure->newest = (struct sample){0};
    catalog_count(catalog, channel, -erasure->count);
    catalog_match_count_to_span(catalog, channel);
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
    catalog_count(catalog, channel, added);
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

#include "store/sample_batch.h"

#include <stdlib.h>
#include <string.h>

#include "base/array.h"
#include "base/names.h"
#include "store/owned_sample.h"

/* `tidy` must be zeroed, and as long as `name`. */
static void copy_without_extra_spaces(char *tidy, const char *name)
{
    for (name += strspn(name, " "); *name; name++) {
        if (name[0] != ' ' || (name[1] != ' ' && name[1] != '\0'))
            *tidy++ = *name;
    }
}

static struct batch_channel *add_channel(struct sample_batch *batch, const char *name,
                                         struct error *err)
{
    if (name_check(name, err))
        return NULL;
    struct batch_channel **channels =
        array_grow(batch->channels, &batch->channel_capacity, batch->channel_count + 1,
                   sizeof(struct batch_channel *));
    if (channels)
        batch->channels = channels;
    struct batch_channel *channel = calloc(1, sizeof *channel + strlen(name) + 1);
    if (!channels || !channel || name_map_put(&batch->by_name, name, channel, err)) {
        free(channel);
        error_no_memory(err);
        return NULL;
    }
    copy_without_extra_spaces(channel->name, name);
    channel->first = INT64_MAX;
    channel->last = INT64_MIN;
    channel->index = batch->channel_count++;
    channels[channel->index] = channel;
    batch->bytes += 2 * (int64_t)strlen(name);
    return channel;
}

/* Channels mostly come in the same order again and again, and that guess saves the hashing. */
struct batch_channel *sample_batch_find(struct sample_batch *batch, const char *name)
{
    if (batch->channel_count == 0)
        return NULL;
    struct batch_channel *channel =
        batch->channels[batch->next_channel < batch->channel_count ? batch->next_channel : 0];
    if (strcmp(channel->name, name) != 0)
        channel = strlen(name) <= NAME_MAX_BYTES ? name_map_get(&batch->by_name, name) : NULL;
    if (channel)
        batch->next_channel = channel->index + 1;
    return channel;
}

struct batch_channel *sample_batch_channel(struct sample_batch *batch, const char *name,
                                           struct error *err)
{
    struct batch_channel *channel = sample_batch_find(batch, name);
    return channel ? channel : add_channel(batch, name, err);
}

int sample_batch_add(struct sample_batch *batch, const char *name, const struct sample *sample,
                     struct error *err)
{
    struct batch_channel *channel = sample_batch_channel(batch, name, err);
    return channel ? sample_batch_add_to(batch, channel, sample, err) : -1;
}

int sample_batch_add_to(struct sample_batch *batch, struct batch_channel *channel,
                        const struct sample *sample, struct error *err)
{
    struct batch_entry *entries =
        array_grow(batch->entries, &batch->capacity, batch->count + 1, sizeof *entries);
    if (!entries)
        return error_no_memory(err);
    batch->entries = entries;
    struct batch_entry *entry = &entries[batch->count];
    *entry = (struct batch_entry){.channel = (uint32_t)channel->index};
    if (sample_copy(&entry->sample, sample))
        return error_no_memory(err);

    batch->count++;
    batch->bytes += sample_stored_bytes(sample);
    channel->is_disordered |= channel->count++ > 0 && sample->time <= channel->last;
    if (sample->time < channel->first)
        channel->first = sample->time;
    if (sample->time > channel->last)
        channel->last = sample->time;
    return 0;
}

void sample_batch_release_channels(struct sample_batch *batch)
{
    for (size_t i = 0; i < batch->channel_count; i++) {
        struct batch_channel *named = batch->channels[i];
        if (named->channel)
            named->release(named->channel);
        named->channel = NULL;
    }
}

void sample_batch_free(struct sample_batch *batch)
{
    for (size_t i = 0; i < batch->count; i++)
        sample_release(&batch->entries[i].sample);
    sample_batch_release_channels(batch);
    name_map_clear(&batch->by_name, free);
    free(batch->channels);
    free(batch->entries);
    *batch = (struct sample_batch){0};
}

/* The `channels` operation. There may be very many, so a copy is sorted and spelt out off the
 * loop. */
#include <stdlib.h>

#include "base/names.h"
#include "protocol/message.h"
#include "serve/call.h"
#include "store/owned_sample.h"

struct summary {
    const char *name; /* The catalog's, which lasts. */
    int64_t count, first;
    struct sample newest;
};

struct listing {
    size_t count;
    struct summary channels[];
};

static struct summary summarise(const struct channel *channel)
{
    return (struct summary){channel->name, channel->count, channel->first, channel->newest};
}

static json_t *describe(const struct summary *channel)
{
    if (channel->count == 0)
        return json_pack("{s:s, s:i}", "name", channel->name, "count", 0);
    return json_pack("{s:s, s:I, s:o, s:o, s:o}", "name", channel->name, "count",
                     (json_int_t)channel->count, "first", fields_time(channel->first), "time",
                     fields_time(channel->newest.time), "value", message_value(&channel->newest));
}

static int compare_names(const void *a, const void *b)
{
    return name_compare(((const struct summary *)a)->name, ((const struct summary *)b)->name);
}

static json_t *describe_all(struct call *call, struct error *err)
{
    (void)err;
    struct listing *listing = call->data;
    qsort(listing->channels, listing->count, sizeof listing->channels[0], compare_names);
    json_t *list = json_array();
    for (size_t i = 0; i < listing->count; i++)
        json_array_append_new(list, describe(&listing->channels[i]));
    return json_pack("{s:o}", "channels", list);
}

static void free_listing(void *data)
{
    struct listing *listing = data;
    for (size_t i = 0; i < listing->count; i++)
        sample_release(&listing->channels[i].newest);
    free(listing);
}

static int list_all(struct call *call, struct error *err)
{
    const struct catalog *catalog = &call->daemon->catalog;
    struct listing *listing = calloc(1, sizeof *listing + catalog->count * sizeof(struct summary));
    if (!listing)
        return error_no_memory(err);
    call->data = listing;
    call->release = free_listing;
    for (size_t i = 0; i < catalog->count; i++) {
        const struct channel *channel = catalog->channels[i];
        struct summary *summary = &listing->channels[listing->count];
        *summary = summarise(channel);
        if (sample_copy(&summary->newest, &channel->newest))
            return error_no_memory(err);
        listing->count += channel->count > 0;
    }
    call_offload(call, describe_all);
    return 0;
}

/* Also of a channel with no samples, since an import asks for its categories beforehand. */
static int list_one(struct call *call, const char *name, struct error *err)
{
    if (name_check(name, err))
        return -1;
    const struct channel *channel = catalog_find(&call->daemon->catalog, name);
    const struct summary summary = channel ? summarise(channel) : (struct summary){.name = name};
    json_t *fields = describe(&summary);

    const struct row_words *categories = settings_categories(call->daemon->settings, name);
    if (categories) {
        json_t *list = json_array();
        for (size_t i = 0; i < categories->count; i++)
            json_array_append_new(list, json_string(categories->items[i]));
        json_object_set_new(fields, "categories", list);
    }
    call_reply(call, json_pack("{s:[o]}", "channels", fields));
    return 0;
}

static int start(struct call *call, struct error *err)
{
    const char *name = call_text(call, "channel");
    return name ? list_one(call, name, err) : list_all(call, err);
}

const struct operation channels_operation = {
    .name = "channels",
    .fields = (const struct field[]){{"channel", FIELD_TEXT, false}, {0}},
    .start = start,
};

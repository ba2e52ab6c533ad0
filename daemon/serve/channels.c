/* The `channels` operation. There may be very many, so a copy is sorted and spelt out off the
 * loop. */
#include <stdlib.h>

#include "base/names.h"
#include "base/units.h"
#include "protocol/message.h"
#include "serve/call.h"
#include "serve/model.h"
#include "store/owned_sample.h"

struct summary {
    const char *name; /* The catalog's or the intake's, which last. */
    int64_t count, first;
    struct sample newest;
    uint64_t rejects;
    json_t *last_reject; /* NULL without any. */
};

struct listing {
    json_t *sources, *failure;
    size_t count;
    struct summary channels[];
};

/* Its `newest` is borrowed, and its `last_reject` a new reference. */
static struct summary summarise(const struct daemon *daemon, const char *name)
{
    const struct channel *channel = catalog_find(&daemon->catalog, name);
    const struct reject_count *rejects = name_map_get(&daemon->sources.intake.rejects, name);
    struct summary summary = {.name = name};
    if (channel)
        summary = (struct summary){channel->name, channel->count, channel->first,
                                   .newest = channel->newest};
    if (rejects) {
        summary.rejects = rejects->count;
        summary.last_reject = reject_count_last(rejects);
    }
    return summary;
}

static json_t *describe(const struct summary *channel)
{
    json_t *fields = json_pack("{s:s, s:I, s:I, s:O*}", "name", channel->name, "count",
                               (json_int_t)channel->count, "rejects", (json_int_t)channel->rejects,
                               "last_reject", channel->last_reject);
    if (channel->count > 0) {
        json_object_set_new(fields, "first", message_time(channel->first));
        json_object_set_new(fields, "time", message_time(channel->newest.time));
        json_object_set_new(fields, "value", message_value(&channel->newest));
    }
    return fields;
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
    return json_pack("{s:o, s:O, s:O*}", "channels", list, "sources", listing->sources,
                     "store_error", listing->failure);
}

static void free_listing(void *data)
{
    struct listing *listing = data;
    for (size_t i = 0; i < listing->count; i++) {
        sample_release(&listing->channels[i].newest);
        json_decref(listing->channels[i].last_reject);
    }
    json_decref(listing->sources);
    json_decref(listing->failure);
    free(listing);
}

static int add_summary(struct listing *listing, const struct daemon *daemon, const char *name,
                       struct error *err)
{
    const struct summary summary = summarise(daemon, name);
    struct summary *kept = &listing->channels[listing->count++];
    *kept = summary;
    if (sample_copy(&kept->newest, &summary.newest) == 0)
        return 0;
    kept->newest = (struct sample){0};
    return error_no_memory(err);
}

/* A channel that has only had rejects is listed too, since that is why it has no data. */
static int list_all(struct call *call, struct error *err)
{
    const struct daemon *daemon = call->daemon;
    const struct catalog *catalog = &daemon->catalog;
    const struct name_map *rejects = &daemon->sources.intake.rejects;
    struct listing *listing =
        calloc(1, sizeof *listing + (catalog->count + rejects->count) * sizeof(struct summary));
    if (!listing)
        return error_no_memory(err);
    call->data = listing;
    call->release = free_listing;
    listing->sources = sources_report(&daemon->sources);
    if (daemon->store_failure.code != ERROR_NONE)
        listing->failure = message_error(&daemon->store_failure);
    for (size_t i = 0; i < catalog->count; i++)
        if (catalog->channels[i]->count > 0 &&
            add_summary(listing, daemon, catalog->channels[i]->name, err))
            return -1;
    size_t cursor = 0;
    for (const struct channel_rejects *each; (each = name_map_next(rejects, &cursor));)
        if (!catalog_find(catalog, each->name) && add_summary(listing, daemon, each->name, err))
            return -1;
    call_offload(call, describe_all);
    return 0;
}

/* Of the models that use the channel, or 0. */
static int64_t smallest_step(const struct daemon *daemon, const char *name)
{
    int64_t smallest = 0;
    for (size_t i = 0; i < daemon->settings->model_count; i++) {
        const int64_t step = daemon->models[i]->settings->rows->step;
        if (model_needs(daemon->models[i], name) && (smallest == 0 || step < smallest))
            smallest = step;
    }
    return smallest;
}

static void add_words(json_t *fields, const char *key, const struct word_list *words)
{
    if (!words || words->count == 0)
        return;
    json_t *list = json_array();
    for (size_t i = 0; i < words->count; i++)
        json_array_append_new(list, json_string(words->items[i]));
    json_object_set_new(fields, key, list);
}

/* Also of a channel with no samples, since an import asks for its categories beforehand. */
static int list_one(struct call *call, const char *name, struct error *err)
{
    if (name_check(name, err))
        return -1;
    const struct summary summary = summarise(call->daemon, name);
    json_t *fields = describe(&summary);
    json_decref(summary.last_reject);

    char text[UNITS_TEXT_SIZE];
    const int64_t step = smallest_step(call->daemon, name);
    if (step > 0)
        json_object_set_new(fields, "step", json_string(duration_format(step, text)));
    const struct word_list *categories = settings_categories(call->daemon->settings, name);
    const struct word_list other_names = settings_other_names(call->daemon->settings, name);
    add_words(fields, "categories", categories);
    add_words(fields, "from", &other_names);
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

/* The `channels` operation. There may be very many, so a copy is sorted and spelt out off the loop.
 */
#include <stdlib.h>

#include "base/units.h"
#include "ops/operations.h"
#include "protocol/message.h"
#include "store/owned_sample.h"

struct summary {
    const char *name; /* The intake's, which lasts, or that of `held`. */
    int64_t count, first;
    struct sample newest;
    uint64_t rejects;
    json_t *last_reject;  /* NULL without any. */
    struct channel *held; /* Or NULL. */
};

struct listing {
    json_t *sources, *failure, *formulas;
    size_t count;
    struct summary channels[];
};

/* Its `newest` is borrowed, and its `last_reject` a new reference. */
static struct summary summarise(const struct services *services, const char *name)
{
    const struct channel *channel = catalog_find(&services->samples->catalog, name);
    const struct reject_count *rejects = name_map_get(&services->samples->intake.rejects, name);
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

static int describe_all(struct request *request, struct error *err)
{
    (void)err;
    struct listing *listing = request->data;
    qsort(listing->channels, listing->count, sizeof listing->channels[0], compare_names);
    json_t *list = json_array();
    for (size_t i = 0; i < listing->count; i++)
        json_array_append_new(list, describe(&listing->channels[i]));
    json_writer_fields(&request->reply,
                       json_pack("{s:o, s:O*, s:O, s:O*}", "channels", list, "formulas",
                                 listing->formulas, "sources", listing->sources, "store_error",
                                 listing->failure));
    return 0;
}

static void free_listing(void *data)
{
    struct listing *listing = data;
    for (size_t i = 0; i < listing->count; i++) {
        sample_release(&listing->channels[i].newest);
        json_decref(listing->channels[i].last_reject);
        channel_release(listing->channels[i].held);
    }
    json_decref(listing->sources);
    json_decref(listing->failure);
    json_decref(listing->formulas);
    free(listing);
}

static int add_summary(struct listing *listing, const struct services *services, const char *name,
                       struct error *err)
{
    const struct summary summary = summarise(services, name);
    struct summary *kept = &listing->channels[listing->count++];
    *kept = summary;
    if (sample_copy(&kept->newest, &summary.newest) == 0)
        return 0;
    kept->newest = (struct sample){0};
    return error_no_memory(err);
}

/* Each one's text by its name, or NULL if there is none. */
static json_t *list_formulas(const struct settings *settings)
{
    json_t *formulas = NULL;
    size_t cursor = 0;
    for (const char *name; (name = settings_next_formula(settings, &cursor));) {
        formulas = formulas ? formulas : json_object();
        json_object_set_new(formulas, name, json_string(settings_formula(settings, name)));
    }
    return formulas;
}

/* A channel that has only had rejects is listed too, since that is why it has no data. */
static int list_all(struct request *request, struct error *err)
{
    const struct services *services = request->context;
    const struct catalog *catalog = &services->samples->catalog;
    const struct name_map *rejects = &services->samples->intake.rejects;
    struct listing *listing = request_allocate(
        request, sizeof *listing + (catalog->count + rejects->count) * sizeof(struct summary),
        free_listing, err);
    if (!listing)
        return -1;
    listing->sources = sources_report(services->sources);
    listing->formulas = list_formulas(services->registry->settings);
    if (services->samples->failure.code != ERROR_NONE)
        listing->failure = message_error(&services->samples->failure);
    for (size_t i = 0; i < catalog->count; i++) {
        if (catalog->channels[i]->count == 0)
            continue;
        if (add_summary(listing, services, catalog->channels[i]->name, err))
            return -1;
        listing->channels[listing->count - 1].held = channel_hold(catalog->channels[i]);
    }
    size_t cursor = 0;
    for (const struct channel_rejects *each; (each = name_map_next(rejects, &cursor));)
        if (!catalog_find(catalog, each->name) && add_summary(listing, services, each->name, err))
            return -1;
    request_offload(request, describe_all);
    return 0;
}

/* Of the models that use the channel, or 0. */
static int64_t smallest_step(const struct services *services, const char *name)
{
    int64_t smallest = 0;
    for (size_t i = 0; i < services->registry->count; i++) {
        const int64_t step = services->registry->models[i]->settings->spec->step;
        if (model_needs(services->registry->models[i], name) && (smallest == 0 || step < smallest))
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
static int list_one(struct request *request, const char *name, struct error *err)
{
    const struct services *services = request->context;
    if (name_check(name, err))
        return -1;
    const struct summary summary = summarise(services, name);
    json_t *fields = describe(&summary);
    json_decref(summary.last_reject);

    char text[UNITS_TEXT_SIZE];
    const int64_t step = smallest_step(services, name);
    if (step > 0)
        json_object_set_new(fields, "step", json_string(duration_format(step, text)));
    const int64_t ahead = settings_ahead(services->registry->settings, name);
    if (ahead > 0)
        json_object_set_new(fields, "ahead", json_string(duration_format(ahead, text)));
    const struct word_list *categories = settings_categories(services->registry->settings, name);
    const struct word_list other_names = settings_other_names(services->registry->settings, name);
    add_words(fields, "categories", categories);
    add_words(fields, "from", &other_names);
    const char *formula = settings_formula(services->registry->settings, name);
    if (formula)
        json_object_set_new(fields, "formula", json_string(formula));
    request_reply(request, json_pack("{s:[o]}", "channels", fields));
    return 0;
}

static int start(struct request *request, struct error *err)
{
    const char *name = request_text(request, "channel");
    return name ? list_one(request, name, err) : list_all(request, err);
}

const struct operation channels_operation = {
    .name = "channels",
    .fields = (const struct field[]){{"channel", FIELD_TEXT, false}, {0}},
    .start = start,
};

#include "serve/survey.h"

#include <stdlib.h>

#include "protocol/message.h"
#include "serve/status.h"

void snapshot_free(struct snapshot *snapshot)
{
    json_decref(snapshot->status);
    json_decref(snapshot->latency);
    json_decref(snapshot->journals);
    json_decref(snapshot->channels);
    *snapshot = (struct snapshot){0};
}

static json_t *describe_channel(const struct catalog *catalog, const char *name)
{
    const struct channel *channel = catalog_find(catalog, name);
    if (!channel)
        return json_pack("{s:s}", "name", name);
    return json_pack("{s:s, s:I, s:o, s:o}", "name", channel->name, "count",
                     (json_int_t)channel->count, "time", message_time(channel->newest.time),
                     "value", message_value(&channel->newest));
}

static int compare_names(const void *a, const void *b)
{
    return name_compare(*(const char *const *)a, *(const char *const *)b);
}

/* Those of one model, or else all. Sorting very many would take long, so they are put on pages in
 * the order in which they first came, and only the page is sorted. */
static void list_channels(struct snapshot *snapshot, const struct catalog *catalog,
                          const struct model *model, size_t page)
{
    const size_t total = model ? model->need_count : catalog->count;
    snapshot->pages = (total + PAGE_MOST_CHANNELS - 1) / PAGE_MOST_CHANNELS;
    snapshot->page = page < snapshot->pages ? page : 0;
    const char *names[PAGE_MOST_CHANNELS];
    size_t count = 0;
    for (size_t i = snapshot->page * PAGE_MOST_CHANNELS; i < total && count < PAGE_MOST_CHANNELS;
         i++)
        names[count++] = model ? model->needs[i].name : catalog->channels[i]->name;
    qsort((void *)names, count, sizeof *names, compare_names);
    snapshot->channels = json_array();
    for (size_t i = 0; i < count; i++)
        if (i == 0 || !name_equal(names[i], names[i - 1]))
            json_array_append_new(snapshot->channels, describe_channel(catalog, names[i]));
}

static void begin(struct survey *survey, const struct daemon *daemon, const struct http_view *view)
{
    struct error removed;
    const struct model *only = view->model ? model_find(daemon, view->model, &removed) : NULL;
    snapshot_free(&survey->snapshot);
    *survey = (struct survey){
        .snapshot = {.status = status_of_daemon(daemon),
                     .latency = latency_report(&daemon->predict_latency),
                     .journals = json_object(),
                     .is_of_one_model = only != NULL},
        .reloads = daemon->recall.reloads,
    };
    if (view->kind == HTTP_VIEW_PAGE)
        list_channels(&survey->snapshot, &daemon->catalog, only, view->page);
}

static void add_model(struct survey *survey, struct daemon *daemon, const struct http_view *view)
{
    struct snapshot *snapshot = &survey->snapshot;
    const struct model *model = daemon->models[survey->models++];
    const char *name = model->settings->name;
    json_object_set_new(json_object_get(snapshot->status, "models"), name,
                        status_of_model(daemon, model));
    const bool has_room =
        daemon->settings->model_count <= PAGE_MOST_MODELS ||
        (model->served && json_object_size(snapshot->journals) < PAGE_MOST_MODELS);
    const bool is_drawn = snapshot->is_of_one_model ? name_equal(name, view->model) : has_room;
    if (view->kind == HTTP_VIEW_PAGE && is_drawn)
        json_object_set_new(snapshot->journals, name,
                            journal_recall(&model->journal, model->served ? model->served->rows
                                                                          : model->settings->rows));
}

bool survey_advance(struct survey *survey, struct daemon *daemon, const struct http_view *view)
{
    if (!survey->snapshot.status || survey->reloads != daemon->recall.reloads)
        begin(survey, daemon, view);
    else
        add_model(survey, daemon, view);
    return survey->models == daemon->settings->model_count;
}

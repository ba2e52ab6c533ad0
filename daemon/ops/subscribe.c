/* The `subscribe` operation. Its reply is followed by the versions that serve. Those may be many or
 * large, so they are encoded off the loop, and the subscription begins when that is done. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "ops/operations.h"
#include "publish/messages.h"

static int read_kinds(const json_t *names, unsigned *kinds, struct error *err)
{
    *kinds = names ? 0 : EVENTS_BY_DEFAULT;
    for (size_t i = 0; i < json_array_size(names); i++) {
        const char *name = json_string_value(json_array_get(names, i));
        unsigned kind = 0;
        while (kind < EVENT_KINDS && !(name && strcmp(name, event_names[kind]) == 0))
            kind++;
        if (kind == EVENT_KINDS)
            return error_set(err, ERROR_BAD_REQUEST,
                             "events[%zu] must be \"model\", \"prediction\", \"drift\", "
                             "\"anomaly\", \"round\" or \"alarm\"",
                             i);
        *kinds |= 1U << kind;
    }
    return 0;
}

struct subscription {
    uv_work_t job;
    unsigned kinds;
    size_t count;
    struct greeting {
        char name[NAME_SIZE];
        struct model_version *version;
    } models[];
};

static void free_subscription(void *data)
{
    struct subscription *subscription = data;
    for (size_t i = 0; i < subscription->count; i++)
        model_version_release(subscription->models[i].version);
    free(subscription);
}

static bool wants_version(const struct request *request, const struct model *model)
{
    const struct subscription *subscription = request->data;
    const char *only = request_text(request, "model");
    return model->serving && (subscription->kinds & 1U << EVENT_MODEL) &&
           (!only || name_equal(only, model->settings->name));
}

/* Ends the line before, and leaves this one open, as a reply is. */
static void add_event(struct request *request, const char *name,
                      const struct model_version *version)
{
    json_writer_close(&request->reply, "}\n");
    json_writer_open(&request->reply, NULL, '{');
    json_writer_text(&request->reply, "event", event_names[EVENT_MODEL]);
    message_add_model_file(&request->reply, name, version);
    request->has_events = true;
}

static void encode(uv_work_t *job)
{
    struct request *request = job->data;
    const struct subscription *subscription = request->data;
    for (size_t i = 0; i < subscription->count; i++)
        add_event(request, subscription->models[i].name, subscription->models[i].version);
}

static bool was_encoded(const struct subscription *subscription,
                        const struct model_version *version)
{
    for (size_t i = 0; i < subscription->count; i++)
        if (subscription->models[i].version == version)
            return true;
    return false;
}

/* Adds any version that has taken over meanwhile, so that none is missed. */
static void begin(uv_work_t *job, int status)
{
    (void)status;
    struct request *request = job->data;
    const struct services *services = request->context;
    const struct subscription *subscription = request->data;
    for (size_t i = 0; i < services->registry->count; i++) {
        const struct model *model = services->registry->models[i];
        if (wants_version(request, model) && !was_encoded(subscription, model->serving))
            add_event(request, model->settings->name, model->serving);
    }
    struct error err;
    if (client_subscribe(request->client, subscription->kinds, request_text(request, "model"),
                         &err)) {
        request_fail(request, &err);
        return;
    }
    events_note_subscriber(services->events);
    request_succeed(request);
}

static int start(struct request *request, struct error *err)
{
    const struct services *services = request->context;
    const struct registry *registry = services->registry;
    struct subscription *subscription =
        request_allocate(request, sizeof *subscription + registry->count * sizeof(struct greeting),
                         free_subscription, err);
    if (!subscription ||
        read_kinds(json_object_get(request->fields, "events"), &subscription->kinds, err) ||
        (request_text(request, "model") && !request_model(request, err)))
        return -1;
    for (size_t i = 0; i < registry->count; i++) {
        if (!wants_version(request, registry->models[i]))
            continue;
        struct greeting *greeting = &subscription->models[subscription->count++];
        snprintf(greeting->name, sizeof greeting->name, "%s", registry->models[i]->settings->name);
        greeting->version = model_version_retain(registry->models[i]->serving);
    }
    subscription->job.data = request;
    if (subscription->count > 0)
        uv_queue_work(services->samples->loop, &subscription->job, encode, begin);
    else
        begin(&subscription->job, 0);
    return 0;
}

const struct operation subscribe_operation = {
    .name = "subscribe",
    .fields =
        (const struct field[]){{"events", FIELD_LIST, false}, {"model", FIELD_TEXT, false}, {0}},
    .start = start,
};

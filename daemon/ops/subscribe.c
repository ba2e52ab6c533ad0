/* The `subscribe` operation. */
#include <string.h>

#include "ops/operations.h"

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
                             "\"anomaly\" or \"round\"",
                             i);
        *kinds |= 1U << kind;
    }
    return 0;
}

static int start(struct request *request, struct error *err)
{
    const struct services *services = request->context;
    struct client *client = request->client;
    const char *name = request_text(request, "model");
    unsigned kinds;
    if (read_kinds(json_object_get(request->fields, "events"), &kinds, err) ||
        (name && !request_model(request, err)) || client_subscribe(client, kinds, name, err))
        return -1;
    request_succeed(request);
    events_welcome(services->events, client);
    return 0;
}

const struct operation subscribe_operation = {
    .name = "subscribe",
    .fields =
        (const struct field[]){{"events", FIELD_LIST, false}, {"model", FIELD_TEXT, false}, {0}},
    .start = start,
};

/* The `get_model` operation: a version's file, encoded off the loop. */
#include "serve/call.h"
#include "serve/prediction.h"

static json_t *fetch(struct call *call, struct error *err)
{
    const struct prediction *serving = call->data;
    const json_t *version = json_object_get(call->request, "version");
    if (!version || json_integer_value(version) == serving->served->stored.version)
        return served_describe(serving->served, serving->name);
    struct store_reader *reader = store_reader_open(call->daemon->state, err);
    struct served *other =
        reader ? served_read(reader, serving->name, json_integer_value(version), err) : NULL;
    json_t *reply = other ? served_describe(other, serving->name) : NULL;
    served_release(other);
    store_reader_close(reader);
    return reply;
}

static int start(struct call *call, struct error *err)
{
    const struct model *model = model_find_trained(call->daemon, call_text(call, "model"), err);
    /* A prediction that is never made holds just what is needed: the name and the version. */
    call->data = model ? prediction_create(model, 0, err) : NULL;
    if (!call->data)
        return -1;
    call->release = prediction_free;
    call_offload(call, fetch);
    return 0;
}

const struct operation get_model_operation = {
    .name = "get_model",
    .fields =
        (const struct field[]){{"model", FIELD_TEXT, true}, {"version", FIELD_INTEGER, false}, {0}},
    .start = start,
};

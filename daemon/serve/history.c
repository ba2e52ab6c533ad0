/* The `history` operation, which reads the store off the loop. */
#include <stdlib.h>
#include <string.h>

#include "serve/call.h"
#include "serve/model.h"

static void add_entry(void *rounds, const char *entry)
{
    json_array_append_new(rounds, entry ? json_loads(entry, 0, NULL) : NULL);
}

static json_t *fetch(struct call *call, struct error *err)
{
    const char *name = call->data;
    struct store_reader *reader = store_reader_open(call->daemon->state, err);
    json_t *rounds = json_array(), *reply = NULL;
    if (reader && store_read_history(reader, name, add_entry, rounds, err) == 0)
        reply = json_pack("{s:s, s:O}", "model", name, "rounds", rounds);
    json_decref(rounds);
    store_reader_close(reader);
    return reply;
}

static int start(struct call *call, struct error *err)
{
    const struct model *model = model_find(call->daemon, call_text(call, "model"), err);
    if (!model)
        return -1;
    call->data = strdup(model->settings->name);
    if (!call->data)
        return error_no_memory(err);
    call->release = free;
    call_offload(call, fetch);
    return 0;
}

const struct operation history_operation = {
    .name = "history",
    .fields = (const struct field[]){{"model", FIELD_TEXT, true}, {0}},
    .start = start,
};

/* The `history` operation, which reads the store off the loop. */
#include <stdio.h>
#include <stdlib.h>

#include "ops/operations.h"

static void add_entry(void *reply, const char *text)
{
    json_t *entry = text ? json_loads(text, 0, NULL) : NULL;
    if (entry)
        json_writer_value(reply, NULL, entry);
}

static int fetch(struct request *request, struct error *err)
{
    const struct services *services = request->context;
    struct store_reader *reader = store_reader_open(services->samples->folder, err);
    if (!reader)
        return -1;
    json_writer_text(&request->reply, "model", request->data);
    json_writer_open(&request->reply, "rounds", '[');
    const int result = store_read_history(reader, request->data, add_entry, &request->reply, err);
    json_writer_close(&request->reply, "]");
    store_reader_close(reader);
    return result;
}

static int start(struct request *request, struct error *err)
{
    const struct model *model = request_model(request, err);
    if (!model || !request_allocate(request, NAME_SIZE, free, err))
        return -1;
    snprintf(request->data, NAME_SIZE, "%s", model->settings->name);
    request_offload(request, fetch);
    return 0;
}

const struct operation history_operation = {
    .name = "history",
    .fields = (const struct field[]){{"model", FIELD_TEXT, true}, {0}},
    .start = start,
};

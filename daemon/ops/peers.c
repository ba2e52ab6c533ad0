/* The `offer` and `withdraw` operations. */
#include <stdlib.h>

#include "base/base64.h"
#include "loop/log.h"
#include "ops/operations.h"
#include "protocol/message.h"

struct offered_file {
    void *bytes;
    size_t size;
};

static void free_file(void *data)
{
    struct offered_file *file = data;
    free(file->bytes);
    free(file);
}

static int decode(struct request *request, struct error *err)
{
    struct offered_file *file = request_allocate(request, sizeof *file, free_file, err);
    if (!file)
        return -1;
    file->bytes = base64_from_json(json_object_get(request->fields, "data"), &file->size);
    json_object_del(request->fields, "data");
    return file->bytes ? 0 : error_no_memory(err);
}

static void end(const struct peer_change *change, const char *name, const struct error *failure)
{
    struct request *request = change->context;
    const struct services *services = request->context;
    const struct model *model = registry_find(services->registry, name, NULL);
    struct error err;
    if (failure) {
        err = *failure;
        error_prefix(&err, "%s %s", change->file ? "refused the file of" : "withdraw",
                     change->peer);
    } else if (!change->file && !change->has_effect) {
        error_set(&err, ERROR_BAD_REQUEST, "model \"%s\" has no peer \"%s\"", name, change->peer);
    } else {
        if (change->has_effect)
            log_info("model %s: %s the peer %s", name, change->file ? "took a file of" : "withdrew",
                     change->peer);
        request_reply(request,
                      json_pack("{ss ss sI ss*}", "model", name, "peer", change->peer, "peers",
                                (json_int_t)(model && model->fleet ? model->fleet->count : 0),
                                "displaced", *change->displaced ? change->displaced : NULL));
        return;
    }
    request_fail(request, &err);
}

static int start(struct request *request, struct error *err)
{
    const struct services *services = request->context;
    const struct model *model = request_model(request, err);
    if (!model)
        return -1;
    struct peer_change change = {.done = end, .context = request};
    struct offered_file *file = request->data;
    if (file) {
        change.file = file->bytes;
        change.size = file->size;
        file->bytes = NULL;
    }
    return fleet_scheduler_submit(services->fleets, model, request_text(request, "peer"), &change,
                                  err);
}

const struct operation offer_operation = {
    .name = "offer",
    .fields = (const struct field[]){{"model", FIELD_TEXT, true},
                                     {"peer", FIELD_TEXT, true},
                                     {"data", FIELD_TEXT, true},
                                     {0}},
    .privileged = true,
    .prepare = decode,
    .start = start,
};

const struct operation withdraw_operation = {
    .name = "withdraw",
    .fields = (const struct field[]){{"model", FIELD_TEXT, true}, {"peer", FIELD_TEXT, true}, {0}},
    .privileged = true,
    .start = start,
};

/* The `get_model` operation: a version's file, encoded off the loop. */
#include <stdio.h>
#include <stdlib.h>

#include "ops/operations.h"
#include "publish/messages.h"

struct download {
    char name[NAME_SIZE];
    struct model_version *version;
};

static void free_download(void *data)
{
    model_version_release(((struct download *)data)->version);
    free(data);
}

static int fetch(struct request *request, struct error *err)
{
    const struct services *services = request->context;
    struct download *download = request->data;
    const json_t *number = json_object_get(request->fields, "version");
    if (number && json_integer_value(number) != model_version_number(download->version)) {
        struct store_reader *reader = store_reader_open(services->samples->folder, err);
        model_version_release(download->version);
        download->version =
            reader ? model_version_read(reader, download->name, json_integer_value(number), err)
                   : NULL;
        store_reader_close(reader);
    }
    if (!download->version)
        return -1;
    message_add_model_file(&request->reply, download->name, download->version);
    return 0;
}

static int start(struct request *request, struct error *err)
{
    const struct model *model = request_trained_model(request, err);
    struct download *download =
        model ? request_allocate(request, sizeof *download, free_download, err) : NULL;
    if (!download)
        return -1;
    snprintf(download->name, sizeof download->name, "%s", model->settings->name);
    download->version = model_version_retain(model->serving);
    request_offload(request, fetch);
    return 0;
}

const struct operation get_model_operation = {
    .name = "get_model",
    .fields =
        (const struct field[]){{"model", FIELD_TEXT, true}, {"version", FIELD_INTEGER, false}, {0}},
    .start = start,
};

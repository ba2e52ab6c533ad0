#include "commands/remote.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/base64.h"
#include "base/units.h"
#include "protocol/limits.h"
#include "protocol/message.h"

json_t *remote_request(const char *op, const char *model)
{
    return json_pack("{s:s, s:o*}", "op", op, "model", model ? message_text(model) : NULL);
}

json_t *remote_call(const struct ctl *ctl, json_t *request, struct error *err)
{
    struct client *client = client_connect(ctl->socket, err);
    if (!client) {
        json_decref(request);
        return NULL;
    }
    json_t *reply = client_call(client, request, err);
    client_close(client);
    return reply;
}

int remote_show(const struct ctl *ctl, json_t *result, void (*show)(json_t *result))
{
    int status = EXIT_DONE;
    if (ctl->json)
        status = ctl_print_json(result);
    else
        show(result);
    json_decref(result);
    return status;
}

int remote_run(const struct ctl *ctl, json_t *request, void (*show)(json_t *reply))
{
    struct error err;
    json_t *reply = remote_call(ctl, request, &err);
    return reply ? remote_show(ctl, reply, show) : ctl_fail(ctl, &err);
}

json_t *remote_status(struct client *client, struct error *err)
{
    return client_call(client, json_pack("{s:s}", "op", "status"), err);
}

json_t *remote_channel(struct client *client, const char *channel, struct error *err)
{
    json_t *reply = client_call(
        client, json_pack("{s:s, s:o}", "op", "channels", "channel", message_text(channel)), err);
    json_t *found = json_incref(json_array_get(json_object_get(reply, "channels"), 0));
    json_decref(reply);
    return found;
}

json_t *remote_stored_names(struct client *client, const char *channel, struct error *err)
{
    json_t *own = remote_channel(client, channel, err);
    if (!own)
        return NULL;
    json_t *names = json_array();
    if (field_integer(own, "count") > 0)
        json_array_append(names, json_object_get(own, "name"));
    const json_t *others = json_object_get(own, "from");
    for (size_t i = 0; names && i < json_array_size(others); i++) {
        json_t *other = remote_channel(client, json_string_value(json_array_get(others, i)), err);
        if (!other) {
            json_decref(names);
            names = NULL;
        } else if (field_integer(other, "count") > 0) {
            json_array_append(names, json_object_get(other, "name"));
        }
        json_decref(other);
    }
    if (json_array_size(names) == 0)
        json_array_append(names, json_object_get(own, "name"));
    json_decref(own);
    return names;
}

int remote_waveforms(struct client *client, struct waveform_list *list, struct error *err)
{
    *list = (struct waveform_list){0};
    json_t *reply = client_call(client, remote_request("waveforms", NULL), err);
    if (!reply) /* An older daemon does not know the operation, and has no waveforms. */
        return err->code == ERROR_BAD_REQUEST ? 0 : -1;
    const json_t *waveforms = json_object_get(reply, "waveforms");
    list->items = calloc_or_error(json_array_size(waveforms) + 1, sizeof *list->items, err);
    int result = list->items ? 0 : -1;
    while (result == 0 && list->count < json_array_size(waveforms)) {
        const json_t *each = json_array_get(waveforms, list->count);
        struct waveform_spec *spec = &list->items[list->count++];
        int64_t block;
        if (duration_parse(field_text(each, "block"), &block, err) ||
            waveform_spec_init(spec, field_text(each, "name"), field_number(each, "rate"), block,
                               field_number(each, "scale"), err) ||
            waveform_spec_add_features(spec, field_text(each, "features"), err))
            result = -1;
    }
    json_decref(reply);
    return result;
}

const char *field_text(const json_t *object, const char *key)
{
    const char *text = json_string_value(json_object_get(object, key));
    return text ? text : "";
}

long long field_integer(const json_t *object, const char *key)
{
    return json_integer_value(json_object_get(object, key));
}

double field_number(const json_t *object, const char *key)
{
    return json_number_value(json_object_get(object, key));
}

bool field_is_true(const json_t *object, const char *key)
{
    return json_is_true(json_object_get(object, key));
}

/* What fits in a request to adopt as base64, beside its other fields. */
#define MOST_BYTES (LIMIT_ADOPT_BYTES / 4 * 3 - 4096)

json_t *remote_model_file(const char *path, struct error *err)
{
    FILE *file = fopen(path, "re");
    void *bytes = file ? malloc(MOST_BYTES + 1) : NULL;
    const size_t size = bytes ? fread(bytes, 1, MOST_BYTES + 1, file) : 0;
    json_t *data = NULL;
    if (!bytes || ferror(file))
        error_set(err, ERROR_BAD_REQUEST, "read %s: %s", path, strerror(errno));
    else if (size > MOST_BYTES)
        error_set(err, ERROR_TOO_LARGE,
                  "%s is too large: a request to adopt may have at most %zu MiB", path,
                  LIMIT_ADOPT_BYTES / MIB);
    else if (!(data = base64_to_json(bytes, size)))
        error_no_memory(err);
    free(bytes);
    if (file)
        fclose(file);
    return data;
}

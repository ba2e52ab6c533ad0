#include "trainer/wire.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/base64.h"
#include "config/load.h"
#include "protocol/message.h"

/* Paths, and a configuration's comments, need not be UTF-8. */
static json_t *write_bytes(const char *text)
{
    return base64_to_json(text, strlen(text) + 1);
}

static char *read_bytes(const json_t *message, const char *key)
{
    size_t size;
    return base64_from_json(json_object_get(message, key), &size);
}

json_t *wire_write_request(const struct train_request *request, int64_t round)
{
    const struct settings *settings = request->settings;
    json_t *files = json_array();
    for (size_t i = 0; i < settings->file_count; i++)
        json_array_append_new(files, json_pack("{s:o, s:o}", "origin",
                                               write_bytes(settings->files[i].origin), "text",
                                               write_bytes(settings->files[i].text)));
    return json_pack("{s:o, s:o, s:o, s:o, s:I, s:I, s:I, s:b, s:i, s:b, s:I}", "files", files,
                     "folder", write_bytes(settings->folder), "state", write_bytes(request->state),
                     "model", write_bytes(request->model), "now", (json_int_t)request->now,
                     "least_rows", (json_int_t)request->least_rows, "incumbent",
                     (json_int_t)request->incumbent, "forced", request->forced, "incumbent_origin",
                     (int)request->origin, "wakes_gpu", request->wakes_gpu, "round",
                     (json_int_t)round);
}

static struct settings *read_settings(const json_t *message, struct error *err)
{
    const json_t *list = json_object_get(message, "files");
    const size_t count = json_array_size(list);
    struct config_file *files = calloc(count, sizeof *files);
    char *folder = read_bytes(message, "folder");
    bool is_whole = files && folder;
    for (size_t i = 0; is_whole && i < count; i++) {
        files[i] = (struct config_file){read_bytes(json_array_get(list, i), "origin"),
                                        read_bytes(json_array_get(list, i), "text")};
        is_whole = files[i].origin && files[i].text;
    }
    error_no_memory(err);
    struct settings *settings =
        is_whole ? settings_parse_files(files, count, folder, NULL, err) : NULL;
    for (size_t i = 0; files && i < count; i++) {
        free((char *)files[i].origin);
        free((char *)files[i].text);
    }
    free(files);
    free(folder);
    return settings;
}

int wire_read_request(const json_t *message, struct train_request *request, struct error *err)
{
    *request = (struct train_request){
        .settings = read_settings(message, err),
        .state = read_bytes(message, "state"),
        .model = read_bytes(message, "model"),
        .now = json_integer_value(json_object_get(message, "now")),
        .least_rows = (size_t)json_integer_value(json_object_get(message, "least_rows")),
        .incumbent = json_integer_value(json_object_get(message, "incumbent")),
        .origin =
            (enum incumbent_origin)json_integer_value(json_object_get(message, "incumbent_origin")),
        .forced = json_is_true(json_object_get(message, "forced")),
        .wakes_gpu = json_is_true(json_object_get(message, "wakes_gpu")),
    };
    if (request->settings && request->state && request->model)
        return 0;
    if (request->settings)
        error_no_memory(err);
    wire_free_request(request);
    return -1;
}

void wire_free_request(struct train_request *request)
{
    settings_free((struct settings *)request->settings);
    free((char *)request->state);
    free((char *)request->model);
}

void wire_write_reasons(json_t *message, const struct runner_reasons *reasons)
{
    json_t *list = json_array();
    for (size_t i = 0; i < TANHD_BACKENDS; i++) {
        const struct tanhd_error *reason = &reasons->of[i];
        json_array_append_new(
            list, json_pack("[i, o]", (int)reason->code,
                            message_text(reason->code == TANHD_OK ? "" : reason->message)));
    }
    json_object_set_new(message, "reasons", list);
}

void wire_read_reasons(const json_t *message, struct runner_reasons *reasons)
{
    const json_t *list = json_object_get(message, "reasons");
    for (size_t i = 0; i < TANHD_BACKENDS; i++) {
        int code;
        const char *text;
        if (json_unpack(json_array_get(list, i), "[i, s]", &code, &text) != 0)
            return;
        reasons->of[i].code = (enum tanhd_code)code;
        snprintf(reasons->of[i].message, sizeof reasons->of[i].message, "%s", text);
    }
}

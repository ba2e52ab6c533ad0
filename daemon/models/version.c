#include "models/version.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "base/array.h"
#include "loop/clock.h"
#include "loop/log.h"
#include "protocol/reports.h"

int workspace_init(struct workspace *workspace, const struct model_version *version,
                   struct error *err)
{
    struct tanhd_error cause;
    const struct tanhd_model *model = version->bundle->model;
    workspace->predictor = model ? tanhd_predictor_create(model, &cause) : NULL;
    workspace->row = live_row_create(version->spec, err);
    if ((workspace->predictor || !model) && workspace->row)
        return 0;
    workspace_free(workspace);
    return error_no_memory(err);
}

void workspace_free(struct workspace *workspace)
{
    tanhd_predictor_free(workspace->predictor);
    live_row_free(workspace->row);
    *workspace = (struct workspace){0};
}

const struct workspace *model_version_workspace(struct model_version *version, struct error *err)
{
    return version->workspace.row || workspace_init(&version->workspace, version, err) == 0
               ? &version->workspace
               : NULL;
}

char *version_record_format(const struct round_report *report, const char *keys,
                            const struct schedule_data *data)
{
    json_t *record =
        json_pack("{s:o, s:o, s:I, s:I, s:I, s:I, s:I}", "report", round_report_to_json(report),
                  "keys", keys ? json_loads(keys, 0, NULL) : NULL, "ended",
                  (json_int_t)clock_wall(), "labels", (json_int_t)data->labels, "label_revision",
                  (json_int_t)data->label_revision, "revision", (json_int_t)data->revision,
                  "closes", (json_int_t)(data->open ? clock_to_wall(data->closes_at) : 0));
    char *text = record ? json_dumps(record, JSON_COMPACT) : NULL;
    json_decref(record);
    return text;
}

static int64_t integer_at(const json_t *object, const char *key)
{
    return json_integer_value(json_object_get(object, key));
}

/* Without its record a version still predicts. It then counts as outdated. */
static int parse_record(struct version_record *record, const char *text, struct error *err)
{
    json_t *json = text ? json_loads(text, 0, NULL) : NULL;
    record->keys = json_dumps(json_object_get(json, "keys"), JSON_SORT_KEYS);
    record->ended = integer_at(json, "ended");
    record->data = (struct schedule_data){
        .labels = integer_at(json, "labels"),
        .label_revision = integer_at(json, "label_revision"),
        .revision = integer_at(json, "revision"),
        .open = integer_at(json, "closes") != 0,
        .closes_at = integer_at(json, "closes"),
    };
    const int result =
        round_report_from_json(&record->report, json_object_get(json, "report"), err);
    json_decref(json);
    return result;
}

static void destroy(struct model_version *version)
{
    workspace_free(&version->workspace);
    round_report_free(&version->record.report);
    free(version->record.keys);
    model_bundle_free(version->bundle);
    stored_model_free(&version->stored);
    free(version);
}

struct model_version *model_version_create(struct stored_model *stored, struct error *err)
{
    struct model_version *version = calloc(1, sizeof *version);
    if (!version) {
        stored_model_free(stored);
        error_no_memory(err);
        return NULL;
    }
    version->stored = *stored;
    version->references = 1;
    *stored = (struct stored_model){0};
    version->bundle = model_bundle_load(version->stored.file, version->stored.size, err);
    if (version->bundle && parse_record(&version->record, version->stored.round, err) == 0) {
        version->spec = version->bundle->spec;
        return version;
    }
    if (err->code != ERROR_SYSTEM)
        err->code = ERROR_STORAGE;
    destroy(version);
    return NULL;
}

struct model_version *model_version_wrap(struct model_bundle *bundle, struct error *err)
{
    struct model_version *version = calloc_or_error(1, sizeof *version, err);
    if (!version) {
        model_bundle_free(bundle);
        return NULL;
    }
    version->bundle = bundle;
    version->spec = bundle->spec;
    version->references = 1;
    return version;
}

struct model_version *model_version_retain(struct model_version *version)
{
    if (version)
        version->references++;
    return version;
}

void model_version_release(struct model_version *version)
{
    if (version && --version->references == 0)
        destroy(version);
}

int64_t model_version_number(const struct model_version *version)
{
    return version ? version->stored.version : 0;
}

void model_version_compact(struct model_version *version)
{
    struct stored_model *stored = &version->stored;
    struct tanhd_error cause;
    size_t size;
    tanhd_model_trim(version->bundle->model);
    void *saved = tanhd_model_save(version->bundle->model, &size, &cause);
    if (saved && size == stored->size && memcmp(saved, stored->file, size) == 0) {
        free(stored->file);
        stored->file = NULL;
    }
    free(saved);
    free(stored->round);
    stored->round = NULL;
}

void *model_version_file(const struct model_version *version, size_t *size)
{
    struct tanhd_error cause;
    *size = version->stored.size;
    if (version->stored.file)
        return array_copy(version->stored.file, *size, 1);
    return tanhd_model_save(version->bundle->model, size, &cause);
}

int model_version_load(struct store_reader *reader, const char *name, int64_t latest,
                       bool logs_damage, struct model_version **version, struct error *err)
{
    *version = NULL;
    for (;;) {
        struct stored_model stored;
        const int found = store_read_model(reader, name, latest, &stored, err);
        if (found != 1)
            return found;
        const int64_t number = stored.version;
        *version = model_version_create(&stored, err);
        if (*version) {
            model_version_compact(*version);
            return 0;
        }
        if (err->code == ERROR_SYSTEM)
            return -1;
        if (logs_damage)
            log_warning("model %s: passing over version %" PRId64 ": %s", name, number,
                        err->message);
        latest = number - 1;
    }
}

struct model_version *model_version_read(struct store_reader *reader, const char *name,
                                         int64_t number, struct error *err)
{
    struct stored_model stored = {0};
    if (store_read_model(reader, name, number, &stored, err) < 0)
        return NULL;
    if (!stored.file || stored.version != number) {
        stored_model_free(&stored);
        error_set(err, ERROR_BAD_REQUEST,
                  "model \"%s\" has no version %" PRId64 "; the newest %d are kept", name, number,
                  STORE_VERSIONS_KEPT);
        return NULL;
    }
    struct model_version *version = model_version_create(&stored, err);
    if (version)
        model_version_compact(version);
    else
        error_prefix(err, "version %" PRId64 " of model \"%s\"", number, name);
    return version;
}

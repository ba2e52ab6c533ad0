#include "serve/served.h"

#include <inttypes.h>
#include <stdlib.h>

#include "loop/log.h"
#include "protocol/message.h"

int workspace_init(struct workspace *workspace, const struct served *served, struct error *err)
{
    struct tanhd_error cause;
    *workspace = (struct workspace){
        .predictor = tanhd_predictor_create(served->bundle->model, &cause),
        .row = live_row_create(served->rows, err),
        .outputs = calloc(feature_spec_labels(served->rows), sizeof(double)),
    };
    return workspace->predictor && workspace->row && workspace->outputs ? 0 : error_no_memory(err);
}

void workspace_free(struct workspace *workspace)
{
    tanhd_predictor_free(workspace->predictor);
    live_row_free(workspace->row);
    free(workspace->outputs);
}

static int unpack(struct served *served, struct error *err)
{
    served->bundle = model_bundle_load(served->stored.file, served->stored.size, err);
    if (!served->bundle) {
        err->code = err->code == ERROR_SYSTEM ? ERROR_SYSTEM : ERROR_STORAGE;
        return -1;
    }
    served->rows = served->bundle->rows;
    served->needs = feature_spec_needs(served->rows, &served->need_count, err);
    if (!served->needs)
        return -1;
    for (size_t i = 0; i < served->need_count; i++)
        served->reach =
            served->needs[i].reach > served->reach ? served->needs[i].reach : served->reach;

    /* Without its account of the round a model still predicts. It then counts as outdated. */
    served->round = served->stored.round ? json_loads(served->stored.round, 0, NULL) : NULL;
    served->feature_names = feature_spec_feature_names(served->rows, err);
    return served->feature_names ? workspace_init(&served->workspace, served, err) : -1;
}

struct served *served_create(struct stored_model *stored, struct error *err)
{
    struct served *served = calloc(1, sizeof *served);
    if (!served) {
        stored_model_free(stored);
        error_no_memory(err);
        return NULL;
    }
    served->stored = *stored;
    served->references = 1;
    *stored = (struct stored_model){0};
    if (unpack(served, err) == 0)
        return served;
    served_release(served);
    return NULL;
}

struct served *served_retain(struct served *served)
{
    served->references++;
    return served;
}

void served_release(struct served *served)
{
    if (!served || --served->references > 0)
        return;
    workspace_free(&served->workspace);
    json_decref(served->round);
    free(served->feature_names);
    free(served->needs);
    model_bundle_free(served->bundle);
    stored_model_free(&served->stored);
    free(served);
}

json_t *served_describe(const struct served *served, const char *name)
{
    const struct stored_model *stored = &served->stored;
    return json_pack("{s:s, s:I, s:o}", "model", name, "version", (json_int_t)stored->version,
                     "data", message_base64(stored->file, stored->size));
}

int served_load(struct store_reader *reader, const char *name, int64_t latest, bool logs_damage,
                struct served **served, struct error *err)
{
    *served = NULL;
    for (;;) {
        struct stored_model stored;
        const int found = store_read_model(reader, name, latest, &stored, err);
        if (found != 1)
            return found;
        const int64_t version = stored.version;
        *served = served_create(&stored, err);
        if (*served)
            return 0;
        if (err->code == ERROR_SYSTEM)
            return -1;
        if (logs_damage)
            log_warning("model %s: passing over version %" PRId64 ": %s", name, version,
                        err->message);
        latest = version - 1;
    }
}

struct served *served_read(struct store_reader *reader, const char *name, int64_t version,
                           struct error *err)
{
    struct stored_model stored = {0};
    if (store_read_model(reader, name, version, &stored, err) < 0)
        return NULL;
    if (!stored.file || stored.version != version) {
        stored_model_free(&stored);
        error_set(err, ERROR_BAD_REQUEST,
                  "model \"%s\" has no version %" PRId64 "; the newest %d are kept", name, version,
                  STORE_VERSIONS_KEPT);
        return NULL;
    }
    struct served *served = served_create(&stored, err);
    if (!served)
        error_prefix(err, "version %" PRId64 " of model \"%s\"", version, name);
    return served;
}

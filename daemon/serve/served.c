#include "serve/served.h"

#include <inttypes.h>
#include <stdlib.h>

#include "learn/recipe.h"
#include "protocol/message.h"
#include "serve/log.h"

int workspace_init(struct workspace *workspace, const struct served *served, struct error *err)
{
    struct tanhd_error cause;
    *workspace = (struct workspace){
        .predictor = tanhd_predictor_create(served->model, &cause),
        .row = live_row_create(served->rows, err),
        .outputs = calloc(row_recipe_labels(served->rows), sizeof(double)),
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
    struct tanhd_error cause;
    served->model = tanhd_model_load(served->stored.file, served->stored.size, &cause);
    if (!served->model)
        return error_from_engine(err, cause.code == TANHD_NO_MEMORY ? ERROR_SYSTEM : ERROR_STORAGE,
                                 &cause);
    served->rows = row_recipe_from_json(tanhd_model_note(served->model, RECIPE_ROWS_NOTE), err);
    if (!served->rows)
        return -1;
    const struct tanhd_graph *graph = tanhd_model_parts(served->model)->graph;
    if (tanhd_graph_inputs(graph) != row_recipe_features(served->rows) ||
        tanhd_graph_outputs(graph) != row_recipe_labels(served->rows))
        return error_set(err, ERROR_STORAGE, "its network does not fit its rows");

    /* Without its account of the round a model still predicts. It then counts as outdated. */
    served->round = json_loads(served->stored.round, 0, NULL);
    served->feature_names = row_recipe_feature_names(served->rows, err);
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
    row_recipe_free(served->rows);
    tanhd_model_free(served->model);
    stored_model_free(&served->stored);
    free(served);
}

json_t *served_describe(const struct served *served, const char *name)
{
    const struct stored_model *stored = &served->stored;
    return json_pack("{s:s, s:I, s:o}", "model", name, "version", (json_int_t)stored->version,
                     "data", message_base64(stored->file, stored->size));
}

int served_load(struct store_reader *reader, const char *name, struct served **served,
                struct error *err)
{
    *served = NULL;
    for (int64_t latest = INT64_MAX;;) {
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
        log_warning("model %s: passing over version %" PRId64 ": %s", name, version, err->message);
        latest = version - 1;
    }
}

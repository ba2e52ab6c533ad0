#include "learn/learned.h"

#include <stdlib.h>

#include <tanhd/dynamics.h>

static bool has_same_times(const struct tanhd_graph *graph, const struct row_recipe *rows)
{
    if (!rows->is_dynamic)
        return !tanhd_graph_is_dynamic(graph);
    return tanhd_dynamics_history(graph) == rows->lags.count &&
           tanhd_dynamics_horizon(graph) == (size_t)(rows->horizon / rows->step);
}

static int read_notes(struct learned *learned, struct error *err)
{
    learned->rows = row_recipe_from_json(tanhd_model_note(learned->model, LEARNED_ROWS_NOTE), err);
    if (!learned->rows)
        return -1;
    learned->card = card_from_json(tanhd_model_note(learned->model, LEARNED_CARD_NOTE), err);
    if (!learned->card)
        return -1;
    const struct tanhd_model_parts *parts = tanhd_model_parts(learned->model);
    if (tanhd_graph_inputs(parts->graph) != row_recipe_features(learned->rows) ||
        tanhd_graph_outputs(parts->graph) != row_recipe_labels(learned->rows) ||
        !has_same_times(parts->graph, learned->rows) ||
        parts->classifies != row_recipe_classifies(learned->rows) ||
        learned->card->target_count != learned->rows->target_count)
        return error_set(err, ERROR_BAD_REQUEST, "its network does not fit its rows");
    return 0;
}

struct learned *learned_open(struct tanhd_model *model, struct error *err)
{
    struct learned *learned = calloc(1, sizeof *learned);
    if (!learned) {
        tanhd_model_free(model);
        error_no_memory(err);
        return NULL;
    }
    learned->model = model;
    if (read_notes(learned, err) == 0)
        return learned;
    learned_free(learned);
    return NULL;
}

struct learned *learned_load(const void *file, size_t size, struct error *err)
{
    struct tanhd_error cause;
    struct tanhd_model *model = tanhd_model_load(file, size, &cause);
    if (model)
        return learned_open(model, err);
    error_from_engine(err, cause.code == TANHD_NO_MEMORY ? ERROR_SYSTEM : ERROR_BAD_REQUEST,
                      &cause);
    return NULL;
}

void learned_free(struct learned *learned)
{
    if (!learned)
        return;
    tanhd_model_free(learned->model);
    row_recipe_free(learned->rows);
    free(learned->card);
    free(learned);
}

/* struct store_rules, of store/upkeep.h. */
#include <stdlib.h>

#include "base/array.h"
#include "store/upkeep.h"

struct store_rules *store_rules_create(int64_t max_size, struct error *err)
{
    struct store_rules *rules = calloc(1, sizeof *rules);
    if (rules)
        rules->max_size = max_size;
    else
        error_no_memory(err);
    return rules;
}

int store_rules_add(struct store_rules *rules, const struct feature_spec *rows,
                    const struct window_size *window, struct error *err)
{
    struct store_model *models =
        array_grow(rules->models, &rules->model_capacity, rules->model_count + 1, sizeof *models);
    if (!models)
        return error_no_memory(err);
    rules->models = models;
    struct store_model *model = &models[rules->model_count++];
    *model = (struct store_model){.rows = feature_spec_copy(rows, err), .window = *window};
    if (model->rows)
        model->needs = feature_spec_needs(model->rows, &model->need_count, err);
    return model->needs ? 0 : -1;
}

void store_rules_free(struct store_rules *rules)
{
    if (!rules)
        return;
    for (size_t i = 0; i < rules->model_count; i++) {
        free(rules->models[i].needs);
        feature_spec_free(rules->models[i].rows);
    }
    free(rules->models);
    free(rules);
}

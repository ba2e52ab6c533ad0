#include "train/training_set.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include <tanhd/dynamics.h>

#include "model/output_type.h"

void training_set_free(struct training_set *set)
{
    tanhd_graph_free(set->graph);
    scaling_free(&set->inputs);
    scaling_free(&set->outputs);
    free(set->rows.labels);
    free(set->series.values);
    free(set->features);
    free(set->labels);
    free(set->residuals);
    free(set->row_weights);
    free(set->present);
    free(set->shortcut);
    free(set->linear);
    free(set->members);
    free(set->start);
    free(set->parameters);
    free(set->inherited);
}

int training_set_prepare(struct training_set *set, const struct train_config *config,
                         const struct feature_spec *spec, const struct dataset *dataset,
                         struct trainer trainer, struct error *err)
{
    *set = (struct training_set){model_kind(config), spec, *config, trainer,
                                 .rows = dataset_slice(dataset, 0, dataset->count)};
    set->rows.labels = calloc(dataset->count * dataset->outputs, sizeof(double));
    const char *key;
    set->graph = model_kind_build(&set->config, spec, &key, err);
    if (!set->graph)
        return -1;
    set->members = calloc(set->config.members, sizeof *set->members);
    set->parameters =
        calloc(set->config.members * tanhd_graph_parameters(set->graph), sizeof(float));
    if (!set->rows.labels || !set->members || !set->parameters)
        return error_no_memory(err);
    return set->kind->prepare(set, dataset, err);
}

void training_set_clamp_labels(struct training_set *set, const struct dataset *dataset)
{
    for (size_t at = 0; at < dataset->count * dataset->outputs; at++)
        set->rows.labels[at] =
            scaling_clamp(&set->outputs, at % dataset->outputs, dataset->labels[at]);
}

bool training_set_matches(const struct training_set *set, const struct tanhd_model *model)
{
    const struct tanhd_model_parts *parts = tanhd_model_parts(model);
    const bool has_same_layers =
        set->spec->is_auto
            ? strcmp(tanhd_graph_text(parts->graph), tanhd_graph_text(set->graph)) == 0
            : tanhd_graph_same_text(parts->graph, set->graph);
    return parts->members == set->config.members && parts->clamp == set->kind->is_tuned &&
           parts->has_linear == set->has_linear && has_same_layers;
}

static uint64_t seed_of(const struct training_set *set, size_t member)
{
    return set->config.seed * TANHD_MAX_MEMBERS + member;
}

void training_set_initialise(struct training_set *set, const struct tanhd_model *previous)
{
    const size_t size = tanhd_graph_parameters(set->graph);
    const float *inherited = set->inherited;
    if (previous && !inherited)
        inherited = tanhd_model_parts(previous)->parameters;
    for (size_t m = 0; m < set->config.members; m++) {
        const struct member_preset *preset = &member_presets[member_preset(m, set->config.members)];
        float *own = set->parameters + m * size;
        if (set->kind->is_tuned && preset->continues && previous)
            memcpy(own, inherited + m * size, size * sizeof *own);
        else if (set->kind->is_tuned && preset->starts_steep)
            tanhd_graph_initialise_steep(set->graph, seed_of(set, m), own);
        else
            tanhd_graph_initialise(set->graph, seed_of(set, m), own);
    }
}

int training_set_train(struct training_set *set, size_t rows, double part, struct error *err)
{
    for (size_t m = 0; m < set->config.members; m++)
        set->members[m] = (struct tanhd_member){.seed = seed_of(set, m),
                                                .rate = (float)set->config.learning_rate};
    return set->kind->train(set, rows, (uint32_t)fmax(round(part * set->config.steps), 1), err);
}

int training_set_score(const struct training_set *set, struct blend *blend,
                       const struct dataset *rows, struct error *err)
{
    if (!set->kind->scores_presets)
        return 0;
    struct tanhd_model *model = training_set_model(set, blend, NULL, 0, err);
    const int result = model ? blend_score(blend, model, rows, err) : -1;
    tanhd_model_free(model);
    return result;
}

bool training_set_is_finite(const struct training_set *set)
{
    for (size_t i = 0; i < set->config.members * tanhd_graph_parameters(set->graph); i++)
        if (!isfinite(set->parameters[i]))
            return false;
    return true;
}

struct tanhd_model *training_set_model(const struct training_set *set, const struct blend *blend,
                                       const struct tanhd_note *notes, size_t note_count,
                                       struct error *err)
{
    double shares[TANHD_MAX_MEMBERS + 1];
    const struct tanhd_model_parts parts = {
        .graph = set->graph,
        .members = set->config.members,
        .parameters = set->parameters,
        .shares = set->kind->is_tuned && set->kind->scores_presets ? shares : NULL,
        .has_linear = set->has_linear,
        .shortcut = set->shortcut,
        .linear = set->linear,
        .input_offset = set->inputs.offset,
        .input_scale = set->inputs.scale,
        .input_low = set->inputs.low,
        .input_high = set->inputs.high,
        .clamp = set->kind->is_tuned,
        .output_offset = set->outputs.offset,
        .output_scale = set->outputs.scale,
        .classifies = output_type(set->spec)->is_categorical,
        .notes = notes,
        .note_count = note_count,
    };
    blend_shares(blend, &parts, parts.classifies ? blend_naive_score(&set->rows) : 0, shares);
    struct tanhd_error cause;
    struct tanhd_model *model = tanhd_model_create(&parts, &cause);
    if (!model)
        error_from_engine(err, ERROR_TRAINING, &cause);
    return model;
}

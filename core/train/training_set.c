#include "train/training_set.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include <tanhd/dynamics.h>

#include "model/member_preset.h"
#include "train/linear.h"
#include "train/ode_trainer.h"

static bool is_tuned(const struct training_set *set)
{
    return set->config.kind == TRAIN_AUTO;
}

static size_t map_size(const struct training_set *set)
{
    return set->rows.outputs * (set->rows.inputs + 1);
}

static size_t all_parameters(const struct training_set *set)
{
    return set->config.members * tanhd_graph_parameters(set->graph);
}

static int allocate(struct training_set *set, struct error *err)
{
    const struct dataset *rows = &set->rows;
    const size_t labels = rows->count * rows->outputs;
    const size_t map = set->has_linear ? map_size(set) : 1;
    set->rows.labels = calloc(labels, sizeof(double));
    set->features = calloc(set->config.equations ? 1 : rows->count * rows->inputs, sizeof(float));
    set->labels = calloc(labels, sizeof(float));
    set->residuals = calloc(labels, sizeof(float));
    set->row_weights = calloc(rows->count, sizeof(float));
    set->present = calloc(map, sizeof(double));
    set->shortcut = calloc(map, sizeof(double));
    set->linear = calloc(map, sizeof(double));
    set->members = calloc(set->config.members, sizeof *set->members);
    set->start = calloc(all_parameters(set), sizeof(float));
    set->parameters = calloc(all_parameters(set), sizeof(float));
    if (!rows->labels || !set->features || !set->labels || !set->residuals || !set->row_weights ||
        !set->present || !set->shortcut || !set->linear || !set->members || !set->start ||
        !set->parameters)
        return error_no_memory(err);
    return 0;
}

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
}

static void scale_values(const struct scaling *scaling, const double *values, size_t rows,
                         size_t columns, float *scaled)
{
    for (size_t row = 0, at = 0; row < rows; row++)
        for (size_t c = 0; c < columns; c++, at++)
            scaled[at] = (float)((scaling_clamp(scaling, c, values[at]) - scaling->offset[c]) /
                                 scaling->scale[c]);
}

/* Makes an output the change from a feature that holds its present value, if that varies less. */
static void learn_change(struct training_set *set, size_t output, size_t feature)
{
    const struct dataset *rows = &set->rows;
    const struct scaling *in = &set->inputs, *out = &set->outputs;
    double squares = 0;
    for (size_t row = 0; row < rows->count; row++) {
        const double present =
            scaling_clamp(in, feature, rows->features[row * rows->inputs + feature]);
        squares +=
            pow((rows->labels[row * rows->outputs + output] - present) / out->scale[output], 2);
    }
    const double shrinks_to = sqrt(squares / (double)rows->count);
    if (!(shrinks_to < 1))
        return;
    out->scale[output] *= fmax(shrinks_to, 1e-3); /* Any smaller, and floats lose the change. */
    double *coefficients = set->present + output * (rows->inputs + 1);
    coefficients[feature] = in->scale[feature] / out->scale[output];
    coefficients[rows->inputs] = (in->offset[feature] - out->offset[output]) / out->scale[output];
}

static void subtract_map(const struct training_set *set, const double *map, const float *from,
                         float *to)
{
    const size_t inputs = set->rows.inputs, outputs = set->rows.outputs;
    for (size_t row = 0, at = 0; row < set->rows.count; row++)
        for (size_t o = 0; o < outputs; o++, at++)
            to[at] = (float)(from[at] - linear_apply(map + o * (inputs + 1),
                                                     set->features + row * inputs, inputs));
}

static void scale_rows(struct training_set *set, const struct feature_spec *feature_spec)
{
    const struct dataset *rows = &set->rows;
    for (size_t o = 0; set->has_linear && !rows->classes && o < rows->outputs; o++) {
        const size_t feature = feature_spec_own_feature(feature_spec, o);
        if (feature != ROW_NO_FEATURE)
            learn_change(set, o, feature);
    }
    scale_values(&set->inputs, rows->features, rows->count, rows->inputs, set->features);
    scale_values(&set->outputs, rows->labels, rows->count, rows->outputs, set->labels);
    if (set->has_linear)
        subtract_map(set, set->present, set->labels, set->labels);
    memcpy(set->residuals, set->labels, rows->count * rows->outputs * sizeof(float));
}

int training_set_prepare(struct training_set *set, const struct train_config *config,
                         const struct feature_spec *feature_spec, const struct dataset *dataset,
                         struct error *err)
{
    *set =
        (struct training_set){.config = *config, .rows = dataset_slice(dataset, 0, dataset->count)};
    set->rows.labels = NULL;
    set->graph = train_config_complete(&set->config, feature_spec, err);
    if (!set->graph)
        return -1;
    /* With very many inputs and outputs both, a map would cost more than all the networks. */
    set->has_linear =
        is_tuned(set) && !config->equations && map_size(set) <= tanhd_graph_parameters(set->graph);
    set->step = feature_spec->step;
    set->horizon = feature_spec->horizon;
    if (allocate(set, err) ||
        (config->equations ? ode_trainer_prepare(set, dataset, err)
                           : scaling_fit(&set->inputs, &set->outputs, dataset, is_tuned(set), err)))
        return -1;
    for (size_t at = 0; at < dataset->count * dataset->outputs; at++)
        set->rows.labels[at] =
            scaling_clamp(&set->outputs, at % dataset->outputs, dataset->labels[at]);
    if (!config->equations)
        scale_rows(set, feature_spec);
    return 0;
}

bool training_set_matches(const struct training_set *set, const struct tanhd_model *model)
{
    const struct tanhd_model_parts *parts = tanhd_model_parts(model);
    return parts->members == set->config.members && parts->clamp == is_tuned(set) &&
           parts->has_linear == set->has_linear && tanhd_graph_same_text(parts->graph, set->graph);
}

/* A small change is told by differences between large features, which take large coefficients. */
static struct linear_rows linear_rows_of(const struct training_set *set, size_t rows,
                                         const float *weights)
{
    const size_t inputs = set->rows.inputs;
    double reach = 1;
    for (size_t i = 0; i < map_size(set); i++)
        reach = i % (inputs + 1) < inputs ? fmax(reach, set->present[i]) : reach;
    return (struct linear_rows){rows,    inputs, set->rows.outputs, set->features, set->labels,
                                weights, reach};
}

static void add_present(const struct training_set *set, double *map)
{
    for (size_t i = 0; i < map_size(set); i++)
        map[i] += set->present[i];
}

int training_set_fit_shortcut(struct training_set *set, size_t rows, struct error *err)
{
    if (!set->has_linear || set->rows.classes)
        return 0;
    const struct linear_rows oldest = linear_rows_of(set, rows, NULL);
    if (linear_fit(&oldest, set->shortcut, err))
        return -1;
    subtract_map(set, set->shortcut, set->labels, set->residuals);
    add_present(set, set->shortcut);
    return 0;
}

static int fit_linear_member(struct training_set *set, size_t rows, struct error *err)
{
    member_preset_weigh_rows(&population_kinds[PRESET_LINEAR], set->row_weights, rows);
    const struct linear_rows oldest = linear_rows_of(set, rows, set->row_weights);
    if (linear_fit(&oldest, set->linear, err))
        return -1;
    add_present(set, set->linear);
    return set->rows.classes ? linear_make_logits(&oldest, set->linear, err) : 0;
}

static uint64_t seed_of(const struct training_set *set, size_t member)
{
    return set->config.seed * TANHD_MAX_MEMBERS + member;
}

void training_set_restart(struct training_set *set, const struct tanhd_model *previous)
{
    const size_t size = tanhd_graph_parameters(set->graph);
    for (size_t m = 0; m < set->config.members; m++) {
        const struct member_preset *kind = &population_kinds[member_preset(m, set->config.members)];
        float *own = set->parameters + m * size;
        if (is_tuned(set) && kind->continues && previous)
            memcpy(own, tanhd_model_parts(previous)->parameters + m * size, size * sizeof *own);
        else if (is_tuned(set) && kind->starts_steep)
            tanhd_graph_initialise_steep(set->graph, seed_of(set, m), own);
        else
            tanhd_graph_initialise(set->graph, seed_of(set, m), own);
    }
}

static struct tanhd_member member_of(const struct training_set *set, size_t index, uint32_t steps)
{
    const struct train_config *config = &set->config;
    struct tanhd_member member = {.seed = seed_of(set, index),
                                  .rate = (float)config->learning_rate};
    if (!is_tuned(set) || config->equations)
        return member;
    const struct member_preset *kind = &population_kinds[member_preset(index, config->members)];
    member.rate *= (float)kind->rate;
    member.steps = (uint32_t)ceil(kind->steps * steps); /* The rate falls to zero. */
    member.decay = kind->decay;
    member.threshold = HUBER_THRESHOLD;
    member.row_weights = kind->half_life > 0 ? set->row_weights : NULL;
    return member;
}

int training_set_train(struct training_set *set, size_t rows, double part,
                       const struct trainer *trainer, struct error *err)
{
    if (set->has_linear && fit_linear_member(set, rows, err))
        return -1;
    const uint32_t steps = (uint32_t)fmax(round(part * set->config.steps), 1);
    member_preset_weigh_rows(&population_kinds[PRESET_RECENT], set->row_weights, rows);
    for (size_t m = 0; m < set->config.members; m++)
        set->members[m] = member_of(set, m, steps);
    if (set->config.equations)
        return ode_trainer_train(set, rows, steps, trainer, err);

    const size_t inputs = set->rows.inputs, outputs = set->rows.outputs;
    const enum tanhd_loss loss = is_tuned(set) ? TANHD_HUBER : TANHD_SQUARED;
    const struct tanhd_job job = {
        .graph = set->graph,
        .features = {set->features, rows, inputs, (ptrdiff_t)inputs, 1},
        .labels = {set->residuals, rows, outputs, (ptrdiff_t)outputs, 1},
        .loss = set->rows.classes ? TANHD_CROSS_ENTROPY : loss,
        .batch = set->config.batch,
        .members = set->members,
        .member_count = set->config.members,
    };
    memcpy(set->start, set->parameters, all_parameters(set) * sizeof(float));
    return trainer->train(trainer->context, &job, steps, set->start, set->parameters, err);
}

bool training_set_is_finite(const struct training_set *set)
{
    for (size_t i = 0; i < all_parameters(set); i++)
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
        .shares = is_tuned(set) && !set->config.equations ? shares : NULL,
        .has_linear = set->has_linear,
        .shortcut = set->shortcut,
        .linear = set->linear,
        .input_offset = set->inputs.offset,
        .input_scale = set->inputs.scale,
        .input_low = set->inputs.low,
        .input_high = set->inputs.high,
        .clamp = is_tuned(set),
        .output_offset = set->outputs.offset,
        .output_scale = set->outputs.scale,
        .classifies = set->rows.classes,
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

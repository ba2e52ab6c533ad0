#include "learn/lesson.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include <tanhd/dynamics.h>

#include "learn/linear.h"
#include "learn/physics.h"
#include "learn/population.h"

static bool is_tuned(const struct lesson *lesson)
{
    return lesson->recipe.kind == RECIPE_AUTO;
}

static size_t map_size(const struct lesson *lesson)
{
    return lesson->rows.outputs * (lesson->rows.inputs + 1);
}

static size_t all_parameters(const struct lesson *lesson)
{
    return lesson->recipe.members * tanhd_graph_parameters(lesson->graph);
}

static int allocate(struct lesson *lesson, struct error *err)
{
    const struct window *rows = &lesson->rows;
    const size_t labels = rows->count * rows->outputs;
    const size_t map = lesson->has_linear ? map_size(lesson) : 1;
    lesson->rows.labels = calloc(labels, sizeof(double));
    lesson->features =
        calloc(lesson->recipe.equations ? 1 : rows->count * rows->inputs, sizeof(float));
    lesson->labels = calloc(labels, sizeof(float));
    lesson->residuals = calloc(labels, sizeof(float));
    lesson->row_weights = calloc(rows->count, sizeof(float));
    lesson->present = calloc(map, sizeof(double));
    lesson->shortcut = calloc(map, sizeof(double));
    lesson->linear = calloc(map, sizeof(double));
    lesson->members = calloc(lesson->recipe.members, sizeof *lesson->members);
    lesson->start = calloc(all_parameters(lesson), sizeof(float));
    lesson->parameters = calloc(all_parameters(lesson), sizeof(float));
    if (!rows->labels || !lesson->features || !lesson->labels || !lesson->residuals ||
        !lesson->row_weights || !lesson->present || !lesson->shortcut || !lesson->linear ||
        !lesson->members || !lesson->start || !lesson->parameters)
        return error_no_memory(err);
    return 0;
}

void lesson_free(struct lesson *lesson)
{
    tanhd_graph_free(lesson->graph);
    scaling_free(&lesson->inputs);
    scaling_free(&lesson->outputs);
    free(lesson->rows.labels);
    free(lesson->series.values);
    free(lesson->features);
    free(lesson->labels);
    free(lesson->residuals);
    free(lesson->row_weights);
    free(lesson->present);
    free(lesson->shortcut);
    free(lesson->linear);
    free(lesson->members);
    free(lesson->start);
    free(lesson->parameters);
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
static void learn_change(struct lesson *lesson, size_t output, size_t feature)
{
    const struct window *rows = &lesson->rows;
    const struct scaling *in = &lesson->inputs, *out = &lesson->outputs;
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
    double *coefficients = lesson->present + output * (rows->inputs + 1);
    coefficients[feature] = in->scale[feature] / out->scale[output];
    coefficients[rows->inputs] = (in->offset[feature] - out->offset[output]) / out->scale[output];
}

static void subtract_map(const struct lesson *lesson, const double *map, const float *from,
                         float *to)
{
    const size_t inputs = lesson->rows.inputs, outputs = lesson->rows.outputs;
    for (size_t row = 0, at = 0; row < lesson->rows.count; row++)
        for (size_t o = 0; o < outputs; o++, at++)
            to[at] = (float)(from[at] - linear_apply(map + o * (inputs + 1),
                                                     lesson->features + row * inputs, inputs));
}

static void scale_rows(struct lesson *lesson, const struct row_recipe *row_recipe)
{
    const struct window *rows = &lesson->rows;
    for (size_t o = 0; lesson->has_linear && !rows->classes && o < rows->outputs; o++) {
        const size_t feature = row_recipe_own_feature(row_recipe, o);
        if (feature != ROW_NO_FEATURE)
            learn_change(lesson, o, feature);
    }
    scale_values(&lesson->inputs, rows->features, rows->count, rows->inputs, lesson->features);
    scale_values(&lesson->outputs, rows->labels, rows->count, rows->outputs, lesson->labels);
    if (lesson->has_linear)
        subtract_map(lesson, lesson->present, lesson->labels, lesson->labels);
    memcpy(lesson->residuals, lesson->labels, rows->count * rows->outputs * sizeof(float));
}

int lesson_prepare(struct lesson *lesson, const struct recipe *recipe,
                   const struct row_recipe *row_recipe, const struct window *window,
                   struct error *err)
{
    *lesson = (struct lesson){.recipe = *recipe, .rows = window_slice(window, 0, window->count)};
    lesson->rows.labels = NULL;
    lesson->graph = recipe_complete(&lesson->recipe, row_recipe, err);
    if (!lesson->graph)
        return -1;
    /* With very many inputs and outputs both, a map would cost more than all the networks. */
    lesson->has_linear = is_tuned(lesson) && !recipe->equations &&
                         map_size(lesson) <= tanhd_graph_parameters(lesson->graph);
    lesson->step = row_recipe->step;
    lesson->horizon = row_recipe->horizon;
    if (allocate(lesson, err) || (recipe->equations ? physics_prepare(lesson, window, err)
                                                    : scaling_fit(&lesson->inputs, &lesson->outputs,
                                                                  window, is_tuned(lesson), err)))
        return -1;
    for (size_t at = 0; at < window->count * window->outputs; at++)
        lesson->rows.labels[at] =
            scaling_clamp(&lesson->outputs, at % window->outputs, window->labels[at]);
    if (!recipe->equations)
        scale_rows(lesson, row_recipe);
    return 0;
}

bool lesson_matches(const struct lesson *lesson, const struct tanhd_model *model)
{
    const struct tanhd_model_parts *parts = tanhd_model_parts(model);
    return parts->members == lesson->recipe.members && parts->clamp == is_tuned(lesson) &&
           parts->has_linear == lesson->has_linear &&
           tanhd_graph_same_text(parts->graph, lesson->graph);
}

/* A small change is told by differences between large features, which take large coefficients. */
static struct linear_rows linear_rows_of(const struct lesson *lesson, size_t rows,
                                         const float *weights)
{
    const size_t inputs = lesson->rows.inputs;
    double reach = 1;
    for (size_t i = 0; i < map_size(lesson); i++)
        reach = i % (inputs + 1) < inputs ? fmax(reach, lesson->present[i]) : reach;
    return (struct linear_rows){
        rows, inputs, lesson->rows.outputs, lesson->features, lesson->labels, weights, reach};
}

static void add_present(const struct lesson *lesson, double *map)
{
    for (size_t i = 0; i < map_size(lesson); i++)
        map[i] += lesson->present[i];
}

int lesson_fit_shortcut(struct lesson *lesson, size_t rows, struct error *err)
{
    if (!lesson->has_linear || lesson->rows.classes)
        return 0;
    const struct linear_rows oldest = linear_rows_of(lesson, rows, NULL);
    if (linear_fit(&oldest, lesson->shortcut, err))
        return -1;
    subtract_map(lesson, lesson->shortcut, lesson->labels, lesson->residuals);
    add_present(lesson, lesson->shortcut);
    return 0;
}

static int fit_linear_member(struct lesson *lesson, size_t rows, struct error *err)
{
    population_weigh_rows(&population_kinds[KIND_LINEAR], lesson->row_weights, rows);
    const struct linear_rows oldest = linear_rows_of(lesson, rows, lesson->row_weights);
    if (linear_fit(&oldest, lesson->linear, err))
        return -1;
    add_present(lesson, lesson->linear);
    return lesson->rows.classes ? linear_make_logits(&oldest, lesson->linear, err) : 0;
}

static uint64_t seed_of(const struct lesson *lesson, size_t member)
{
    return lesson->recipe.seed * TANHD_MAX_MEMBERS + member;
}

void lesson_restart(struct lesson *lesson, const struct tanhd_model *previous)
{
    const size_t size = tanhd_graph_parameters(lesson->graph);
    for (size_t m = 0; m < lesson->recipe.members; m++) {
        const struct kind *kind = &population_kinds[population_kind(m, lesson->recipe.members)];
        float *own = lesson->parameters + m * size;
        if (is_tuned(lesson) && kind->continues && previous)
            memcpy(own, tanhd_model_parts(previous)->parameters + m * size, size * sizeof *own);
        else if (is_tuned(lesson) && kind->starts_steep)
            tanhd_graph_initialise_steep(lesson->graph, seed_of(lesson, m), own);
        else
            tanhd_graph_initialise(lesson->graph, seed_of(lesson, m), own);
    }
}

static struct tanhd_member member_of(const struct lesson *lesson, size_t index, uint32_t steps)
{
    const struct recipe *recipe = &lesson->recipe;
    struct tanhd_member member = {.seed = seed_of(lesson, index),
                                  .rate = (float)recipe->learning_rate};
    if (!is_tuned(lesson) || recipe->equations)
        return member;
    const struct kind *kind = &population_kinds[population_kind(index, recipe->members)];
    member.rate *= (float)kind->rate;
    member.steps = (uint32_t)ceil(kind->steps * steps); /* The rate falls to zero. */
    member.decay = kind->decay;
    member.threshold = HUBER_THRESHOLD;
    member.row_weights = kind->half_life > 0 ? lesson->row_weights : NULL;
    return member;
}

int lesson_train(struct lesson *lesson, size_t rows, double part,
                 const struct lesson_trainer *trainer, struct error *err)
{
    if (lesson->has_linear && fit_linear_member(lesson, rows, err))
        return -1;
    const uint32_t steps = (uint32_t)fmax(round(part * lesson->recipe.steps), 1);
    population_weigh_rows(&population_kinds[KIND_RECENT], lesson->row_weights, rows);
    for (size_t m = 0; m < lesson->recipe.members; m++)
        lesson->members[m] = member_of(lesson, m, steps);
    if (lesson->recipe.equations)
        return physics_train(lesson, rows, steps, trainer, err);

    const size_t inputs = lesson->rows.inputs, outputs = lesson->rows.outputs;
    const enum tanhd_loss loss = is_tuned(lesson) ? TANHD_HUBER : TANHD_SQUARED;
    const struct tanhd_job job = {
        .graph = lesson->graph,
        .features = {lesson->features, rows, inputs, (ptrdiff_t)inputs, 1},
        .labels = {lesson->residuals, rows, outputs, (ptrdiff_t)outputs, 1},
        .loss = lesson->rows.classes ? TANHD_CROSS_ENTROPY : loss,
        .batch = lesson->recipe.batch,
        .members = lesson->members,
        .member_count = lesson->recipe.members,
    };
    memcpy(lesson->start, lesson->parameters, all_parameters(lesson) * sizeof(float));
    return trainer->train(trainer->context, &job, steps, lesson->start, lesson->parameters, err);
}

bool lesson_is_finite(const struct lesson *lesson)
{
    for (size_t i = 0; i < all_parameters(lesson); i++)
        if (!isfinite(lesson->parameters[i]))
            return false;
    return true;
}

struct tanhd_model *lesson_model(const struct lesson *lesson, const struct blend *blend,
                                 const struct tanhd_note *notes, size_t note_count,
                                 struct error *err)
{
    double shares[TANHD_MAX_MEMBERS + 1];
    const struct tanhd_model_parts parts = {
        .graph = lesson->graph,
        .members = lesson->recipe.members,
        .parameters = lesson->parameters,
        .shares = is_tuned(lesson) && !lesson->recipe.equations ? shares : NULL,
        .has_linear = lesson->has_linear,
        .shortcut = lesson->shortcut,
        .linear = lesson->linear,
        .input_offset = lesson->inputs.offset,
        .input_scale = lesson->inputs.scale,
        .input_low = lesson->inputs.low,
        .input_high = lesson->inputs.high,
        .clamp = is_tuned(lesson),
        .output_offset = lesson->outputs.offset,
        .output_scale = lesson->outputs.scale,
        .classifies = lesson->rows.classes,
        .notes = notes,
        .note_count = note_count,
    };
    blend_shares(blend, &parts, parts.classifies ? blend_naive_score(&lesson->rows) : 0, shares);
    struct tanhd_error cause;
    struct tanhd_model *model = tanhd_model_create(&parts, &cause);
    if (!model)
        error_from_engine(err, ERROR_TRAINING, &cause);
    return model;
}

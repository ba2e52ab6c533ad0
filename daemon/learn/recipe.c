#include "learn/recipe.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#define HIDDEN_LAYERS "dense(32, tanh), dense(32, tanh)"

/* In standard deviations of the target. Errors beyond it pull no harder, so neither do outliers. */
#define HUBER_THRESHOLD 0.1F

static const struct recipe defaults[] = {
    [RECIPE_AUTO] = {.members = 4, .steps = 4000, .batch = 64, .learning_rate = 0.005},
    [RECIPE_PLAIN] = {.members = 1, .steps = 2000, .batch = 64, .learning_rate = 0.001},
};

#define AUTO_DECAY 0.05F

/* Columns of values as the networks see them, and how to get there. */
struct scaled {
    float *values; /* [rows][columns] */
    double *offset, *scale, *low, *high;
};

/* What one call of recipe_learn() works with. */
struct lesson {
    struct recipe recipe;
    const struct examples *examples;
    struct tanhd_graph *graph;
    struct scaled features, labels;
    struct tanhd_member *members;
    float *parameters;
};

static struct recipe with_defaults(struct recipe recipe)
{
    const struct recipe *usual = &defaults[recipe.kind];
    recipe.members = recipe.members ? recipe.members : usual->members;
    recipe.steps = recipe.steps ? recipe.steps : usual->steps;
    recipe.batch = recipe.batch ? recipe.batch : usual->batch;
    recipe.learning_rate = recipe.learning_rate > 0 ? recipe.learning_rate : usual->learning_rate;
    return recipe;
}

static int check_graph(const struct tanhd_graph *graph, size_t members, size_t outputs,
                       struct error *err)
{
    if (tanhd_graph_outputs(graph) != outputs)
        return error_set(err, ERROR_CONFIG,
                         "layers: the last layer has %zu outputs, but the target needs %zu",
                         tanhd_graph_outputs(graph), outputs);
    if (members > TANHD_MAX_MEMBERS)
        return error_set(err, ERROR_CONFIG, "%zu members pass the limit of %d", members,
                         TANHD_MAX_MEMBERS);
    if (members * tanhd_graph_parameters(graph) > TANHD_MAX_PARAMETERS)
        return error_set(err, ERROR_CONFIG,
                         "layers: %zu members of %zu parameters pass the limit of %d in all",
                         members, tanhd_graph_parameters(graph), TANHD_MAX_PARAMETERS);
    return 0;
}

/* `recipe` has its defaults filled in. */
static struct tanhd_graph *make_graph(const struct recipe *recipe, size_t inputs, size_t outputs,
                                      struct error *err)
{
    char usual[sizeof HIDDEN_LAYERS + 32];
    snprintf(usual, sizeof usual, HIDDEN_LAYERS ", dense(%zu)", outputs);
    struct tanhd_error cause;
    struct tanhd_graph *graph =
        tanhd_graph_parse(recipe->layers ? recipe->layers : usual, inputs, &cause);
    if (!graph) {
        error_from_engine(err, ERROR_CONFIG, &cause);
    } else if (check_graph(graph, recipe->members, outputs, err) < 0) {
        tanhd_graph_free(graph);
        return NULL;
    }
    return graph;
}

int recipe_check(const struct recipe *recipe, size_t inputs, size_t outputs, struct error *err)
{
    const struct recipe whole = with_defaults(*recipe);
    struct tanhd_graph *graph = make_graph(&whole, inputs, outputs, err);
    const int result = graph ? 0 : -1;
    tanhd_graph_free(graph);
    return result;
}

static void describe_column(struct scaled *scaled, size_t column, const double *values, size_t rows,
                            size_t stride, bool standardise)
{
    double low = values[0], high = values[0], mean = 0, variance = 0;
    for (size_t r = 0; r < rows; r++) {
        low = fmin(low, values[r * stride]);
        high = fmax(high, values[r * stride]);
        mean += values[r * stride] / (double)rows;
    }
    /* In units of the range, so that the squares neither overflow nor vanish. */
    const double range = high - low;
    for (size_t r = 0; range > 0 && r < rows; r++)
        variance += pow((values[r * stride] - mean) / range, 2) / (double)rows;
    scaled->low[column] = low;
    scaled->high[column] = high;
    scaled->offset[column] = !standardise ? 0 : range > 0 ? mean : low;
    scaled->scale[column] = standardise && range > 0 ? range * sqrt(variance) : 1;
}

static int scale_columns(struct scaled *scaled, const double *values, size_t rows, size_t columns,
                         bool standardise, struct error *err)
{
    scaled->values = calloc(rows * columns, sizeof *scaled->values);
    scaled->offset = calloc(4 * columns, sizeof *scaled->offset);
    if (!scaled->values || !scaled->offset)
        return error_no_memory(err);
    scaled->scale = scaled->offset + columns;
    scaled->low = scaled->scale + columns;
    scaled->high = scaled->low + columns;
    for (size_t c = 0; c < columns; c++)
        describe_column(scaled, c, values + c, rows, columns, standardise);
    for (size_t r = 0, at = 0; r < rows; r++)
        for (size_t c = 0; c < columns; c++, at++)
            scaled->values[at] = (float)((values[at] - scaled->offset[c]) / scaled->scale[c]);
    return 0;
}

static struct tanhd_member member_of(const struct recipe *recipe, uint32_t index)
{
    struct tanhd_member member = {
        .seed = recipe->seed * TANHD_MAX_MEMBERS + index,
        .rate = (float)recipe->learning_rate,
    };
    if (recipe->kind == RECIPE_AUTO) {
        member.steps = recipe->steps; /* The rate falls to zero. */
        member.decay = AUTO_DECAY;
        member.threshold = HUBER_THRESHOLD;
    }
    return member;
}

static int prepare(struct lesson *lesson, struct error *err)
{
    const struct recipe *recipe = &lesson->recipe;
    const struct examples *rows = lesson->examples;
    if (rows->count == 0)
        return error_set(err, ERROR_TRAINING, "there are no labelled rows to learn from");
    lesson->graph = make_graph(recipe, rows->inputs, rows->outputs, err);
    if (!lesson->graph)
        return -1;
    lesson->members = calloc(recipe->members, sizeof *lesson->members);
    lesson->parameters =
        calloc(recipe->members * tanhd_graph_parameters(lesson->graph), sizeof(float));
    if (!lesson->members || !lesson->parameters)
        return error_no_memory(err);
    for (uint32_t i = 0; i < recipe->members; i++)
        lesson->members[i] = member_of(recipe, i);
    const bool scales = recipe->kind == RECIPE_AUTO;
    if (scale_columns(&lesson->features, rows->features, rows->count, rows->inputs, scales, err) <
        0)
        return -1;
    return scale_columns(&lesson->labels, rows->labels, rows->count, rows->outputs,
                         scales && !rows->classes, err);
}

static struct tanhd_job job_of(const struct lesson *lesson)
{
    const struct examples *rows = lesson->examples;
    const enum tanhd_loss loss = lesson->recipe.kind == RECIPE_AUTO ? TANHD_HUBER : TANHD_SQUARED;
    return (struct tanhd_job){
        .graph = lesson->graph,
        .features = {lesson->features.values, rows->count, rows->inputs, (ptrdiff_t)rows->inputs,
                     1},
        .labels = {lesson->labels.values, rows->count, rows->outputs, (ptrdiff_t)rows->outputs, 1},
        .loss = rows->classes ? TANHD_CROSS_ENTROPY : loss,
        .batch = lesson->recipe.batch,
        .members = lesson->members,
        .member_count = lesson->recipe.members,
    };
}

static int check_converged(const struct lesson *lesson, struct error *err)
{
    for (size_t i = 0; i < lesson->recipe.members * tanhd_graph_parameters(lesson->graph); i++)
        if (!isfinite(lesson->parameters[i]))
            return error_set(err, ERROR_TRAINING, "training diverged; lower learning_rate%s",
                             lesson->recipe.kind == RECIPE_PLAIN
                                 ? ", or use recipe = auto, which scales the data"
                                 : "");
    return 0;
}

static struct tanhd_model *model_of(const struct lesson *lesson, const char *rows_note,
                                    struct error *err)
{
    const struct tanhd_note note = {RECIPE_ROWS_NOTE, rows_note};
    const struct tanhd_model_parts parts = {
        .graph = lesson->graph,
        .members = lesson->recipe.members,
        .parameters = lesson->parameters,
        .input_offset = lesson->features.offset,
        .input_scale = lesson->features.scale,
        .input_low = lesson->features.low,
        .input_high = lesson->features.high,
        .clamp = lesson->recipe.kind == RECIPE_AUTO,
        .output_offset = lesson->labels.offset,
        .output_scale = lesson->labels.scale,
        .classifies = lesson->examples->classes,
        .notes = &note,
        .note_count = rows_note ? 1 : 0,
    };
    struct tanhd_error cause;
    struct tanhd_model *model = tanhd_model_create(&parts, &cause);
    if (!model)
        error_from_engine(err, ERROR_TRAINING, &cause);
    return model;
}

struct tanhd_model *recipe_learn(const struct recipe *recipe, const struct examples *examples,
                                 const char *rows_note, recipe_trainer train, void *context,
                                 struct error *err)
{
    struct lesson lesson = {.recipe = with_defaults(*recipe), .examples = examples};
    struct tanhd_model *model = NULL;
    if (prepare(&lesson, err) == 0) {
        const struct tanhd_job job = job_of(&lesson);
        if (train(context, &job, lesson.recipe.steps, lesson.parameters, err) == 0 &&
            check_converged(&lesson, err) == 0)
            model = model_of(&lesson, rows_note, err);
    }
    tanhd_graph_free(lesson.graph);
    free(lesson.features.values);
    free(lesson.features.offset);
    free(lesson.labels.values);
    free(lesson.labels.offset);
    free(lesson.members);
    free(lesson.parameters);
    return model;
}

static double score_row(const struct examples *examples, const double *outputs,
                        const double *labels)
{
    size_t likeliest = 0;
    double squares = 0;
    for (size_t o = 0; o < examples->outputs; o++) {
        likeliest = outputs[o] > outputs[likeliest] ? o : likeliest;
        squares += pow(outputs[o] - labels[o], 2);
    }
    return examples->classes ? labels[likeliest] : squares / (double)examples->outputs;
}

int recipe_score(const struct tanhd_model *model, const struct examples *examples, double *score,
                 struct error *err)
{
    struct tanhd_error cause;
    struct tanhd_predictor *predictor = tanhd_predictor_create(model, &cause);
    double *outputs = calloc(examples->outputs, sizeof *outputs), sum = 0;
    const bool ready = predictor && outputs;
    for (size_t r = 0; ready && r < examples->count; r++) {
        tanhd_predict(predictor, examples->features + r * examples->inputs, outputs);
        sum += score_row(examples, outputs, examples->labels + r * examples->outputs);
    }
    *score = sum / (double)examples->count;
    tanhd_predictor_free(predictor);
    free(outputs);
    return ready ? 0 : error_no_memory(err);
}

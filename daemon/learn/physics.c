#include "learn/physics.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include <tanhd/dynamics.h>

/* Training starts on short stretches: they cannot stray far from the data, whatever the guesses. */
#define SHORT_PART 0.25 /* Of the steps. */
#define SHORT_FACTOR 4

#define DECAY 0.05F
#define STRAYING 1.0F /* In spreads of a target: where the loss turns from square to straight. */

#define TRIED_ROWS 256

/* What one forecast counts for at most, so that a glitch in a few rows condemns nobody. */
#define WORST_ERROR (10 * PHYSICS_BLOWN_UP)

static struct tanhd_series series_until(const struct lesson *lesson, size_t rows)
{
    const int64_t last = (lesson->rows.times[rows - 1] + lesson->horizon) / lesson->step;
    struct tanhd_series series = {lesson->series.count, lesson->series.steps,
                                  lesson->series.values};
    while (series.steps[series.count - 1] > last)
        series.count--;
    return series;
}

/* Of the newest value of each input, and of the labels: those are never missing. */
static int fit_present(struct scaling *inputs, struct lesson *lesson, const struct window *window,
                       struct error *err)
{
    struct window present = *window;
    present.inputs = window->series.width - window->outputs;
    present.features = calloc(window->count * present.inputs + 1, sizeof *present.features);
    if (!present.features) {
        error_no_memory(err);
        return -1;
    }
    const size_t history = window->inputs / window->series.width;
    for (size_t at = 0; at < window->count * present.inputs; at++)
        present.features[at] =
            window->features[at / present.inputs * window->inputs + at % present.inputs * history];
    const int result = scaling_fit(inputs, &lesson->outputs, &present, true, err);
    free(present.features);
    return result;
}

/* The series reaches a little beyond the rows, where a value may be well outside their range. */
static bool is_glitch(const struct scaling *scaling, size_t column, double value)
{
    const double span = scaling->high[column] - scaling->low[column];
    return scaling->outliers > 0 && fabs(value - scaling_clamp(scaling, column, value)) > span;
}

/* Drops the glitches, and gives every lag of a channel the range of what is left. */
static void clean_series(struct lesson *lesson, const struct scaling *present)
{
    const struct series *series = &lesson->series;
    const size_t inputs = series->width - lesson->rows.outputs,
                 history = lesson->rows.inputs / series->width;
    for (size_t c = 0; c < series->width; c++) {
        double low = INFINITY, high = -INFINITY;
        for (double *value = series->values + c;
             value < series->values + series->count * series->width; value += series->width) {
            if (c < inputs ? is_glitch(present, c, *value)
                           : is_glitch(&lesson->outputs, c - inputs, *value))
                *value = NAN;
            low = fmin(low, *value);
            high = fmax(high, *value);
        }
        for (size_t feature = c * history; feature < (c + 1) * history; feature++) {
            lesson->inputs.scale[feature] = 1;
            lesson->inputs.low[feature] = low;
            lesson->inputs.high[feature] = high;
        }
    }
    lesson->inputs.outliers = present->outliers;
}

static int take_series(struct lesson *lesson, const struct window *window, struct error *err)
{
    const size_t bytes = window->series.count * window->series.width * sizeof(double);
    lesson->series = window->series;
    lesson->series.values = malloc(bytes);
    if (!lesson->series.values)
        return error_no_memory(err);
    memcpy(lesson->series.values, window->series.values, bytes);
    struct scaling present = {0};
    const bool failed = scaling_allocate(&lesson->inputs, window->inputs, err) ||
                        fit_present(&present, lesson, window, err);
    if (!failed)
        clean_series(lesson, &present);
    scaling_free(&present);
    return failed ? -1 : 0;
}

int physics_prepare(struct lesson *lesson, const struct window *window, struct error *err)
{
    if (take_series(lesson, window, err))
        return -1;
    struct tanhd_error cause;
    const struct tanhd_series series = series_until(lesson, window->count);
    struct tanhd_graph *scaled = tanhd_dynamics_scale(lesson->graph, &series, &cause);
    if (!scaled)
        return error_from_engine(err, ERROR_TRAINING, &cause);
    tanhd_graph_free(lesson->graph);
    lesson->graph = scaled;
    return 0;
}

/* One run of the engine, on stretches of one length. */
struct phase {
    struct lesson *lesson;
    const struct lesson_trainer *trainer;
    struct tanhd_series series;
    size_t length;
    uint32_t steps;
};

/* `room` holds every member's parameters twice. */
static int run_job(const struct phase *phase, const struct tanhd_shooting *shooting, float *room,
                   struct error *err)
{
    const struct lesson *lesson = phase->lesson;
    struct tanhd_job job = tanhd_shooting_job(shooting);
    const size_t kept = tanhd_graph_parameters(lesson->graph),
                 size = tanhd_graph_parameters(job.graph);
    const size_t count = lesson->recipe.members;
    float *start = room, *end = start + count * size;
    const bool is_tuned = lesson->recipe.kind == RECIPE_AUTO;
    for (size_t m = 0; m < count; m++) {
        if (is_tuned) {
            lesson->members[m].steps = phase->steps; /* The rate falls to zero. */
            lesson->members[m].decay = DECAY;
            lesson->members[m].threshold = STRAYING;
        }
        memcpy(start + m * size, lesson->parameters + m * kept, kept * sizeof *start);
        tanhd_shooting_start(shooting, start + m * size);
    }
    job.loss = is_tuned ? TANHD_HUBER : TANHD_SQUARED;
    job.batch = lesson->recipe.batch;
    job.members = lesson->members;
    job.member_count = count;
    if (phase->trainer->train(phase->trainer->context, &job, phase->steps, start, end, err))
        return -1;
    for (size_t m = 0; m < count; m++) {
        memcpy(lesson->parameters + m * kept, end + m * size, kept * sizeof *end);
        tanhd_dynamics_tune(lesson->graph, &phase->series, lesson->parameters + m * kept);
    }
    return 0;
}

static int run_phase(const struct phase *phase, struct error *err)
{
    struct tanhd_error cause;
    struct tanhd_shooting *shooting =
        tanhd_shooting_create(phase->lesson->graph, &phase->series, phase->length, &cause);
    if (!shooting)
        return error_from_engine(err, ERROR_TRAINING, &cause);
    const struct tanhd_job job = tanhd_shooting_job(shooting);
    float *room =
        calloc(2 * tanhd_graph_parameters(job.graph) * phase->lesson->recipe.members, sizeof *room);
    const int result = room ? run_job(phase, shooting, room, err) : error_no_memory(err);
    free(room);
    tanhd_shooting_free(shooting);
    return result;
}

int physics_train(struct lesson *lesson, size_t rows, uint32_t steps,
                  const struct lesson_trainer *trainer, struct error *err)
{
    const size_t length = tanhd_dynamics_stretch(lesson->graph);
    const uint32_t early = (uint32_t)(SHORT_PART * steps);
    struct phase phase = {lesson, trainer, series_until(lesson, rows),
                          (length + SHORT_FACTOR - 1) / SHORT_FACTOR, early};
    if (early > 0 && run_phase(&phase, err))
        return -1;
    phase.length = length;
    phase.steps = steps - early;
    return run_phase(&phase, err);
}

/* Adds each member's mean error to `errors`. `outputs` is room for theirs. */
static void try_members(const struct lesson *lesson, struct tanhd_predictor *predictor,
                        double *outputs, double *errors)
{
    const struct window *rows = &lesson->rows;
    const size_t tried = rows->count < TRIED_ROWS ? rows->count : TRIED_ROWS;
    for (size_t i = 1; i <= tried; i++) {
        const size_t row = i * rows->count / tried - 1;
        tanhd_predict_members(predictor, rows->features + row * rows->inputs, outputs);
        for (size_t at = 0; at < lesson->recipe.members * rows->outputs; at++) {
            const size_t o = at % rows->outputs;
            const double error = fabs(outputs[at] - rows->labels[row * rows->outputs + o]) /
                                 lesson->outputs.scale[o];
            errors[at / rows->outputs] +=
                fmin(error, WORST_ERROR) / (double)(tried * rows->outputs);
        }
    }
}

int physics_weed(struct lesson *lesson, double *error, struct error *err)
{
    const size_t count = lesson->recipe.members, size = tanhd_graph_parameters(lesson->graph);
    double errors[TANHD_MAX_MEMBERS] = {0}, outputs[TANHD_MAX_MEMBERS * TANHD_MAX_STATES];
    struct tanhd_model *model = lesson_model(lesson, &(struct blend){0}, NULL, 0, err);
    if (!model)
        return -1;
    struct tanhd_error cause;
    struct tanhd_predictor *predictor = tanhd_predictor_create(model, &cause);
    const int result = predictor ? 0 : error_no_memory(err);
    if (predictor)
        try_members(lesson, predictor, outputs, errors);
    tanhd_predictor_free(predictor);
    tanhd_model_free(model);
    size_t best = 0;
    for (size_t m = 1; m < count; m++)
        best = errors[m] < errors[best] ? m : best;
    for (size_t m = 0; m < count; m++)
        if (m != best && errors[m] > PHYSICS_BLOWN_UP * fmin(errors[best], 1))
            memcpy(lesson->parameters + m * size, lesson->parameters + best * size,
                   size * sizeof(float));
    *error = errors[best];
    return result;
}

json_t *physics_parameters(const struct tanhd_model *model)
{
    const struct tanhd_graph *graph = tanhd_model_parts(model)->graph;
    if (!tanhd_graph_is_dynamic(graph))
        return NULL;
    double values[TANHD_MAX_PHYSICAL];
    tanhd_model_physical(model, values);
    json_t *parameters = json_object();
    for (size_t i = 0; tanhd_physical_name(graph, i); i++)
        json_object_set_new(parameters, tanhd_physical_name(graph, i),
                            isfinite(values[i]) ? json_real(values[i]) : json_null());
    return parameters;
}

/* Predictions, which always run on the CPU. A model is an ensemble. Networks and the linear map are
 * blended as a mean, weighted by their shares. The shortcut is a skip connection: a linear map that
 * is added to every network's output, so that the networks learn only what it leaves over. */
#include <stdlib.h>
#include <string.h>

#include "cpu/device.h"
#include "identification/kalman.h"
#include "model/model.h"
#include "support/support.h"

enum {
    /* Enough rows to fill the vector kernels, in a few times the first-level cache. */
    ROWS_AT_ONCE = 64,
    /* The kernels sum left-over rows in another order. A pass of whole groups has none, so a row's
     * result does not depend on which rows come with it. */
    ROWS_IN_GROUP = 8
};

/* Working memory for so many rows at a time. */
struct pass_memory {
    struct cpu_device device;
    double *wide;             /* [inputs]: one row as the linear maps see it. */
    float *shortcut, *linear; /* [rows][stride_of(outputs)] each: what the maps give. */
    size_t rows;              /* 0 until all is there. */
};

struct tanhd_predictor {
    const struct tanhd_model *model;
    struct pass_memory one, many;
};

static void release_memory(struct pass_memory *memory)
{
    cpu_device_release(&memory->device);
    free(memory->wide);
    free(memory->shortcut);
    free(memory->linear);
    *memory = (struct pass_memory){0};
}

static int allocate_memory(struct pass_memory *memory, const struct tanhd_graph *graph, size_t rows,
                           struct tanhd_error *err)
{
    memory->wide = calloc(graph->inputs, sizeof *memory->wide);
    memory->shortcut = new_floats(rows * stride_of(tanhd_graph_outputs(graph)));
    memory->linear = new_floats(rows * stride_of(tanhd_graph_outputs(graph)));
    if (!memory->wide || !memory->shortcut || !memory->linear)
        fail_no_memory(err);
    else if (cpu_device_init(&memory->device, graph, cpu_fastest_ops(), rows, err) == 0)
        memory->rows = rows;
    if (memory->rows > 0)
        return 0;
    release_memory(memory);
    return -1;
}

struct tanhd_predictor *tanhd_predictor_create(const struct tanhd_model *model,
                                               struct tanhd_error *err)
{
    struct tanhd_predictor *predictor = calloc_or_fail(1, sizeof *predictor, err);
    if (!predictor || allocate_memory(&predictor->one, &model->graph, 1, err) < 0) {
        free(predictor);
        return NULL;
    }
    predictor->model = model;
    return predictor;
}

void tanhd_predictor_free(struct tanhd_predictor *predictor)
{
    if (!predictor)
        return;
    release_memory(&predictor->one);
    release_memory(&predictor->many);
    free(predictor);
}

/* Predictions by a model of equations: each member estimates the state, and integrates from it.
 * They give their median, because one that blows up would take a mean with it. */

/* The members that count, side by side. */
struct ensemble {
    const struct tanhd_model *model;
    size_t count;
    const float *parameters[TANHD_MAX_MEMBERS];
    float states[TANHD_MAX_MEMBERS][MAX_STATES];
    float inputs[MAX_SYSTEM_INPUTS];
};

static const float *parameters_of(const struct tanhd_model *model, size_t member)
{
    return model->packed + member * model->graph.packed_size;
}

/* Of those that are finite, or NaN if none is. Reorders the values. */
static double median(double *values, size_t count)
{
    size_t sorted = 0;
    for (size_t i = 0; i < count; i++) {
        const double value = values[i];
        if (!isfinite(value))
            continue;
        size_t at = sorted++;
        for (; at > 0 && values[at - 1] > value; at--)
            values[at] = values[at - 1];
        values[at] = value;
    }
    return sorted > 0 ? (values[(sorted - 1) / 2] + values[sorted / 2]) / 2 : NAN;
}

static void add_member(struct ensemble *ensemble, size_t member, const double *features)
{
    const struct dynamics *dynamics = &ensemble->model->graph.dynamics;
    struct kalman filter =
        kalman_create(&ensemble->model->graph, parameters_of(ensemble->model, member));
    for (size_t lag = dynamics->history; lag-- > 0;)
        kalman_step(&filter, features + lag, (ptrdiff_t)dynamics->history, true);
    for (int i = 0; i < dynamics->system.states; i++)
        ensemble->states[ensemble->count][i] = filter.has_begun ? filter.state[i] : NAN;
    ensemble->parameters[ensemble->count++] = filter.integrator.parameters;
}

static double median_state(const struct ensemble *ensemble, int state)
{
    const struct system_numbers *numbers = &ensemble->model->graph.dynamics.numbers;
    double values[TANHD_MAX_MEMBERS];
    for (size_t m = 0; m < ensemble->count; m++)
        values[m] = ensemble->states[m][state];
    return numbers->state_offset[state] +
           numbers->state_scale[state] * median(values, ensemble->count);
}

/* As tanhd_simulate(), by the members from `first` to before `end`. */
static void simulate(const struct tanhd_model *model, size_t first, size_t end,
                     const double *features, const double *plan, size_t steps, double *trajectory,
                     double *outputs)
{
    const struct dynamics *dynamics = &model->graph.dynamics;
    const struct system *system = &dynamics->system;
    struct ensemble ensemble;
    ensemble.model = model;
    ensemble.count = 0;
    for (size_t m = first; m < end; m++)
        if (end - first == 1 || model->parts.shares[m] != 0)
            add_member(&ensemble, m, features);
    for (int j = 0; j < system->inputs; j++)
        ensemble.inputs[j] = (float)features[(size_t)j * dynamics->history];
    const struct solver *solver = cpu_fastest_solver();
    for (size_t step = 1; step <= steps; step++) {
        for (int j = 0; plan && j < system->inputs; j++, plan++)
            ensemble.inputs[j] = isnan(*plan) ? ensemble.inputs[j] : (float)*plan;
        for (size_t m = 0; m < ensemble.count; m++)
            solver->advance(&(struct integrator){solver, dynamics, ensemble.parameters[m]},
                            &ensemble.states[m], 1, ensemble.inputs);
        for (int i = 0; trajectory && i < system->states; i++)
            *trajectory++ = median_state(&ensemble, i);
        for (int t = 0; outputs && step == dynamics->horizon && t < system->targets; t++)
            outputs[t] = median_state(&ensemble, system->observed[t]);
    }
}

void tanhd_simulate(struct tanhd_predictor *predictor, const double *features, const double *plan,
                    size_t steps, double *trajectory, double *outputs)
{
    simulate(predictor->model, 0, predictor->model->parts.members, features, plan, steps,
             trajectory, outputs);
}

void tanhd_model_physical(const struct tanhd_model *model, double values[TANHD_MAX_PHYSICAL])
{
    const struct dynamics *dynamics = &model->graph.dynamics;
    for (int p = 0; p < dynamics->system.physical; p++) {
        double own[TANHD_MAX_MEMBERS];
        size_t count = 0;
        for (size_t m = 0; m < model->parts.members; m++)
            if (model->parts.shares[m] != 0)
                own[count++] =
                    physical_value(&dynamics->numbers, p,
                                   parameters_of(model, m)[dynamics->system.network_size + p]);
        values[p] = median(own, count);
    }
}

static double clamp(double x, double low, double high)
{
    x = x < low ? low : x;
    return x > high ? high : x;
}

static void apply_map(const double *map, const double *x, size_t inputs, size_t outputs, float *y)
{
    for (size_t o = 0; o < outputs; o++, map += inputs + 1) {
        double sum = map[inputs];
        for (size_t i = 0; i < inputs; i++)
            sum += map[i] * x[i];
        y[o] = (float)sum;
    }
}

/* Scales in doubles, so that a small change on a large offset survives. */
static void take_row(const struct tanhd_model_parts *parts, const struct pass_memory *memory,
                     const double *features, size_t row)
{
    const size_t inputs = parts->graph->inputs, outputs = tanhd_graph_outputs(parts->graph);
    float *scaled = cpu_value(&memory->device, 0) + row * stride_of(inputs);
    for (size_t i = 0; i < inputs; i++) {
        const double x = features[i], low = parts->input_low[i], high = parts->input_high[i];
        const double offset = parts->input_offset[i], scale = parts->input_scale[i];
        const bool is_beyond = parts->clamp && (x < low || x > high);
        const double wide = is_beyond ? clamp(x, low - (high - low), high + (high - low)) : x;
        memory->wide[i] = (wide - offset) / scale;
        scaled[i] = (float)(is_beyond ? (clamp(x, low, high) - offset) / scale : memory->wide[i]);
    }
    if (!parts->has_linear)
        return;
    const size_t at = row * stride_of(outputs);
    apply_map(parts->shortcut, memory->wide, inputs, outputs, memory->shortcut + at);
    apply_map(parts->linear, memory->wide, inputs, outputs, memory->linear + at);
}

/* Padded rows of probabilities or scaled outputs, valid until the next call. Ask once for each
 * member. */
static const float *run_member(const struct tanhd_model *model, struct pass_memory *memory,
                               size_t member, size_t rows)
{
    const size_t count = tanhd_graph_outputs(&model->graph), stride = stride_of(count);
    float *own = memory->linear;
    if (member < model->parts.members) {
        own = cpu_forward(&memory->device, model->padded + member * model->graph.padded_size,
                          smaller(round_up(rows, ROWS_IN_GROUP), memory->rows));
        for (size_t r = 0; model->parts.has_linear && r < rows; r++)
            for (size_t at = r * stride; at < r * stride + count; at++)
                own[at] += memory->shortcut[at];
    }
    for (size_t r = 0; model->parts.classifies && r < rows; r++)
        softmax(own + r * stride, count, own + r * stride);
    return own;
}

static double unscale(const struct tanhd_model_parts *parts, size_t output, double y)
{
    return parts->classifies ? y : y * parts->output_scale[output] + parts->output_offset[output];
}

static void blend_members(const struct tanhd_model *model, struct pass_memory *memory, size_t rows,
                          double *outputs)
{
    const struct tanhd_model_parts *parts = &model->parts;
    const size_t count = tanhd_graph_outputs(parts->graph), stride = stride_of(count);
    memset(outputs, 0, rows * count * sizeof *outputs);
    for (size_t m = 0; m < parts->members + parts->has_linear; m++) {
        if (parts->shares[m] == 0)
            continue;
        const float *own = run_member(model, memory, m, rows);
        for (size_t r = 0; r < rows; r++)
            for (size_t o = 0; o < count; o++)
                outputs[r * count + o] += parts->shares[m] * own[r * stride + o];
    }
    for (size_t r = 0; r < rows; r++)
        for (size_t o = 0; o < count; o++)
            outputs[r * count + o] = unscale(parts, o, outputs[r * count + o]);
}

static void list_members(const struct tanhd_model *model, struct pass_memory *memory, size_t rows,
                         double *outputs)
{
    const struct tanhd_model_parts *parts = &model->parts;
    const size_t count = tanhd_graph_outputs(parts->graph), stride = stride_of(count);
    const size_t members = parts->members + parts->has_linear;
    for (size_t m = 0; m < members; m++) {
        const float *own = run_member(model, memory, m, rows);
        for (size_t r = 0; r < rows; r++)
            for (size_t o = 0; o < count; o++)
                outputs[(r * members + m) * count + o] = unscale(parts, o, own[r * stride + o]);
    }
}

/* Equations go row by row. */
static void predict_pass(const struct tanhd_model *model, struct pass_memory *memory,
                         const double *features, size_t rows, bool blends, double *outputs)
{
    const struct tanhd_graph *graph = &model->graph;
    if (tanhd_graph_is_dynamic(graph)) {
        const size_t together = blends ? model->parts.members : 1;
        for (size_t m = 0; m < model->parts.members; m += together)
            simulate(model, m, m + together, features, NULL, graph->dynamics.horizon, NULL,
                     outputs + m * tanhd_graph_outputs(graph));
        return;
    }
    for (size_t r = 0; r < rows; r++)
        take_row(&model->parts, memory, features + r * graph->inputs, r);
    (blends ? blend_members : list_members)(model, memory, rows, outputs);
}

static void predict_rows(struct tanhd_predictor *predictor, const double *features, size_t rows,
                         bool blends, double *outputs)
{
    const struct tanhd_model *model = predictor->model;
    const struct tanhd_graph *graph = &model->graph;
    struct tanhd_error ignored;
    if (predictor->many.rows == 0 && !tanhd_graph_is_dynamic(graph))
        allocate_memory(&predictor->many, graph, ROWS_AT_ONCE, &ignored);
    struct pass_memory *memory = predictor->many.rows > 0 ? &predictor->many : &predictor->one;
    const size_t width =
        tanhd_graph_outputs(graph) * (blends ? 1 : model->parts.members + model->parts.has_linear);
    for (size_t first = 0; first < rows; first += memory->rows)
        predict_pass(model, memory, features + first * graph->inputs,
                     smaller(memory->rows, rows - first), blends, outputs + first * width);
}

void tanhd_predict(struct tanhd_predictor *predictor, const double *features, double *outputs)
{
    predict_pass(predictor->model, &predictor->one, features, 1, true, outputs);
}

void tanhd_predict_members(struct tanhd_predictor *predictor, const double *features,
                           double *outputs)
{
    predict_pass(predictor->model, &predictor->one, features, 1, false, outputs);
}

void tanhd_predict_rows(struct tanhd_predictor *predictor, const double *features, size_t rows,
                        double *outputs)
{
    predict_rows(predictor, features, rows, true, outputs);
}

void tanhd_predict_members_rows(struct tanhd_predictor *predictor, const double *features,
                                size_t rows, double *outputs)
{
    predict_rows(predictor, features, rows, false, outputs);
}

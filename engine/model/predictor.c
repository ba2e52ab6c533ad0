/* Predictions, which always run on the CPU. A model is an ensemble. Networks and the linear map are
 * blended as a mean, weighted by their shares. The shortcut is a skip connection: a linear map that
 * is added to every network's output, so that the networks learn only what it leaves over. */
#include <stdlib.h>

#include "cpu/device.h"
#include "identification/kalman.h"
#include "model/model.h"
#include "support/support.h"

struct tanhd_predictor {
    const struct tanhd_model *model;
    struct cpu_device device;
    double *wide;             /* [inputs]: the features as the linear maps see them. */
    float *shortcut, *linear; /* [outputs] each: what the maps give. */
};

struct tanhd_predictor *tanhd_predictor_create(const struct tanhd_model *model,
                                               struct tanhd_error *err)
{
    struct tanhd_predictor *predictor = calloc_or_fail(1, sizeof *predictor, err);
    if (!predictor)
        return NULL;
    predictor->model = model;
    predictor->wide = calloc(model->graph.inputs, sizeof *predictor->wide);
    predictor->shortcut = new_floats(tanhd_graph_outputs(&model->graph));
    predictor->linear = new_floats(tanhd_graph_outputs(&model->graph));
    if (!predictor->wide || !predictor->shortcut || !predictor->linear) {
        fail_no_memory(err);
        goto fail;
    }
    if (cpu_device_init(&predictor->device, &model->graph, cpu_fastest_ops(), 1, err) < 0)
        goto fail;
    return predictor;

fail:
    tanhd_predictor_free(predictor);
    return NULL;
}

void tanhd_predictor_free(struct tanhd_predictor *predictor)
{
    if (!predictor)
        return;
    cpu_device_release(&predictor->device);
    free(predictor->wide);
    free(predictor->shortcut);
    free(predictor->linear);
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

/* In doubles, so that a small change on a large offset survives. */
static double scale_feature(const struct tanhd_model_parts *parts, size_t i, double x, bool widely)
{
    const double low = parts->input_low[i], high = parts->input_high[i];
    const double margin = widely ? high - low : 0;
    if (parts->clamp && x < low - margin)
        x = low - margin;
    if (parts->clamp && x > high + margin)
        x = high + margin;
    return (x - parts->input_offset[i]) / parts->input_scale[i];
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

static void take_features(struct tanhd_predictor *predictor, const double *features)
{
    const struct tanhd_model_parts *parts = &predictor->model->parts;
    const size_t inputs = parts->graph->inputs, outputs = tanhd_graph_outputs(parts->graph);
    float *scaled = cpu_value(&predictor->device, 0);
    for (size_t i = 0; i < inputs; i++)
        scaled[i] = (float)scale_feature(parts, i, features[i], false);
    if (!parts->has_linear)
        return;
    for (size_t i = 0; i < inputs; i++)
        predictor->wide[i] = scale_feature(parts, i, features[i], true);
    apply_map(parts->shortcut, predictor->wide, inputs, outputs, predictor->shortcut);
    apply_map(parts->linear, predictor->wide, inputs, outputs, predictor->linear);
}

/* Probabilities or scaled outputs, valid until the next call. Ask once for each member. */
static const float *run_member(struct tanhd_predictor *predictor, size_t member)
{
    const struct tanhd_model *model = predictor->model;
    const size_t count = tanhd_graph_outputs(&model->graph);
    float *own = predictor->linear;
    if (member < model->parts.members) {
        own = cpu_forward(&predictor->device, model->padded + member * model->graph.padded_size, 1);
        for (size_t o = 0; model->parts.has_linear && o < count; o++)
            own[o] += predictor->shortcut[o];
    }
    if (model->parts.classifies)
        softmax(own, count, own);
    return own;
}

static double unscale(const struct tanhd_model_parts *parts, size_t output, double y)
{
    return parts->classifies ? y : y * parts->output_scale[output] + parts->output_offset[output];
}

void tanhd_predict(struct tanhd_predictor *predictor, const double *features, double *outputs)
{
    const struct tanhd_model_parts *parts = &predictor->model->parts;
    const size_t count = tanhd_graph_outputs(parts->graph);
    if (tanhd_graph_is_dynamic(parts->graph)) {
        tanhd_simulate(predictor, features, NULL, parts->graph->dynamics.horizon, NULL, outputs);
        return;
    }
    take_features(predictor, features);
    for (size_t o = 0; o < count; o++)
        outputs[o] = 0;
    for (size_t m = 0; m < parts->members + parts->has_linear; m++) {
        if (parts->shares[m] == 0)
            continue;
        const float *own = run_member(predictor, m);
        for (size_t o = 0; o < count; o++)
            outputs[o] += parts->shares[m] * own[o];
    }
    for (size_t o = 0; o < count; o++)
        outputs[o] = unscale(parts, o, outputs[o]);
}

void tanhd_predict_members(struct tanhd_predictor *predictor, const double *features,
                           double *outputs)
{
    const struct tanhd_model_parts *parts = &predictor->model->parts;
    const size_t count = tanhd_graph_outputs(parts->graph);
    if (tanhd_graph_is_dynamic(parts->graph)) {
        for (size_t m = 0; m < parts->members; m++)
            simulate(predictor->model, m, m + 1, features, NULL, parts->graph->dynamics.horizon,
                     NULL, outputs + m * count);
        return;
    }
    take_features(predictor, features);
    for (size_t m = 0; m < parts->members + parts->has_linear; m++) {
        const float *own = run_member(predictor, m);
        for (size_t o = 0; o < count; o++)
            *outputs++ = unscale(parts, o, own[o]);
    }
}

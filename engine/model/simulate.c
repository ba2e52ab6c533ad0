/* Predictions by a model of equations: each member estimates the state, and integrates from it. */
#include <string.h>

#include "dynamics/estimate.h"
#include "model/predictor.h"

/* What is asked for. The two results are added to, and either may be NULL. */
struct course {
    const double *features, *plan;
    size_t steps;
    double *trajectory, *outputs;
};

static double state_value(const struct estimate *estimate, int state)
{
    const struct system_numbers *numbers = &estimate->mover.dynamics->numbers;
    return numbers->state_offset[state] +
           (double)numbers->state_scale[state] * estimate->state[state];
}

static void follow(const struct tanhd_model *model, size_t member, double share,
                   struct course course)
{
    const struct dynamics *dynamics = &model->graph.dynamics;
    const struct system *system = &dynamics->system;
    struct estimate estimate =
        estimate_create(&model->graph, model->packed + member * model->graph.packed_size);
    for (size_t lag = dynamics->history; lag-- > 0;)
        estimate_take(&estimate, course.features + lag, (ptrdiff_t)dynamics->history, true);
    for (int i = 0; !estimate.has_begun && i < system->states; i++)
        estimate.state[i] = NAN;
    float inputs[MAX_SYSTEM_INPUTS];
    for (int j = 0; j < system->inputs; j++)
        inputs[j] = (float)course.features[(size_t)j * dynamics->history];
    for (size_t step = 1; step <= course.steps; step++) {
        for (int j = 0; course.plan && j < system->inputs; j++, course.plan++)
            inputs[j] = isnan(*course.plan) ? inputs[j] : (float)*course.plan;
        estimate.mover.solver->advance(&estimate.mover, &estimate.state, 1, inputs);
        for (int i = 0; course.trajectory && i < system->states; i++)
            *course.trajectory++ += share * state_value(&estimate, i);
        for (int t = 0; course.outputs && step == dynamics->horizon && t < system->targets; t++)
            course.outputs[t] += share * state_value(&estimate, system->observed[t]);
    }
}

void forecast_member(const struct tanhd_model *model, size_t member, const double *features,
                     double *outputs)
{
    memset(outputs, 0, tanhd_graph_outputs(&model->graph) * sizeof *outputs);
    follow(model, member, 1,
           (struct course){features, NULL, model->graph.dynamics.horizon, NULL, outputs});
}

void tanhd_simulate(struct tanhd_predictor *predictor, const double *features, const double *plan,
                    size_t steps, double *trajectory, double *outputs)
{
    const struct tanhd_model *model = predictor->model;
    const struct system *system = &model->graph.dynamics.system;
    if (trajectory)
        memset(trajectory, 0, steps * (size_t)system->states * sizeof *trajectory);
    if (outputs)
        memset(outputs, 0, (size_t)system->targets * sizeof *outputs);
    for (size_t m = 0; m < model->parts.members; m++)
        if (model->parts.shares[m] != 0)
            follow(model, m, model->parts.shares[m],
                   (struct course){features, plan, steps, trajectory, outputs});
}

void tanhd_model_physical(const struct tanhd_model *model, double values[TANHD_MAX_PHYSICAL])
{
    const struct dynamics *dynamics = &model->graph.dynamics;
    memset(values, 0, TANHD_MAX_PHYSICAL * sizeof *values);
    for (size_t m = 0; m < model->parts.members; m++) {
        const float *own =
            model->packed + m * model->graph.packed_size + dynamics->system.network_size;
        for (int p = 0; model->parts.shares[m] != 0 && p < dynamics->system.physical; p++)
            values[p] += model->parts.shares[m] * physical_value(&dynamics->numbers, p, own[p]);
    }
}

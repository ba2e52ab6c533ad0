/* Predictions by a model of equations: each member estimates the state, and integrates from it.
 * They give their median, because one that blows up would take a mean with it. */
#include "identification/estimate.h"
#include "model/predictor.h"

/* The members that count, side by side. */
struct team {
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

static void enlist(struct team *team, size_t member, const double *features)
{
    const struct dynamics *dynamics = &team->model->graph.dynamics;
    struct estimate estimate =
        estimate_create(&team->model->graph, parameters_of(team->model, member));
    for (size_t lag = dynamics->history; lag-- > 0;)
        estimate_take(&estimate, features + lag, (ptrdiff_t)dynamics->history, true);
    for (int i = 0; i < dynamics->system.states; i++)
        team->states[team->count][i] = estimate.has_begun ? estimate.state[i] : NAN;
    team->parameters[team->count++] = estimate.mover.parameters;
}

static double team_state(const struct team *team, int state)
{
    const struct system_numbers *numbers = &team->model->graph.dynamics.numbers;
    double values[TANHD_MAX_MEMBERS];
    for (size_t m = 0; m < team->count; m++)
        values[m] = team->states[m][state];
    return numbers->state_offset[state] + numbers->state_scale[state] * median(values, team->count);
}

/* What is asked for, as tanhd_simulate() has it. */
struct course {
    const double *features, *plan;
    size_t steps;
    double *trajectory, *outputs;
};

static void follow(const struct tanhd_model *model, size_t first, size_t end, struct course course)
{
    const struct dynamics *dynamics = &model->graph.dynamics;
    const struct system *system = &dynamics->system;
    struct team team;
    team.model = model;
    team.count = 0;
    for (size_t m = first; m < end; m++)
        if (end - first == 1 || model->parts.shares[m] != 0)
            enlist(&team, m, course.features);
    for (int j = 0; j < system->inputs; j++)
        team.inputs[j] = (float)course.features[(size_t)j * dynamics->history];
    const struct solver *solver = cpu_fastest_solver();
    for (size_t step = 1; step <= course.steps; step++) {
        for (int j = 0; course.plan && j < system->inputs; j++, course.plan++)
            team.inputs[j] = isnan(*course.plan) ? team.inputs[j] : (float)*course.plan;
        for (size_t m = 0; m < team.count; m++)
            solver->advance(&(struct mover){solver, dynamics, team.parameters[m]}, &team.states[m],
                            1, team.inputs);
        for (int i = 0; course.trajectory && i < system->states; i++)
            *course.trajectory++ = team_state(&team, i);
        for (int t = 0; course.outputs && step == dynamics->horizon && t < system->targets; t++)
            course.outputs[t] = team_state(&team, system->observed[t]);
    }
}

void forecast_member(const struct tanhd_model *model, size_t member, const double *features,
                     double *outputs)
{
    follow(model, member, member + 1,
           (struct course){features, NULL, model->graph.dynamics.horizon, NULL, outputs});
}

void tanhd_simulate(struct tanhd_predictor *predictor, const double *features, const double *plan,
                    size_t steps, double *trajectory, double *outputs)
{
    follow(predictor->model, 0, predictor->model->parts.members,
           (struct course){features, plan, steps, trajectory, outputs});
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

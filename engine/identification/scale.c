/* Nondimensionalisation: scales that make every number which training moves of the order of 1, so
 * that one learning rate suits them all, whatever the user's units.
 *
 * Inputs and observed states are standardised by the data. The time scale is the number of steps in
 * which the targets change by about their spread. A parameter is scaled by its first guess, unless
 * that is 0. The rest is scaled by sensitivity: one unit of it moves some state by that state's own
 * scale within the time scale. Sensitivities are root mean squares along the path of the known
 * terms, with the observed states reset to each observation. */
#include <float.h>
#include <stdlib.h>

#include "identification/kalman.h"
#include "support/support.h"

/* For choose_substeps(). */
#define MOST_CHOSEN_SUBSTEPS 16
#define SUBSTEPS_IN_A_TIME_SCALE 4

/* The search for the time scale tries lags that grow by this factor. */
#define LAG_GROWTH 1.4

/* A segment spans a few time scales or the horizon, within these limits in steps. */
#define TIME_SCALES_IN_A_SEGMENT 4
#define SHORTEST_SEGMENT 4
#define LONGEST_SEGMENT 128

struct scaler {
    struct dynamics *dynamics;
    const struct tanhd_series *series;
    bool is_scaled[MAX_STATES];

    /* Sums along the path. */
    double count, states[MAX_STATES];
    double squared_derivatives[MAX_STATES][MAX_SLOTS - MAX_INSTRUCTIONS];
};

static bool is_scale(double x)
{
    return x > FLT_MIN / FLT_EPSILON && x < FLT_MAX * FLT_EPSILON;
}

static double value_at(const struct scaler *scaler, size_t index, int column)
{
    return series_at(&scaler->dynamics->system, scaler->series, index)[column];
}

/* By Welford's method. A constant column is scaled by its size, or else by 1. */
static void standardise(const struct scaler *scaler, int column, float *offset, float *scale)
{
    double count = 0, mean = 0, squares = 0;
    for (size_t k = 0; k < scaler->series->count; k++) {
        const double change = value_at(scaler, k, column) - mean;
        if (isnan(change))
            continue;
        mean += change / ++count;
        squares += change * (value_at(scaler, k, column) - mean);
    }
    const double spread = sqrt(squares / count);
    *offset = (float)mean;
    *scale = is_scale(spread) && spread > FLT_EPSILON * fabs(mean) ? (float)spread
             : is_scale(fabs(mean))                                ? fabsf(*offset)
                                                                   : 1;
}

/* The variogram: the mean squared change from each value to the first that is `*lag` or more steps
 * on. Sets *lag to how far that is on average. */
static double change_over(const struct scaler *scaler, int column, double *lag)
{
    const struct tanhd_series *series = scaler->series;
    double count = 0, squares = 0, lags = 0;
    for (size_t k = 0, later = 0; k < series->count; k++) {
        while (later < series->count &&
               ((double)later < (double)k + *lag || isnan(value_at(scaler, later, column))))
            later++;
        if (later == series->count || isnan(value_at(scaler, k, column)))
            continue;
        count++;
        squares += pow(value_at(scaler, later, column) - value_at(scaler, k, column), 2);
        lags += (double)(later - k);
    }
    *lag = count > 0 ? lags / count : *lag;
    return squares / count;
}

static double find_time_scale(const struct scaler *scaler, int column, double scale)
{
    double lag = 1;
    while (change_over(scaler, column, &lag) < scale * scale &&
           2 * lag < (double)scaler->series->count)
        lag = ceil(lag * LAG_GROWTH);
    return lag;
}

static void scale_observed(struct scaler *scaler)
{
    struct dynamics *dynamics = scaler->dynamics;
    const struct system *system = &dynamics->system;
    struct system_numbers *numbers = &dynamics->numbers;
    for (int j = 0; j < system->inputs; j++)
        standardise(scaler, j, &numbers->input_offset[j], &numbers->input_scale[j]);
    dynamics->time_scale = 0;
    for (int t = 0; t < system->targets; t++) {
        const int state = system->observed[t];
        standardise(scaler, system->inputs + t, &numbers->state_offset[state],
                    &numbers->state_scale[state]);
        scaler->is_scaled[state] = true;
        dynamics->time_scale +=
            find_time_scale(scaler, system->inputs + t, numbers->state_scale[state]) /
            system->targets;
    }
}

static void add_point(struct scaler *scaler, const float *state, const float *inputs)
{
    const struct system *system = &scaler->dynamics->system;
    const struct system_numbers *numbers = &scaler->dynamics->numbers;
    float slots[MAX_SLOTS] = {0}, derivatives[MAX_SLOTS];
    for (int i = 0; i < system->states; i++)
        scaler->states[i] += slots[i] =
            numbers->state_offset[i] + numbers->state_scale[i] * state[i];
    for (int j = 0; j < system->inputs; j++)
        slots[system->states + j] = inputs[j];
    for (int p = 0; p < system->physical; p++)
        slots[first_physical_slot(system) + p] = numbers->guess[p];
    for (int i = 0; i < system->states; i++) {
        equation_derivatives(scaler->dynamics, slots, i, derivatives);
        for (int slot = 0; slot < first_result_slot(system); slot++)
            scaler->squared_derivatives[i][slot] +=
                isfinite(derivatives[slot]) ? pow(derivatives[slot], 2) : 0;
    }
    scaler->count++;
}

/* With all parameters 0, the network gives a constant and the physical ones are at their guesses.
 */
static void integrate_known_terms(struct scaler *scaler, const float *zeros)
{
    const struct system *system = &scaler->dynamics->system;
    const struct system_numbers *numbers = &scaler->dynamics->numbers;
    const struct integrator integrator = {cpu_fastest_solver(), scaler->dynamics, zeros};
    float state[1][MAX_STATES] = {{0}}, inputs[MAX_SYSTEM_INPUTS] = {0};
    for (size_t k = 0; k < scaler->series->count; k++) {
        if (!series_is_linked(system, scaler->series, k))
            continue;
        for (int j = 0; j < system->inputs; j++)
            inputs[j] = (float)value_at(scaler, k, j);
        integrator.solver->advance(&integrator, state, 1, inputs);
        for (int t = 0; t < system->targets; t++) {
            const int i = system->observed[t];
            const double seen = value_at(scaler, k, system->inputs + t);
            if (!isnan(seen))
                state[0][i] = (float)((seen - numbers->state_offset[i]) / numbers->state_scale[i]);
        }
        for (int i = 0; i < system->states; i++)
            state[0][i] = is_scale(1 + fabsf(state[0][i])) ? state[0][i] : 0;
        add_point(scaler, state[0], inputs);
    }
}

/* Infinite if the slot has no effect on a state that has its scale. */
static double scale_by_effect(const struct scaler *scaler, int slot)
{
    const struct dynamics *dynamics = scaler->dynamics;
    double scale = INFINITY;
    for (int i = 0; i < dynamics->system.states; i++) {
        const double rate =
            dynamics->numbers.state_scale[i] / (dynamics->time_scale * dynamics->step);
        if (scaler->is_scaled[i])
            scale = fmin(scale, rate / sqrt(scaler->squared_derivatives[i][slot] / scaler->count));
    }
    return scale;
}

static float scale_or(double scale, double otherwise)
{
    return (float)(is_scale(scale) ? scale : is_scale(otherwise) ? otherwise : 1);
}

/* A hidden state may only act through another, so they take turns. */
static void scale_hidden(struct scaler *scaler)
{
    struct system_numbers *numbers = &scaler->dynamics->numbers;
    const int states = scaler->dynamics->system.states;
    for (int turn = 0; turn <= states; turn++) {
        for (int i = 0; i < states; i++) {
            const double scale = scale_by_effect(scaler, i),
                         mean = scaler->states[i] / scaler->count;
            if (scaler->is_scaled[i] || (turn < states && !is_scale(scale)))
                continue;
            /* A value from the user stands, and so does 0 if the known terms drift far off. */
            if (numbers->state_offset[i] == 0 && fabs(mean) < 1000 * scale_or(scale, mean))
                numbers->state_offset[i] = (float)mean;
            numbers->state_scale[i] = scale_or(scale, fabsf(numbers->state_offset[i]));
            scaler->is_scaled[i] = true;
        }
    }
}

/* A substep is about as long as the fastest of the known terms takes to act, which leaves Tsit5 a
 * threefold margin of stability. The data's time scale stands in for what the network will add. */
static unsigned choose_substeps(const struct scaler *scaler)
{
    const struct dynamics *dynamics = scaler->dynamics;
    const float *scale = dynamics->numbers.state_scale;
    double wanted = SUBSTEPS_IN_A_TIME_SCALE / dynamics->time_scale;
    for (int i = 0; i < dynamics->system.states; i++) {
        double rate = 0;
        for (int j = 0; j < dynamics->system.states; j++)
            rate += sqrt(scaler->squared_derivatives[i][j] / scaler->count) * scale[j] / scale[i];
        wanted = fmax(wanted, rate * dynamics->step);
    }
    const size_t most =
        smaller(MOST_CHOSEN_SUBSTEPS, MAX_SOLVER_STEPS / (dynamics->history + dynamics->horizon));
    return (unsigned)fmin(ceil(wanted), (double)most);
}

struct tanhd_graph *tanhd_dynamics_scale(const struct tanhd_graph *graph,
                                         const struct tanhd_series *series, struct tanhd_error *err)
{
    if (series_check(graph, series, err) < 0)
        return NULL;
    struct tanhd_graph *scaled = malloc(sizeof *scaled);
    float *zeros = new_floats(graph->packed_size);
    if (!scaled || !zeros) {
        fail_no_memory(err);
        free(scaled);
        free(zeros);
        return NULL;
    }
    *scaled = *graph;
    struct dynamics *dynamics = &scaled->dynamics;
    struct scaler scaler = {.dynamics = dynamics, .series = series};

    scale_observed(&scaler);
    if (dynamics->chooses_substeps)
        dynamics_set_substeps(dynamics, MOST_CHOSEN_SUBSTEPS);
    integrate_known_terms(&scaler, zeros);
    free(zeros);
    scale_hidden(&scaler);
    if (dynamics->chooses_substeps)
        dynamics_set_substeps(dynamics, choose_substeps(&scaler));

    const struct system *system = &dynamics->system;
    struct system_numbers *numbers = &dynamics->numbers;
    for (int k = 0; k < system->nets; k++)
        numbers->net_scale[k] = scale_or(scale_by_effect(&scaler, first_net_slot(system) + k), 1);
    for (int p = 0; p < system->physical; p++)
        numbers->physical_scale[p] = scale_or(
            fabsf(numbers->guess[p]), scale_by_effect(&scaler, first_physical_slot(system) + p));
    return scaled;
}

size_t tanhd_dynamics_stretch(const struct tanhd_graph *graph)
{
    const double length = fmax(TIME_SCALES_IN_A_SEGMENT * graph->dynamics.time_scale,
                               (double)graph->dynamics.horizon);
    return (size_t)fmin(fmax(length, SHORTEST_SEGMENT), LONGEST_SEGMENT);
}

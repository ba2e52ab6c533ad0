#include "identification/estimate.h"

#include <string.h>

#include "support/support.h"

/* How a step carries a small change in each state along is found by trying one of this size. */
#define NUDGE 0.01F

/* Tuning tries these ratios of the two noises, on this many of the newest steps. */
#define LEAST_RATIO 1e-5
#define RATIO_FACTOR 10
#define RATIOS 8
#define TUNED_STEPS 2000

#define LEAST_SENSOR_NOISE 1e-6

#define WILD_ERROR 10 /* In spreads of the target. */

struct estimate estimate_create(const struct tanhd_graph *graph, const float *parameters)
{
    return (struct estimate){.mover = {cpu_fastest_solver(), &graph->dynamics, parameters}};
}

static const struct system *system_of(const struct estimate *estimate)
{
    return &estimate->mover.dynamics->system;
}

static double noise(const struct estimate *estimate, int which)
{
    return estimate->mover.parameters[shared_size(system_of(estimate)) + which];
}

/* Knowing nothing, it expects each state within its usual spread of its usual value. */
static void forget(struct estimate *estimate)
{
    estimate->has_begun = false;
    memset(estimate->state, 0, sizeof estimate->state);
    memset(estimate->passed_over, 0, sizeof estimate->passed_over);
    memset(estimate->doubt, 0, sizeof estimate->doubt);
    for (size_t i = 0; i < MAX_STATES; i++)
        estimate->doubt[i][i] = 1;
}

static void carry_doubt(struct estimate *estimate, double slopes[MAX_STATES][MAX_STATES])
{
    const int states = system_of(estimate)->states;
    double half[MAX_STATES][MAX_STATES] = {{0}};
    for (int i = 0; i < states; i++)
        for (int j = 0; j < states; j++)
            for (int k = 0; k < states; k++)
                half[i][j] += slopes[i][k] * estimate->doubt[k][j];
    for (int i = 0; i < states; i++) {
        for (int j = 0; j <= i; j++) {
            double sum = i == j ? noise(estimate, NOISE_OF_STEP) : 0;
            for (int k = 0; k < states; k++)
                sum += half[i][k] * slopes[j][k];
            estimate->doubt[i][j] = estimate->doubt[j][i] = sum;
        }
    }
}

/* Returns false if an input is missing, or the state blows up. */
static bool advance(struct estimate *estimate, const double *values, ptrdiff_t stride)
{
    const int states = system_of(estimate)->states;
    float inputs[MAX_SYSTEM_INPUTS], tries[MAX_STATES + 1][MAX_STATES];
    for (int j = 0; j < system_of(estimate)->inputs; j++)
        if (!isfinite(inputs[j] = (float)values[j * stride]))
            return false;
    for (int j = 0; j <= states; j++)
        for (int i = 0; i < states; i++)
            tries[j][i] = estimate->state[i] + (i == j ? NUDGE : 0);
    estimate->mover.solver->advance(&estimate->mover, tries, (size_t)states + 1, inputs);
    double slopes[MAX_STATES][MAX_STATES] = {{0}}, total = 0;
    for (int i = 0; i < states; i++) {
        estimate->state[i] = tries[states][i];
        for (int j = 0; j < states; j++)
            total += slopes[i][j] = (tries[j][i] - tries[states][i]) / NUDGE;
    }
    carry_doubt(estimate, slopes);
    return isfinite(total);
}

static double error_of(const struct estimate *estimate, int state, double value)
{
    const struct system_numbers *numbers = &estimate->mover.dynamics->numbers;
    return (value - numbers->state_offset[state]) / numbers->state_scale[state] -
           estimate->state[state];
}

/* One wild observation is a glitch. After two in a row, it is the estimate that is wrong. */
static bool passes_over(struct estimate *estimate, int state, double value)
{
    const bool is_wild =
        estimate->has_begun && !(fabs(error_of(estimate, state, value)) <= WILD_ERROR);
    estimate->misses += is_wild ? WILD_ERROR : 0;
    if (is_wild && estimate->passed_over[state])
        forget(estimate);
    return estimate->passed_over[state] = is_wild && estimate->has_begun;
}

static void observe(struct estimate *estimate, int state, double value)
{
    const int states = system_of(estimate)->states;
    const double error = error_of(estimate, state, value);
    const double variance = estimate->doubt[state][state] + noise(estimate, NOISE_OF_SENSOR);
    double ties[MAX_STATES];
    memcpy(ties, estimate->doubt[state], sizeof ties);
    for (int i = 0; i < states; i++) {
        estimate->state[i] += (float)(ties[i] / variance * error);
        for (int j = 0; j < states; j++)
            estimate->doubt[i][j] -= ties[i] * ties[j] / variance;
    }
    estimate->count++;
    estimate->misses += fabs(error);
    estimate->surprise += error * error / variance;
}

void estimate_take(struct estimate *estimate, const double *values, ptrdiff_t stride, bool follows)
{
    const struct system *system = system_of(estimate);
    if (!follows || !estimate->has_begun || !advance(estimate, values, stride))
        forget(estimate);
    double seen[MAX_STATES];
    for (int t = 0; t < system->targets; t++) {
        seen[t] = values[(system->inputs + t) * stride];
        if (!isnan(seen[t]) && passes_over(estimate, system->observed[t], seen[t]))
            seen[t] = NAN;
    }
    for (int t = 0; t < system->targets; t++) {
        if (isnan(seen[t]))
            continue;
        observe(estimate, system->observed[t], seen[t]);
        estimate->has_begun = true;
    }
}

void estimate_take_step(struct estimate *estimate, const struct tanhd_series *series, size_t index)
{
    const struct system *system = system_of(estimate);
    estimate_take(estimate, series_at(system, series, index), 1,
                  series_is_linked(system, series, index));
}

/* The ratio that foresees each next observation best wins, and its errors give the noises' size. */
void tanhd_dynamics_tune(const struct tanhd_graph *graph, const struct tanhd_series *series,
                         float *parameters)
{
    float *noises = parameters + shared_size(&graph->dynamics.system);
    double least = INFINITY, best_ratio = 1, sensor = USUAL_NOISE;
    for (int i = 0; i < RATIOS; i++) {
        const double ratio = LEAST_RATIO * pow(RATIO_FACTOR, i);
        noises[NOISE_OF_SENSOR] = USUAL_NOISE;
        noises[NOISE_OF_STEP] = (float)(USUAL_NOISE * ratio);
        struct estimate estimate = estimate_create(graph, parameters);
        for (size_t k = series->count - smaller(series->count, TUNED_STEPS); k < series->count; k++)
            estimate_take_step(&estimate, series, k);
        if (estimate.count > 0 && estimate.misses < least) {
            least = estimate.misses;
            best_ratio = ratio;
            sensor =
                fmin(fmax(USUAL_NOISE * estimate.surprise / estimate.count, LEAST_SENSOR_NOISE), 1);
        }
    }
    noises[NOISE_OF_SENSOR] = (float)sensor;
    noises[NOISE_OF_STEP] = (float)(sensor * best_ratio);
}

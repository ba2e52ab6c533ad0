/* An extended Kalman filter. Only some states are observed, and those with noise, but the solver
 * needs all of them to start from. The filter gives that start to each prediction, and a first
 * guess to each segment in training.
 *
 * A step predicts, and then corrects. The solver moves the state on, and the covariance P becomes
 * J P J' + Q. J is the step's Jacobian, and Q is NOISE_OF_STEP on the diagonal. Each observation is
 * of one state, with the variance NOISE_OF_SENSOR. They correct the estimate one at a time, so no
 * matrix is inverted. An innovation is an observation minus the filter's prediction of it.
 *
 * States are scaled, so 1 is a state's usual spread. */
#include "identification/kalman.h"

#include <string.h>

#include "support/support.h"

/* The Jacobian is taken by forward differences of this size, in the same call of the solver. */
#define DIFFERENCE_STEP 0.01F

/* Tuning is a grid search over the step's noise as a multiple of the sensor's, from 1e-5 to 100. It
 * runs the filter on the newest TUNED_STEPS of the series. */
#define LEAST_RATIO 1e-5
#define RATIO_FACTOR 10
#define RATIOS 8
#define TUNED_STEPS 2000

/* No sensor is trusted to better than a thousandth of its spread. */
#define LEAST_SENSOR_NOISE 1e-6

/* Innovation gating: an observation this many spreads from its prediction is an outlier. */
#define OUTLIER_ERROR 10

struct kalman kalman_create(const struct tanhd_graph *graph, const float *parameters)
{
    return (struct kalman){.integrator = {cpu_fastest_solver(), &graph->dynamics, parameters}};
}

static const struct system *system_of(const struct kalman *filter)
{
    return &filter->integrator.dynamics->system;
}

static double noise(const struct kalman *filter, int which)
{
    return filter->integrator.parameters[shared_size(system_of(filter)) + which];
}

/* Knowing nothing, it expects each state within its usual spread of its usual value. */
static void reset(struct kalman *filter)
{
    filter->has_begun = false;
    memset(filter->state, 0, sizeof filter->state);
    memset(filter->rejected, 0, sizeof filter->rejected);
    memset(filter->covariance, 0, sizeof filter->covariance);
    for (size_t i = 0; i < MAX_STATES; i++)
        filter->covariance[i][i] = 1;
}

static void propagate_covariance(struct kalman *filter, double jacobian[MAX_STATES][MAX_STATES])
{
    const int states = system_of(filter)->states;
    double half[MAX_STATES][MAX_STATES] = {{0}};
    for (int i = 0; i < states; i++)
        for (int j = 0; j < states; j++)
            for (int k = 0; k < states; k++)
                half[i][j] += jacobian[i][k] * filter->covariance[k][j];
    for (int i = 0; i < states; i++) {
        for (int j = 0; j <= i; j++) {
            double sum = i == j ? noise(filter, NOISE_OF_STEP) : 0;
            for (int k = 0; k < states; k++)
                sum += half[i][k] * jacobian[j][k];
            filter->covariance[i][j] = filter->covariance[j][i] = sum;
        }
    }
}

/* Returns false if an input is missing, or the state blows up. */
static bool predict(struct kalman *filter, const double *values, ptrdiff_t stride)
{
    const int states = system_of(filter)->states;
    float inputs[MAX_SYSTEM_INPUTS], perturbed[MAX_STATES + 1][MAX_STATES];
    for (int j = 0; j < system_of(filter)->inputs; j++)
        if (!isfinite(inputs[j] = (float)values[j * stride]))
            return false;
    for (int j = 0; j <= states; j++)
        for (int i = 0; i < states; i++)
            perturbed[j][i] = filter->state[i] + (i == j ? DIFFERENCE_STEP : 0);
    filter->integrator.solver->advance(&filter->integrator, perturbed, (size_t)states + 1, inputs);
    double jacobian[MAX_STATES][MAX_STATES] = {{0}}, total = 0;
    for (int i = 0; i < states; i++) {
        filter->state[i] = perturbed[states][i];
        for (int j = 0; j < states; j++)
            total += jacobian[i][j] = (perturbed[j][i] - perturbed[states][i]) / DIFFERENCE_STEP;
    }
    propagate_covariance(filter, jacobian);
    return isfinite(total);
}

static double innovation(const struct kalman *filter, int state, double value)
{
    const struct system_numbers *numbers = &filter->integrator.dynamics->numbers;
    return (value - numbers->state_offset[state]) / numbers->state_scale[state] -
           filter->state[state];
}

/* One outlier is a glitch. After two in a row it is the estimate that is wrong, and starts anew. */
static bool rejects(struct kalman *filter, int state, double value)
{
    const bool is_outlier =
        filter->has_begun && !(fabs(innovation(filter, state, value)) <= OUTLIER_ERROR);
    filter->absolute_errors += is_outlier ? OUTLIER_ERROR : 0;
    if (is_outlier && filter->rejected[state])
        reset(filter);
    filter->rejected[state] = is_outlier && filter->has_begun;
    return filter->rejected[state];
}

static void correct(struct kalman *filter, int state, double value)
{
    const int states = system_of(filter)->states;
    const double error = innovation(filter, state, value);
    const double variance = filter->covariance[state][state] + noise(filter, NOISE_OF_SENSOR);
    double cross[MAX_STATES];
    memcpy(cross, filter->covariance[state], sizeof cross);
    for (int i = 0; i < states; i++) {
        filter->state[i] += (float)(cross[i] / variance * error);
        for (int j = 0; j < states; j++)
            filter->covariance[i][j] -= cross[i] * cross[j] / variance;
    }
    filter->count++;
    filter->absolute_errors += fabs(error);
    filter->normalised_errors += error * error / variance;
}

void kalman_step(struct kalman *filter, const double *values, ptrdiff_t stride, bool follows)
{
    const struct system *system = system_of(filter);
    if (!follows || !filter->has_begun || !predict(filter, values, stride))
        reset(filter);
    double seen[MAX_STATES];
    for (int t = 0; t < system->targets; t++) {
        seen[t] = values[(system->inputs + t) * stride];
        if (!isnan(seen[t]) && rejects(filter, system->observed[t], seen[t]))
            seen[t] = NAN;
    }
    for (int t = 0; t < system->targets; t++) {
        if (isnan(seen[t]))
            continue;
        correct(filter, system->observed[t], seen[t]);
        filter->has_begun = true;
    }
}

void kalman_step_series(struct kalman *filter, const struct tanhd_series *series, size_t index)
{
    const struct system *system = system_of(filter);
    kalman_step(filter, series_at(system, series, index), 1,
                series_is_linked(system, series, index));
}

/* The ratio with the least absolute innovations wins. Both noises are then scaled so that the
 * squared innovations are, on average, as large as the filter expects. */
void tanhd_dynamics_tune(const struct tanhd_graph *graph, const struct tanhd_series *series,
                         float *parameters)
{
    float *noises = parameters + shared_size(&graph->dynamics.system);
    double least = INFINITY, best_ratio = 1, sensor = USUAL_NOISE;
    for (int i = 0; i < RATIOS; i++) {
        const double ratio = LEAST_RATIO * pow(RATIO_FACTOR, i);
        noises[NOISE_OF_SENSOR] = USUAL_NOISE;
        noises[NOISE_OF_STEP] = (float)(USUAL_NOISE * ratio);
        struct kalman filter = kalman_create(graph, parameters);
        for (size_t k = series->count - smaller(series->count, TUNED_STEPS); k < series->count; k++)
            kalman_step_series(&filter, series, k);
        if (filter.count > 0 && filter.absolute_errors < least) {
            least = filter.absolute_errors;
            best_ratio = ratio;
            sensor = fmin(
                fmax(USUAL_NOISE * filter.normalised_errors / filter.count, LEAST_SENSOR_NOISE), 1);
        }
    }
    noises[NOISE_OF_SENSOR] = (float)sensor;
    noises[NOISE_OF_STEP] = (float)(sensor * best_ratio);
}

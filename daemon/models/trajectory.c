#include "models/trajectory.h"

#include <math.h>
#include <stdlib.h>

#include <tanhd/dynamics.h>

#include "features/buckets.h"
#include "protocol/limits.h"

const char *trajectory_state_name(const struct trajectory *trajectory, size_t state)
{
    return tanhd_state_name(tanhd_model_parts(trajectory->version->bundle->model)->graph, state);
}

struct trajectory *trajectory_create(const struct model_version *version, size_t planned_steps,
                                     struct error *err)
{
    const struct feature_spec *spec = version->spec;
    struct trajectory shape = {version, .steps = (size_t)(spec->horizon / spec->step)};
    if (planned_steps > shape.steps)
        shape.steps = planned_steps;
    while (trajectory_state_name(&shape, shape.state_count))
        shape.state_count++;
    if (shape.steps * shape.state_count > LIMIT_PREDICTED_VALUES) {
        error_set(err, ERROR_TOO_LARGE,
                  "one request may predict at most %d values, so this plan may have %zu steps",
                  LIMIT_PREDICTED_VALUES, LIMIT_PREDICTED_VALUES / shape.state_count);
        return NULL;
    }
    const size_t planned = shape.steps * spec->input_count;
    struct trajectory *trajectory =
        calloc(1, sizeof shape + (planned + 1 + shape.steps * shape.state_count) * sizeof(double));
    if (!trajectory) {
        error_no_memory(err);
        return NULL;
    }
    *trajectory = shape;
    trajectory->plan = (double *)(trajectory + 1);
    trajectory->states = trajectory->plan + planned + 1;
    for (size_t i = 0; i < planned; i++)
        trajectory->plan[i] = NAN;
    return trajectory;
}

int trajectory_find_input(const struct trajectory *trajectory, const char *name, struct error *err)
{
    const struct feature_spec *spec = trajectory->version->spec;
    if (name_check(name, err))
        return -1;
    const struct feature_source *source = feature_spec_find(spec, name, NULL);
    if (source && source->role == SOURCE_INPUT)
        return (int)(source - spec->sources);
    struct nearest_name nearest = {.wanted = name};
    for (size_t i = 0; i < spec->input_count; i++)
        nearest_name_offer(&nearest, spec->inputs[i].name);
    error_set(err, ERROR_BAD_REQUEST, "\"%s\" is not an input of the model", name);
    return nearest_name_suggest(&nearest, err);
}

bool trajectory_plan(struct trajectory *trajectory, size_t input, size_t step, double number)
{
    const struct feature_spec *spec = trajectory->version->spec;
    const double value = bucket_value_of(&spec->inputs[input],
                                         &(struct sample){.kind = SAMPLE_NUMBER, .number = number});
    trajectory->plan[step * spec->input_count + input] = value;
    trajectory->has_plan = true;
    return !isnan(value);
}

void trajectory_hold(struct trajectory *trajectory, const struct row_override *override)
{
    struct error of_no_input;
    const int input = trajectory_find_input(trajectory, override->channel, &of_no_input);
    if (input >= 0 && isnan(trajectory->plan[input]))
        trajectory->plan[input] =
            bucket_value_of(&trajectory->version->spec->inputs[input], &override->value);
    trajectory->has_plan = true;
}

int trajectory_run(struct trajectory *trajectory, struct tanhd_predictor *predictor,
                   const double *features, double *outputs, struct error *err)
{
    tanhd_simulate(predictor, features, trajectory->plan, trajectory->steps, trajectory->states,
                   outputs);
    for (size_t at = 0; at < trajectory->steps * trajectory->state_count; at++)
        if (!isfinite(trajectory->states[at]))
            return error_set(
                err, ERROR_BAD_REQUEST,
                "the equations blow up from these values: %s is not finite at step %zu",
                trajectory_state_name(trajectory, at % trajectory->state_count),
                at / trajectory->state_count + 1);
    return 0;
}

bool trajectory_leaves_range(const struct trajectory *trajectory, size_t feature)
{
    const struct tanhd_model_parts *parts = tanhd_model_parts(trajectory->version->bundle->model);
    const struct feature_spec *spec = trajectory->version->spec;
    const struct feature_source *source = spec->features[feature].source;
    if (source->role != SOURCE_INPUT || feature != source->first)
        return false;
    for (size_t at = (size_t)(source - spec->sources); at < trajectory->steps * spec->input_count;
         at += spec->input_count)
        if (trajectory->plan[at] < parts->input_low[feature] ||
            trajectory->plan[at] > parts->input_high[feature])
            return true;
    return false;
}

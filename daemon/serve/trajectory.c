#include "serve/trajectory.h"

#include <math.h>
#include <stdlib.h>

#include <tanhd/dynamics.h>

#include "base/units.h"
#include "features/buckets.h"
#include "features/parts.h"
#include "protocol/limits.h"

static const struct tanhd_graph *graph_of(const struct served *served)
{
    return tanhd_model_parts(served->bundle->model)->graph;
}

static size_t count_states(const struct served *served)
{
    size_t count = 0;
    while (tanhd_state_name(graph_of(served), count))
        count++;
    return count;
}

/* Returns the index of the input that is read under this name, or -1. */
static int find_input(const struct feature_spec *rows, const char *name, struct error *err)
{
    if (name_check(name, err))
        return -1;
    struct nearest_name nearest = {.wanted = name};
    for (size_t i = 0; i < rows->input_count; i++) {
        for (size_t n = 0; n < channel_spec_names(&rows->inputs[i]); n++)
            if (name_equal(channel_spec_name(&rows->inputs[i], n), name))
                return (int)i;
        nearest_name_offer(&nearest, rows->inputs[i].name);
    }
    error_set(err, ERROR_BAD_REQUEST, "\"%s\" is not an input of the model", name);
    return nearest_name_suggest(&nearest, err);
}

/* Values are as samples would have them, so the channel's rules apply. */
static int read_input(double *plan, const struct feature_spec *rows, const char *name,
                      const json_t *values, struct error *err)
{
    const int input = find_input(rows, name, err);
    if (input < 0)
        return -1;
    if (json_array_size(values) == 0)
        return error_set(err, ERROR_BAD_REQUEST, "%s needs a list of numbers, one for each step",
                         name);
    for (size_t step = 0; step < json_array_size(values); step++) {
        const json_t *value = json_array_get(values, step);
        const struct sample sample = {.kind = SAMPLE_NUMBER, .number = json_number_value(value)};
        double *planned = &plan[step * rows->input_count + (size_t)input];
        *planned = bucket_value_of(&rows->inputs[input], &sample);
        if (!json_is_number(value) || isnan(*planned))
            return error_set(err, ERROR_BAD_REQUEST, "%s[%zu] is %s", name, step,
                             json_is_number(value)
                                 ? "no reading by its rules for missing, min and max"
                                 : "not a number");
    }
    return 0;
}

static int read_plan(struct trajectory *trajectory, const struct feature_spec *rows, json_t *plan,
                     struct error *err)
{
    const size_t count = trajectory->steps * rows->input_count;
    trajectory->plan = calloc(count + 1, sizeof *trajectory->plan);
    if (!trajectory->plan)
        return error_no_memory(err);
    for (size_t i = 0; i < count; i++)
        trajectory->plan[i] = NAN;
    trajectory->has_plan = json_object_size(plan) > 0;
    const char *name;
    json_t *values;
    json_object_foreach (plan, name, values)
        if (read_input(trajectory->plan, rows, name, values, err))
            return error_prefix(err, "\"plan\"");
    return 0;
}

static int prepare(struct trajectory *trajectory, const struct served *served, json_t *plan,
                   struct error *err)
{
    const size_t states = count_states(served);
    trajectory->steps = (size_t)(served->rows->horizon / served->rows->step);
    const char *name;
    json_t *values;
    json_object_foreach (plan, name, values)
        if (json_array_size(values) > trajectory->steps)
            trajectory->steps = json_array_size(values);
    if (trajectory->steps * states > LIMIT_PREDICTED_VALUES)
        return error_set(
            err, ERROR_TOO_LARGE,
            "one request may predict at most %d values, so this plan may have %zu steps",
            LIMIT_PREDICTED_VALUES, LIMIT_PREDICTED_VALUES / states);
    trajectory->states = calloc(trajectory->steps * states + 1, sizeof *trajectory->states);
    trajectory->features =
        calloc(feature_spec_features(served->rows), sizeof *trajectory->features);
    if (!trajectory->states || !trajectory->features)
        return error_no_memory(err);
    return read_plan(trajectory, served->rows, plan, err);
}

struct trajectory *trajectory_create(const struct served *served, json_t *plan, struct error *err)
{
    struct trajectory *trajectory = calloc(1, sizeof *trajectory);
    if (!trajectory)
        error_no_memory(err);
    else if (prepare(trajectory, served, plan, err) == 0)
        return trajectory;
    trajectory_free(trajectory);
    return NULL;
}

void trajectory_free(struct trajectory *trajectory)
{
    if (!trajectory)
        return;
    free(trajectory->plan);
    free(trajectory->states);
    free(trajectory->features);
    free(trajectory);
}

void trajectory_hold(struct trajectory *trajectory, const struct feature_spec *rows,
                     const struct row_override *override)
{
    struct error of_no_input;
    const int input = find_input(rows, override->channel, &of_no_input);
    if (input >= 0 && isnan(trajectory->plan[input]))
        trajectory->plan[input] = bucket_value_of(&rows->inputs[input], &override->value);
    trajectory->has_plan = true;
}

bool trajectory_leaves_range(const struct trajectory *trajectory, const struct served *served,
                             size_t feature)
{
    const struct tanhd_model_parts *parts = tanhd_model_parts(served->bundle->model);
    const size_t inputs = served->rows->input_count, history = served->rows->lags.count;
    if (feature % history != 0 || feature / history >= inputs)
        return false;
    for (size_t at = feature / history; at < trajectory->steps * inputs; at += inputs)
        if (trajectory->plan[at] < parts->input_low[feature] ||
            trajectory->plan[at] > parts->input_high[feature])
            return true;
    return false;
}

int trajectory_run(const struct trajectory *trajectory, const struct served *served,
                   const struct workspace *workspace, const double *features, struct error *err)
{
    const size_t states = count_states(served);
    tanhd_simulate(workspace->predictor, features, trajectory->plan, trajectory->steps,
                   trajectory->states, workspace->outputs);
    for (size_t step = 0; step < trajectory->steps; step++)
        for (size_t i = 0; i < states; i++)
            if (!isfinite(trajectory->states[step * states + i]))
                return error_set(
                    err, ERROR_BAD_REQUEST,
                    "the equations blow up from these values: %s is not finite at step %zu",
                    tanhd_state_name(graph_of(served), i), step + 1);
    return 0;
}

void trajectory_write(const struct trajectory *trajectory, const struct served *served,
                      struct json_writer *writer)
{
    const size_t states = count_states(served);
    char step_text[UNITS_TEXT_SIZE];
    json_writer_text(writer, ",\"step\":", duration_format(served->rows->step, step_text));
    for (size_t i = 0; i < states; i++) {
        json_writer_text(writer, i ? "]," : ",\"trajectory\":{",
                         tanhd_state_name(graph_of(served), i));
        for (size_t step = 0; step < trajectory->steps; step++)
            json_writer_number(writer, step ? "," : ":[", trajectory->states[step * states + i]);
    }
    json_writer_add(writer, "]}");
}

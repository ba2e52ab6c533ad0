/* The functions of a struct solver, for reals of REAL_LANES floats. It is compiled twice: by
 * solver_reference.c on floats, and by solver_vector.c on vectors. */
#ifndef CPU_SOLVER_LANES_H
#define CPU_SOLVER_LANES_H

#include "cpu/solver.h"
#include "dynamics/solver.h"
#include "support/support.h"

/* The network that dynamics/rates.h asks for. On a CPU, one thread has all the units. */
SOLVE int network_gradient_size(const struct system *s)
{
    return s->network_size;
}

SOLVE real across_network(real x)
{
    return x;
}

SOLVE void forward_network(const struct system *s, const float *parameters, real *units)
{
    for (int index = 0; index < s->layer_count; index++) {
        const struct system_layer layer = s->layers[index];
        const float *weights = parameters + layer.weights;
        real *x = units + layer.source, *y = x + layer.inputs;
        for (int o = 0; o < layer.outputs; o++) {
            real z = real_all(weights[layer.outputs * layer.inputs + o]);
            for (int i = 0; i < layer.inputs; i++)
                z += weights[o * layer.inputs + i] * x[i];
            y[o] = real_activate(layer.activation, z);
        }
    }
}

SOLVE void backward_network(const struct system *s, const float *parameters, real *units,
                            real *deltas, real *gradient)
{
    for (int index = s->layer_count - 1; index >= 0; index--) {
        const struct system_layer layer = s->layers[index];
        const int result = layer.source + layer.inputs;
        for (int i = 0; i < layer.inputs; i++)
            deltas[layer.source + i] = real_all(0);
        for (int o = 0; o < layer.outputs; o++) {
            const real delta =
                real_times_slope(layer.activation, deltas[result + o], units[result + o]);
            const int row = layer.weights + o * layer.inputs;
            gradient[layer.weights + layer.outputs * layer.inputs + o] += delta;
            for (int i = 0; i < layer.inputs; i++) {
                gradient[row + i] += delta * units[layer.source + i];
                deltas[layer.source + i] += delta * parameters[row + i];
            }
        }
    }
}

/* Here and below, lanes that are left over repeat the last one. */
static void advance_lanes(const struct ode *ode, float states[][MAX_STATES], size_t count,
                          const real *inputs)
{
    const struct system *system = ode->system;
    const float *rows[REAL_LANES];
    real state[MAX_STATES], stages[STAGES * MAX_STATES];
    for (size_t lane = 0; lane < REAL_LANES; lane++)
        rows[lane] = states[smaller(lane, count - 1)];
    for (int i = 0; i < system->states; i++)
        state[i] = real_fetch(rows, i);
    for (int substep = 0; substep < system->substeps; substep++)
        forward_substep(ode, state, inputs, real_all(ode->numbers->substep), stages);
    for (size_t lane = 0; lane < count; lane++)
        for (int i = 0; i < system->states; i++)
            states[lane][i] = lanes_of(&state[i])[lane];
}

static void advance(const struct integrator *integrator, float states[][MAX_STATES], size_t count,
                    const float *inputs)
{
    const struct system *system = &integrator->dynamics->system;
    struct ode ode;
    ode_init(&ode, system, &integrator->dynamics->numbers, integrator->parameters);
    real shared[MAX_SYSTEM_INPUTS];
    for (int j = 0; j < system->inputs; j++)
        shared[j] = real_all(inputs[j]);
    for (size_t first = 0; first < count; first += REAL_LANES)
        advance_lanes(&ode, states + first, smaller(REAL_LANES, count - first), shared);
}

/* The segments in the lanes. */
struct lanes {
    const unsigned *rows;
    size_t count;
    const float *features[REAL_LANES], *labels[REAL_LANES];
    const float *start[REAL_LANES], *next_start[REAL_LANES];
    real weight;
};

static void fill_lanes(struct lanes *lanes, const struct ode *ode,
                       const struct segment_batch *batch)
{
    const struct task *task = batch->task;
    const size_t states = (size_t)ode->system->states;
    const float *starts = ode->parameters + first_start(ode->system);
    for (size_t lane = 0; lane < REAL_LANES; lane++) {
        const size_t row = lanes->rows[smaller(lane, lanes->count - 1)];
        lanes->features[lane] = task->features + row * stride_of(task->graph.inputs);
        lanes->labels[lane] = task->labels + row * stride_of(tanhd_graph_outputs(&task->graph));
        lanes->start[lane] = starts + row * states;
        lanes->next_start[lane] = starts + smaller(row + 1, task->rows - 1) * states;
        lanes_of(&lanes->weight)[lane] = row_scale(batch->member, task->row_weights, (unsigned)row);
    }
}

static void add_lanes(const struct lanes *lanes, const struct ode *ode, real *own, float *gradient)
{
    const int shared = shared_size(ode->system), states = ode->system->states;
    for (size_t lane = 0; lane < lanes->count; lane++) {
        float *start = gradient + (lanes->start[lane] - ode->parameters);
        float *next_start = gradient + (lanes->next_start[lane] - ode->parameters);
        for (int i = 0; i < shared; i++)
            gradient[i] += lanes_of(&own[i])[lane];
        for (int i = 0; i < states; i++) {
            start[i] += lanes_of(&own[shared + i])[lane];
            next_start[i] += lanes_of(&own[shared + states + i])[lane];
        }
    }
}

static double integrate_batch(const struct integrator *integrator,
                              const struct segment_batch *batch)
{
    const struct system *system = &integrator->dynamics->system;
    struct ode ode;
    ode_init(&ode, system, &integrator->dynamics->numbers, integrator->parameters);
    real *gradient = (real *)batch->memory, *tape = gradient + segment_gradient_size(system);
    double total = 0;
    for (size_t first = 0; first < batch->count; first += REAL_LANES) {
        struct lanes lanes = {.rows = batch->rows + first,
                              .count = smaller(REAL_LANES, batch->count - first)};
        fill_lanes(&lanes, &ode, batch);
        struct segment segment = {lanes.features,
                                  lanes.labels,
                                  lanes.start,
                                  lanes.next_start,
                                  (int)integrator->dynamics->length,
                                  batch->member->error_limit,
                                  tape,
                                  gradient};
        real loss = forward_segment(&ode, &segment);
        for (size_t lane = 0; lane < lanes.count; lane++)
            total += lanes_of(&loss)[lane];
        if (!batch->gradient)
            continue;
        backward_segment(&ode, &segment);
        clip_gradient(system, &segment, lanes.weight);
        add_lanes(&lanes, &ode, gradient, batch->gradient);
    }
    return total;
}

#endif

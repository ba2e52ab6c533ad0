// A step of multiple shooting: integrate_segments() and then update_equations(). The grid's y is
// the member. A warp takes one segment at a time. Its lanes share out the network's units, and all
// of them repeat the rest of the solver's work.
//
// The source that cuda/shooting.c writes defines the constant SYSTEM, and then includes this file.
// The loops over its instructions unroll, so the equations become straight code on registers.
#include "kernels/shooting_network.cuh"

#include "dynamics/solver.h"

constexpr int STATES = SYSTEM.states, SHARED = SYSTEM.network_size + SYSTEM.physical;
constexpr int OWN_NETWORK = gradient_before(LAYERS);

DEVICE float *state_of(const shooting_arguments &a)
{
    return a.task.states + size_t(blockIdx.y) * 3 * a.padded_size;
}

// In the order of the parameters, but only the starts' part is used.
DEVICE float *start_gradients(const shooting_arguments &a)
{
    return a.memory + blockIdx.y * (a.padded_size + a.warps * a.warp_floats);
}

// A warp's gradient by the SHARED parameters, and then its tape.
DEVICE float *memory_of(const shooting_arguments &a, unsigned warp)
{
    return start_gradients(a) + a.padded_size + warp * a.warp_floats;
}

// No more than two segments meet in a start, so its sum does not depend on their order.
DEVICE void accumulate(const shooting_arguments &a, const member &me, unsigned row,
                       const float *gradient)
{
    float *shared = memory_of(a, blockIdx.x);
    accumulate_network(gradient, shared);
    if (threadIdx.x > 0)
        return;
    UNROLL
    for (int p = 0; p < SYSTEM.physical; p++)
        shared[SYSTEM.network_size + p] += gradient[OWN_NETWORK + p];
    float *starts = start_gradients(a) + first_start(&SYSTEM) + row * STATES;
    UNROLL
    for (int i = 0; i < 2 * STATES; i++)
        if (row + i / STATES < me.rows)
            atomicAdd(starts + i, gradient[start_gradient_at(&SYSTEM) + i]);
}

DEVICE void integrate_row(const shooting_arguments &a, const member &me, const ode &ode,
                          unsigned row)
{
    float gradient[OWN_NETWORK + SYSTEM.physical + 2 * STATES];
    const float *features = a.task.features + size_t(row) * a.feature_stride;
    const float *labels = a.task.labels + size_t(row) * a.label_stride;
    const float *start = ode.parameters + first_start(&SYSTEM) + row * STATES;
    const float *next_start = row + 1 < me.rows ? start + STATES : start;
    float *tape = memory_of(a, blockIdx.x) + SHARED; // All lanes write the same to it.
    segment segment = {&features,     &labels,        &start, &next_start,
                       int(a.length), me.error_limit, tape,   gradient};
    forward_segment(&ode, &segment);
    backward_segment(&ode, &segment);
    clip_gradient(&SYSTEM, &segment, row_scale(&me, a.task.row_weights, row));
    accumulate(a, me, row, gradient);
}

// Warps are few and wait on themselves, so the compiler should not spare registers for more.
extern "C" __global__ void __launch_bounds__(WARP, 1) integrate_segments(const shooting_arguments a)
{
    const member me = a.task.members[blockIdx.y];
    if (steps_to_take(&me, a.step, 1) == 0)
        return;
    ode ode;
    ode_init(&ode, &SYSTEM, &a.numbers, state_of(a));
    load_network(ode.parameters);
    const batch batch = batch_at(&me, a.batch, a.step);
    for (unsigned slot = blockIdx.x; slot < a.batch; slot += a.warps) {
        integrate_row(a, me, ode, batch_row(&batch, slot));
        __syncwarp(); // No lane may write the tape anew while another still reads it.
    }
}

// Leaves 0 for the next step to add to.
DEVICE float take_and_clear(float *sum)
{
    const float value = *sum;
    *sum = 0;
    return value;
}

// A thread for each parameter.
extern "C" __global__ void update_equations(const shooting_arguments a)
{
    const member me = a.task.members[blockIdx.y];
    const unsigned i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i >= a.packed_size || steps_to_take(&me, a.step, 1) == 0)
        return;
    float gradient = take_and_clear(start_gradients(a) + i);
    for (unsigned warp = 0; int(i) < SHARED && warp < a.warps; warp++)
        gradient += take_and_clear(memory_of(a, warp) + i);
    const adam_step adam = adam_step_at(&me, a.step);
    float *state = state_of(a) + i;
    adam_update(state, state + a.padded_size, state + 2 * a.padded_size, gradient, &adam,
                is_network_weight(&SYSTEM, i) ? adam.shrink : 1);
}

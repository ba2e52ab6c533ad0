// Trains equations: a block for each member, a thread for each stretch, and many steps in a launch.
// The source before this defines SYSTEM, so the equations and a small network become straight code
// on registers; SMALL_NETWORK says whether it is one.
#include "kernels/activation.cuh"
#include "kernels/arguments.h"

#define SOLVE DEVICE
#define TABLE __constant__ const
#define IN_TURN _Pragma("unroll 1")
#define EACH UNROLL
#if SMALL_NETWORK
#define EACH_UNIT UNROLL
#else
#define EACH_UNIT
#endif

#include "graph/real_float.h"

SOLVE real real_tanh(real x)
{
    return squash<false>(x);
}

SOLVE real real_rare(int code, real a, real b)
{
    return rare_function(code, a, b);
}

SOLVE real real_fetch(const float *const *rows, int index)
{
    return rows[0][index];
}

#include "graph/solver.h"

constexpr int STATES = SYSTEM.states, SHARED = SYSTEM.network_size + SYSTEM.physical;
constexpr int GRADIENT = SHARED + 2 * STATES, THREADS = SHOOTING_THREADS;

// A member's part of the memory.
struct Memory {
    float *gradient;
    float *own;   // [GRADIENT][THREADS]
    float *tapes; // [tape_size()][THREADS]
};

// Leaves the gradient of one stretch in this thread's column of memory.own.
DEVICE void shoot_row(const shooting_arguments &a, const member &me, const float *parameters,
                      Memory memory, unsigned row)
{
    float near_parameters[SMALL_NETWORK ? SHARED + 1 : 1],
        near_gradient[SMALL_NETWORK ? GRADIENT : 1];
    const strided column = {memory.own + threadIdx.x, THREADS};
    const float *features = a.task.features + size_t(row) * a.feature_stride;
    const float *labels = a.task.labels + size_t(row) * a.label_stride;
    const float *start = parameters + first_start(&SYSTEM) + row * STATES;
    const float *next_start = row + 1 < me.rows ? start + STATES : start;
    shot shot = {&features,
                 &labels,
                 &start,
                 &next_start,
                 int(a.length),
                 me.error_limit,
                 {memory.tapes + threadIdx.x, THREADS},
                 SMALL_NETWORK ? strided{near_gradient, 1} : column};
    UNROLL
    for (int i = 0; i < SHARED * SMALL_NETWORK; i++)
        near_parameters[i] = parameters[i];
    motion motion;
    prepare_motion(&motion, &SYSTEM, &a.numbers, SMALL_NETWORK ? near_parameters : parameters);
    shoot(&motion, &shot);
    pull_shot(&motion, &shot);
    limit_gradient(&SYSTEM, &shot, row_scale(&me, a.task.row_weights, row));
    UNROLL
    for (int i = 0; i < GRADIENT * SMALL_NETWORK; i++)
        *element(column, i) = near_gradient[i];
}

// Adds up the columns of the first `count` threads. Two stretches meet in each start, so they take
// turns; and with no atomics, sums keep their order.
DEVICE void add_columns(const member &me, Memory memory, unsigned count, unsigned row)
{
    __syncthreads();
    for (int i = threadIdx.x; i < SHARED; i += THREADS) {
        float sum = 0;
        for (unsigned thread = 0; thread < count; thread++)
            sum += memory.own[i * THREADS + thread];
        memory.gradient[i] += sum;
    }
    for (unsigned next = 0; next <= 1; next++) {
        for (int i = 0; threadIdx.x < count && row + next < me.rows && i < STATES; i++)
            memory.gradient[first_start(&SYSTEM) + (row + next) * STATES + i] +=
                memory.own[(SHARED + next * STATES + i) * THREADS + threadIdx.x];
        __syncthreads();
    }
}

extern "C" __global__ void __launch_bounds__(THREADS) train_equations(const shooting_arguments a)
{
    const member me = a.task.members[blockIdx.x];
    float *state = a.task.states + size_t(blockIdx.x) * 3 * a.padded_size;
    float *gradient = a.memory + blockIdx.x * a.member_floats, *own = gradient + a.padded_size;
    const Memory memory = {gradient, own, own + GRADIENT * THREADS};
    const unsigned end = a.first_step + steps_to_take(&me, a.first_step, a.steps);
    for (unsigned step = a.first_step; step < end; step++) {
        const batch batch = batch_at(&me, a.batch, step);
        for (unsigned first = 0; first < a.batch; first += THREADS) {
            const unsigned count = min(a.batch - first, THREADS);
            const unsigned row = batch_row(&batch, first + min(threadIdx.x, count - 1));
            if (threadIdx.x < count)
                shoot_row(a, me, state, memory, row);
            add_columns(me, memory, count, row);
        }
        const adam_step adam = adam_step_at(&me, step);
        for (unsigned i = threadIdx.x; i < a.packed_size; i += THREADS) {
            adam_update(state + i, state + a.padded_size + i, state + 2 * a.padded_size + i,
                        gradient[i], &adam, is_network_weight(&SYSTEM, i) ? adam.shrink : 1);
            gradient[i] = 0;
        }
        __syncthreads();
    }
}

// The work of an update warp. It owns patches of 16 by 16 weights, keeps them and their Adam state
// in registers from the first step to the last, and publishes the weights in shared memory.
#pragma once

#include "kernels/fused_products.cuh"

constexpr int OWN = PLAN.patches_per_warp;

struct Patch {
    int index;
    bool exists;
    PatchSources sources;
    int weights[2], bias; // Where this thread publishes.
    Elements values, means, squares, gradient;
};

// A patch's layer, and this thread's first output and input in it.
struct Corner {
    fused_layer layer;
    int output, input;
};

DEVICE Corner corner_of(int patch)
{
    int l = 0;
    while (l + 1 < LAYERS && patch >= PLAN.layers[l + 1].first_patch)
        l++;
    const fused_layer &layer = PLAN.layers[l];
    patch -= layer.first_patch;
    return {layer, patch / layer.patch_columns * PATCH_SIDE + 2 * quad_in_warp(),
            patch % layer.patch_columns * PATCH_SIDE + 4 * lane_in_quad()};
}

// Where an element is in a member's state, or -1 for padding and for a bias that another owns.
DEVICE int state_offset(const Corner &corner, int element)
{
    const fused_layer &layer = corner.layer;
    if (element == BIAS) {
        const int output = corner.output + lane_in_quad();
        return corner.input < 8 && output < layer.outputs ? layer.state_biases + output : -1;
    }
    const int output = corner.output + element / 4, input = corner.input + element % 4;
    if (output >= layer.outputs || input >= layer.inputs)
        return -1;
    return layer.state_weights + output * layer.state_stride +
           (layer.first_patch == 0 ? feature_in(input) : input);
}

DEVICE void load_patch(Patch &patch, int slot, const float *state)
{
    const int index = slot * PLAN.update_warps + (threadIdx.x - ROW_THREADS) / WARP_THREADS;
    const Corner corner = corner_of(index);
    const fused_layer &layer = corner.layer;
    patch.index = index;
    patch.exists = (slot + 1) * PLAN.update_warps <= PLAN.patches || index < PLAN.patches;
    patch.sources = {corner.output / PATCH_SIDE * 8, corner.input / PATCH_SIDE * 8};
    UNROLL
    for (int o = 0; o < 2; o++)
        patch.weights[o] =
            (layer.weights + weight_row(corner.output + o) * layer.weight_stride + corner.input) /
            4;
    patch.bias = corner.input < 8 ? layer.biases + corner.output + lane_in_quad() : -1;
    UNROLL
    for (int i = 0; i < ELEMENTS; i++) {
        const int at = state_offset(corner, i);
        patch.values[i] = at < 0 ? 0 : state[at];
        patch.means[i] = at < 0 ? 0 : state[PLAN.padded_size + at];
        patch.squares[i] = at < 0 ? 0 : state[2 * PLAN.padded_size + at];
    }
}

DEVICE void save_patch(const Patch &patch, float *state)
{
    const Corner corner = corner_of(patch.index);
    UNROLL
    for (int i = 0; i < ELEMENTS; i++) {
        const int at = state_offset(corner, i);
        if (at >= 0) {
            state[at] = patch.values[i];
            state[PLAN.padded_size + at] = patch.means[i];
            state[2 * PLAN.padded_size + at] = patch.squares[i];
        }
    }
}

DEVICE void publish(const Patch &patch)
{
    UNROLL
    for (int o = 0; o < 2; o++) {
        Fragment four;
        UNROLL
        for (int i = 0; i < 4; i++)
            four.at[i] = as_operand(patch.values[4 * o + i]);
        shared[patch.weights[o]] = four;
    }
    if (patch.bias >= 0)
        *shared_floats(patch.bias) = patch.values[BIAS];
}

// Waiting this late gets the choice of product out of the way beforehand.
template <int L, bool WITH_BIASES> DEVICE void await_and_add(Patch &patch, int slot)
{
    if (slot == 0)
        block_barrier(); // The deltas are ready.
    gradient_product<L, WITH_BIASES>(patch.sources, patch.gradient);
}

// Picks the product that is compiled for the patch's layer. The warps' patches in one `slot` lie
// in only a few layers, and the compiler drops the others.
template <int L = LAYERS - 1> DEVICE void add_gradient(Patch &patch, int slot)
{
    constexpr int FIRST = PLAN.layers[L].first_patch;
    if constexpr (L > 0) {
        if (FIRST >= (slot + 1) * PLAN.update_warps ||
            (FIRST > slot * PLAN.update_warps && patch.index < FIRST))
            return add_gradient<L - 1>(patch, slot);
    }
    if (patch.sources.input == 0)
        await_and_add<L, true>(patch, slot);
    else
        await_and_add<L, false>(patch, slot);
}

// The part of a step that needs no gradient, done while the row warps work.
DEVICE void begin_update(Patch &patch, const adam_step &adam)
{
    UNROLL
    for (int i = 0; i < ELEMENTS; i++) {
        patch.values[i] *= i < BIAS ? adam.shrink : 1;
        patch.means[i] *= ADAM_BETA1;
        patch.squares[i] *= ADAM_BETA2;
        patch.gradient[i] = 0;
    }
}

DEVICE void finish_update(Patch &patch, const adam_step &adam)
{
    UNROLL
    for (int i = 0; i < ELEMENTS; i++) {
        patch.means[i] += ADAM_GAIN1 * patch.gradient[i];
        patch.squares[i] += ADAM_GAIN2 * patch.gradient[i] * patch.gradient[i];
        patch.values[i] -= adam.size * patch.means[i] * adam_scale(patch.squares[i], adam.epsilon);
    }
    publish(patch);
}

// The lanes work out 32 steps at once, into `ahead`, and then take turns to pass theirs round.
DEVICE adam_step next_adam_step(const fused_arguments &arguments, unsigned step, adam_step &ahead)
{
    if (step % WARP_THREADS == 0)
        ahead = adam_step_at(arguments.task.members + blockIdx.y,
                             arguments.first_step + step + threadIdx.x % WARP_THREADS);
    return {__shfl_sync(~0U, ahead.size, step), __shfl_sync(~0U, ahead.epsilon, step),
            __shfl_sync(~0U, ahead.shrink, step)};
}

template <class Action> DEVICE void for_each(Patch (&patches)[OWN], Action action)
{
    UNROLL
    for (int slot = 0; slot < OWN; slot++)
        if (patches[slot].exists)
            action(patches[slot]);
}

// Holds this warp until the same warp of each of the member's blocks has come `visits` times.
// The launch is cooperative, so all of them are running and the spin ends.
DEVICE void member_barrier(unsigned *arrivals, unsigned visits)
{
    unsigned *count = arrivals + blockIdx.y * WARP_THREADS + threadIdx.x / WARP_THREADS;
    __threadfence();
    __syncwarp();
    if (threadIdx.x % WARP_THREADS == 0) {
        atomicAdd(count, 1);
        while (int(*static_cast<volatile unsigned *>(count) - visits * gridDim.x) < 0)
            continue;
        __threadfence();
    }
    __syncwarp();
}

// Gives every block of the member the sum of all their gradients, added in the same order, so
// that they take the same step. Two buffers alternate: no block can get two steps ahead.
DEVICE void sum_over_blocks(Patch (&patches)[OWN], const fused_arguments &arguments, unsigned step)
{
    constexpr int BLOCK_FLOATS = PLAN.patches * PATCH_FLOATS;
    float *partials = arguments.partials + (2 * blockIdx.y + step % 2) * gridDim.x * BLOCK_FLOATS +
                      threadIdx.x % WARP_THREADS;
    for_each(patches, [&](Patch &patch) {
        float *own = partials + blockIdx.x * BLOCK_FLOATS + patch.index * PATCH_FLOATS;
        UNROLL
        for (int i = 0; i < ELEMENTS; i++) {
            __stcg(own + i * WARP_THREADS, patch.gradient[i]);
            patch.gradient[i] = 0;
        }
    });
    member_barrier(arguments.arrivals, step + 1);
    for_each(patches, [&](Patch &patch) {
#pragma unroll 6
        for (unsigned block = 0; block < gridDim.x; block++) {
            const float *theirs = partials + block * BLOCK_FLOATS + patch.index * PATCH_FLOATS;
            UNROLL
            for (int i = 0; i < ELEMENTS; i++)
                patch.gradient[i] += __ldcg(theirs + i * WARP_THREADS);
        }
    });
}

DEVICE void run_update_warp(const fused_arguments &arguments, unsigned steps)
{
    float *state = arguments.task.states + size_t(blockIdx.y) * 3 * PLAN.padded_size;
    Patch patches[OWN];
    UNROLL
    for (int slot = 0; slot < OWN; slot++)
        load_patch(patches[slot], slot, state);
    for_each(patches, publish);

    adam_step ahead;
    for (unsigned step = 0; step < steps; step++) {
        block_barrier(); // The weights are ready.
        const adam_step adam = next_adam_step(arguments, step, ahead);
        for_each(patches, [&](Patch &patch) { begin_update(patch, adam); });
        for (unsigned tile = 0; tile < arguments.tiles; tile++) {
            if (tile > 0)
                block_barrier(); // The last tile has been read.
            UNROLL
            for (int slot = 0; slot < OWN; slot++)
                if (patches[slot].exists)
                    add_gradient(patches[slot], slot);
        }
        if constexpr (PLAN.shares_members != 0)
            sum_over_blocks(patches, arguments, step);
        for_each(patches, [&](Patch &patch) { finish_update(patch, adam); });
    }
    if (blockIdx.x == 0)
        for_each(patches, [&](Patch &patch) { save_patch(patch, state); });
}

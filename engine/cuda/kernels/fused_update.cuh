// The work of an update warp. It owns patches of 16 by 16 weights, keeps them and their Adam state
// in registers from the first step to the last, and publishes the weights in shared memory.
#pragma once

constexpr int OWN = PLAN.patches_per_warp;

struct Patch {
    int index;
    bool exists, with_biases, reads_intake;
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
    return {layer, patch / layer.patch_columns * PATCH_SIDE + 2 * lane_group(),
            patch % layer.patch_columns * PATCH_SIDE + 4 * lane_member()};
}

// Where an element is in a member's state, or -1 for padding and for a bias that another owns.
DEVICE int state_offset(const Corner &corner, int element)
{
    const fused_layer &layer = corner.layer;
    if (element == BIAS) {
        const int output = corner.output + lane_member();
        return corner.input < 8 && output < layer.outputs ? layer.state_biases + output : -1;
    }
    const int output = corner.output + element / 4, input = corner.input + element % 4;
    if (output >= layer.outputs || input >= layer.inputs)
        return -1;
    return layer.state_weights + output * layer.state_stride + input;
}

DEVICE void load_patch(Patch &patch, int index, const float *state)
{
    const Corner corner = corner_of(index);
    const fused_layer &layer = corner.layer;
    patch.index = index;
    patch.exists = OWN * PLAN.update_warps == PLAN.patches || index < PLAN.patches;
    patch.with_biases = corner.input < PATCH_SIDE;
    patch.reads_intake = layer.first_patch == 0;
    patch.sources = {layer.delta + corner.output / PATCH_SIDE * 8, layer.delta_stride,
                     layer.input + corner.input / PATCH_SIDE * 8, layer.input_stride};
    UNROLL
    for (int o = 0; o < 2; o++)
        patch.weights[o] =
            (layer.weights + weight_row(corner.output + o) * layer.weight_stride + corner.input) /
            4;
    patch.bias = corner.input < 8 ? layer.biases + corner.output + lane_member() : -1;
    UNROLL
    for (int i = 0; i < ELEMENTS; i++) {
        const int at = state_offset(corner, i);
        patch.values[i] = at < 0 ? 0 : state[at];
        patch.means[i] = at < 0 ? 0 : state[PLAN.padded_size + at];
        patch.squares[i] = at < 0 ? 0 : state[2 * PLAN.padded_size + at];
        patch.gradient[i] = 0;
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
        Quad four;
        UNROLL
        for (int i = 0; i < 4; i++)
            four.at[i] = as_operand(patch.values[4 * o + i]);
        shared[patch.weights[o]] = four;
    }
    if (patch.bias >= 0)
        *shared_floats(patch.bias) = patch.values[BIAS];
}

DEVICE void update(Patch &patch, const adam_step &adam)
{
    UNROLL
    for (int i = 0; i < ELEMENTS; i++) {
        adam_update(&patch.values[i], &patch.means[i], &patch.squares[i], patch.gradient[i], &adam,
                    i < BIAS ? adam.shrink : 1);
        patch.gradient[i] = 0;
    }
    publish(patch);
}

template <class Action> DEVICE void for_each(Patch (&patches)[OWN], Action action)
{
    UNROLL
    for (Patch &patch : patches)
        if (patch.exists)
            action(patch);
}

// Holds this warp until the same warp of each of the member's blocks has come `visits` times.
DEVICE void meet_other_blocks(unsigned *arrivals, unsigned visits)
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
    meet_other_blocks(arguments.arrivals, step + 1);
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

DEVICE void run_update_warp(const fused_arguments &arguments, const member &me, unsigned steps)
{
    float *state = arguments.task.states + size_t(blockIdx.y) * 3 * PLAN.padded_size;
    const int warp = (threadIdx.x - ROW_THREADS) / WARP_THREADS;
    Patch patches[OWN];
    UNROLL
    for (int i = 0; i < OWN; i++)
        load_patch(patches[i], i * PLAN.update_warps + warp, state);
    for_each(patches, publish);

    const unsigned first_tile = blockIdx.x * arguments.tiles;
    int intake = 0;
    batch batch = batch_at(&me, arguments.batch, arguments.first_step);
    fetch_tile(arguments, me, batch, first_tile, intake);
    for (unsigned step = 0; step < steps; step++) {
        adam_step adam;
        for (unsigned tile = 0; tile < arguments.tiles; tile++) {
            const bool last = tile + 1 == arguments.tiles;
            block_barrier(); // The row warps start on this tile.
            if (last) {
                batch = batch_at(&me, arguments.batch, arguments.first_step + step + 1);
                adam = adam_step_at(&me, arguments.first_step + step);
            }
            fetch_tile(arguments, me, batch, first_tile + (last ? 0 : tile + 1),
                       PLAN.intake_size - intake);
            block_barrier(); // They are done.
            for_each(patches, [&](Patch &patch) {
                PatchSources sources = patch.sources;
                sources.input += patch.reads_intake ? intake : 0;
                gradient_product(sources, patch.with_biases, patch.gradient);
            });
            intake = PLAN.intake_size - intake;
        }
        if constexpr (PLAN.shares_members != 0)
            sum_over_blocks(patches, arguments, step);
        for_each(patches, [&](Patch &patch) { update(patch, adam); });
    }
    if (blockIdx.x == 0)
        for_each(patches, [&](Patch &patch) { save_patch(patch, state); });
}

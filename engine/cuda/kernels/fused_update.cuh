// The work of an update warp. It owns a panel of weights in each of its team's layers, keeps them
// and their Adam state in registers from the first step to the last, and publishes the weights in
// shared memory.
#pragma once

#include "kernels/fused_draws.cuh"
#include "kernels/fused_products.cuh"

DEVICE constexpr int divide_up(int count, int each)
{
    return (count + each - 1) / each;
}

// A warp's panel of layer L, with all that AdamW keeps for it.
template <int L> struct Share {
    static constexpr int DOWN = Panel<L>::DOWN, ACROSS = Panel<L>::ACROSS;
    static constexpr int BANDS = divide_up(PLAN.layers[L].outputs, PATCH_OUTPUTS);
    static constexpr int COLUMNS = divide_up(PLAN.layers[L].inputs, PATCH_INPUTS);
    static constexpr int PANELS_ACROSS = divide_up(COLUMNS, ACROSS);
    static constexpr int PANELS = divide_up(BANDS, DOWN) * PANELS_ACROSS;

    // A panel that would pass the layer's edge is moved back. It then has some of its neighbour's
    // weights too, and owns only those from `owned` on.
    int index;
    Corner corner, owned;
    Panel<L> values, means, squares, gradient;

    DEVICE void place(int warp_in_team)
    {
        index = warp_in_team;
        owned = {index / PANELS_ACROSS * DOWN * PATCH_OUTPUTS,
                 index % PANELS_ACROSS * ACROSS * PATCH_INPUTS};
        corner = {min(owned.output, (BANDS - DOWN) * PATCH_OUTPUTS),
                  min(owned.input, (COLUMNS - ACROSS) * PATCH_INPUTS)};
    }

    DEVICE bool exists() const
    {
        constexpr fused_layer layer = PLAN.layers[L];
        return PANELS == layer.warps || index < PANELS;
    }

    DEVICE bool owns_band(int b) const
    {
        return BANDS % DOWN == 0 || corner.output + b * PATCH_OUTPUTS >= owned.output;
    }

    DEVICE bool owns_patch(int b, int k) const
    {
        return owns_band(b) &&
               (COLUMNS % ACROSS == 0 || corner.input + k * PATCH_INPUTS >= owned.input);
    }

    DEVICE bool owns_bias(int b) const
    {
        return owns_band(b) && owned.input == 0 && lane_in_quad() < 2;
    }

    // The first of this lane's two.
    DEVICE int output_in(int b) const
    {
        return corner.output + b * PATCH_OUTPUTS + 2 * quad_in_warp();
    }

    DEVICE int input_in(int k) const
    {
        return corner.input + k * PATCH_INPUTS + 2 * lane_in_quad();
    }
};

// A warp's shares of layer L and of the later layers of the same team.
template <int L, bool IS_LAST = starts_team(L + 1)> struct Shares {
    Share<L> share;
    Shares<L + 1> later;

    template <class Action> DEVICE void for_each(Action action)
    {
        later.for_each(action);
        if (share.exists())
            action(share);
    }

    DEVICE void place(int warp_in_team)
    {
        share.place(warp_in_team);
        later.place(warp_in_team);
    }
};

template <int L> struct Shares<L, true> {
    Share<L> share;

    template <class Action> DEVICE void for_each(Action action)
    {
        if (share.exists())
            action(share);
    }

    DEVICE void place(int warp_in_team)
    {
        share.place(warp_in_team);
    }
};

// Where number i of a panel is in a member's state, or -1 for padding and for another's.
template <int L> DEVICE int state_offset(const Share<L> &share, int i)
{
    constexpr fused_layer layer = PLAN.layers[L];
    const int b = i / Panel<L>::BAND_FLOATS, k = i % Panel<L>::BAND_FLOATS / 4;
    if (Panel<L>::is_bias(i)) {
        const int output = share.output_in(b) + lane_in_quad();
        return share.owns_bias(b) && output < layer.outputs ? layer.state_biases + output : -1;
    }
    const int at = i % Panel<L>::BAND_FLOATS % 4;
    const int output = share.output_in(b) + at % 2, input = share.input_in(k) + at / 2;
    if (!share.owns_patch(b, k) || output >= layer.outputs || input >= layer.inputs)
        return -1;
    return layer.state_weights + output * layer.state_stride + (L == 0 ? feature_in(input) : input);
}

template <int L> DEVICE void load(Share<L> &share, const float *state)
{
    UNROLL
    for (int i = 0; i < Panel<L>::FLOATS; i++) {
        const int at = state_offset(share, i);
        share.values[i] = at < 0 ? 0 : state[at];
        share.means[i] = at < 0 ? 0 : state[PLAN.padded_size + at];
        share.squares[i] = at < 0 ? 0 : state[2 * PLAN.padded_size + at];
    }
}

template <int L> DEVICE void save(Share<L> &share, float *state)
{
    UNROLL
    for (int i = 0; i < Panel<L>::FLOATS; i++) {
        const int at = state_offset(share, i);
        if (at >= 0) {
            state[at] = share.values[i];
            state[PLAN.padded_size + at] = share.means[i];
            state[2 * PLAN.padded_size + at] = share.squares[i];
        }
    }
}

template <int L> DEVICE void publish(const Share<L> &share)
{
    constexpr fused_layer layer = PLAN.layers[L];
    UNROLL
    for (int b = 0; b < share.DOWN; b++) {
        const auto &band = share.values.bands[b];
        UNROLL
        for (int o = 0; o < 2; o++) {
            const int row = weight_row(share.output_in(0) + o) + b * PATCH_OUTPUTS;
            float *weights = shared_floats(layer.weights) + row * layer.weight_stride;
            UNROLL
            for (int k = 0; k < share.ACROSS; k++)
                if (o < layer.outputs && share.owns_patch(b, k))
                    *reinterpret_cast<float2 *>(weights + share.input_in(k)) = {
                        as_operand(band.patches[k].at[o]), as_operand(band.patches[k].at[2 + o])};
        }
        if (share.owns_bias(b))
            shared_floats(layer.biases)[share.output_in(b) + lane_in_quad()] = band.bias;
    }
}

// The part of a step that needs no gradient, done while the row warps work.
template <int L> DEVICE void begin_update(Share<L> &share, const adam_step &adam)
{
    UNROLL
    for (int i = 0; i < Panel<L>::FLOATS; i++) {
        share.values[i] *= Panel<L>::is_bias(i) ? 1 : adam.shrink;
        share.means[i] *= ADAM_BETA1;
        share.squares[i] *= ADAM_BETA2;
        // Keeps the compiler from putting them off.
        asm volatile("" : "+f"(share.values[i]), "+f"(share.means[i]), "+f"(share.squares[i]));
    }
}

template <int L> DEVICE void finish_update(Share<L> &share, const adam_step &adam)
{
    UNROLL
    for (int i = 0; i < Panel<L>::FLOATS; i++) {
        const float gradient = share.gradient[i];
        share.means[i] = fmaf(ADAM_GAIN1, gradient, share.means[i]);
        share.squares[i] = fmaf(ADAM_GAIN2 * gradient, gradient, share.squares[i]);
        share.values[i] = fmaf(-adam.size * share.means[i],
                               adam_scale(share.squares[i], adam.epsilon), share.values[i]);
    }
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

// This lane's first number of a panel, in the first block's part of `partials`.
template <int L> DEVICE float *partial_of(const Share<L> &share, float *partials)
{
    constexpr fused_layer layer = PLAN.layers[L];
    return partials + layer.first_partial + share.index * Panel<L>::FLOATS * WARP_THREADS +
           threadIdx.x % WARP_THREADS;
}

// Gives every block of the member the sum of all their gradients, added in the same order, so
// that they take the same step. Two buffers alternate: no block can get two steps ahead.
template <int L>
DEVICE void sum_over_blocks(Shares<L> &shares, const fused_arguments &arguments, unsigned step)
{
    float *partials =
        arguments.partials + (2 * blockIdx.y + step % 2) * gridDim.x * PLAN.partial_size;
    shares.for_each([&](auto &share) {
        float *own = partial_of(share, partials) + blockIdx.x * PLAN.partial_size;
        UNROLL
        for (int i = 0; i < share.gradient.FLOATS; i++)
            __stcg(own + i * WARP_THREADS, share.gradient[i]);
        share.gradient = {};
    });
    member_barrier(arguments.arrivals, step + 1);
    shares.for_each([&](auto &share) {
        constexpr int AT_ONCE = divide_up(48, decltype(share.gradient)::FLOATS);
#pragma unroll AT_ONCE
        for (unsigned block = 0; block < gridDim.x; block++) {
            const float *theirs = partial_of(share, partials) + block * PLAN.partial_size;
            UNROLL
            for (int i = 0; i < share.gradient.FLOATS; i++)
                share.gradient[i] += __ldcg(theirs + i * WARP_THREADS);
        }
    });
}

// For a warp of the team that starts at layer L.
template <int L>
DEVICE void run_update_warp(const fused_arguments &arguments, const member &me, unsigned steps)
{
    constexpr fused_layer layer = PLAN.layers[L];
    float *state = arguments.task.states + size_t(blockIdx.y) * 3 * PLAN.padded_size;
    Shares<L> shares;
    shares.place(this_warp() - layer.first_warp);
    shares.for_each([&](auto &share) {
        load(share, state);
        publish(share);
    });

    Drawer drawer = {first_tile(arguments, me),
                     (this_warp() - PLAN.row_warps) * WARP_THREADS + threadIdx.x % WARP_THREADS};
    if constexpr (L == 0) {
        next_tile(arguments, me, drawer.cursor);
        drawer.draw_next(arguments, me);
        drawer.publish(me);
    }
    const auto start_tile = [&] {
        if constexpr (L == 0) {
            FrontReady::send();
            drawer.draw_next(arguments, me);
        } else {
            BackReady::send();
        }
    };

    // The loop starts at the wait for the deltas, or the compiler would put off until after that
    // wait what is meant to be done before it.
    adam_step ahead, adam;
    const auto start_step = [&](unsigned step) {
        start_tile();
        adam = next_adam_step(arguments, step, ahead);
        shares.for_each([&](auto &share) { begin_update(share, adam); });
    };
    start_step(0);
    for (unsigned step = 0;;) {
        shares.for_each([](auto &share) { share.gradient = {}; });
        for (unsigned tile = 1;; tile++) {
            DeltasReady<L>::receive();
            shares.for_each([](auto &share) { gradient_product(share.corner, share.gradient); });
            if constexpr (L == 0)
                drawer.publish(me);
            if (tile == tile_count(arguments))
                break;
            start_tile();
        }
        if constexpr (PLAN.shares_members != 0)
            sum_over_blocks(shares, arguments, step);
        shares.for_each([&](auto &share) { finish_update(share, adam); });
        shares.for_each([](auto &share) { publish(share); });
        if (++step == steps)
            break;
        start_step(step);
    }
    shares.place(this_warp() - layer.first_warp);
    if (blockIdx.x == 0)
        shares.for_each([&](auto &share) { save(share, state); });
}

// Sends an update warp to the code for its team.
template <int L = 0>
DEVICE void join_team(const fused_arguments &arguments, const member &me, unsigned steps)
{
    constexpr fused_layer layer = PLAN.layers[L];
    if constexpr (starts_team(L)) {
        if (this_warp() < layer.first_warp + layer.warps)
            return run_update_warp<L>(arguments, me, steps);
    }
    if constexpr (L + 1 < LAYERS)
        join_team<L + 1>(arguments, me, steps);
}

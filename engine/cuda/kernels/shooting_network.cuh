// The network of dynamics/rates.h on a warp. Every lane has the network's inputs and outputs, but a
// layer's unit o, with the gradient of its weights, belongs to lane o % WARP. That lane keeps it,
// and its delta, in the layer's place o / WARP.
#pragma once

#include "dynamics/rates.h"
#include "kernels/common.cuh"

constexpr int LAYERS = SYSTEM.layer_count;

DEVICE real real_tanh(real x)
{
    return fast_tanh<false>(x);
}

DEVICE constexpr int places_for(int units)
{
    return (units + WARP - 1) / WARP;
}

// A lane's gradient is [layer][place][the unit's weights, and then its bias].
DEVICE constexpr int gradient_before(int index)
{
    int size = 0;
    for (int l = 0; l < index; l++)
        size += places_for(SYSTEM.layers[l].outputs) * (SYSTEM.layers[l].inputs + 1);
    return size;
}

// Lanes that are left over repeat the last unit, with a delta of 0.
DEVICE int own_unit(int place, int units)
{
    return min(place * WARP + int(threadIdx.x), units - 1);
}

DEVICE bool has_unit(int place, int units)
{
    return place * WARP + int(threadIdx.x) < units;
}

DEVICE float from_owner(const float *places, int unit)
{
    return __shfl_sync(~0U, places[unit / WARP], unit % WARP);
}

// Makes lane i's values[0] into every lane's values[i].
DEVICE void broadcast(float *values, int count)
{
    const float own = values[0];
    UNROLL
    for (int i = 0; i < count; i++)
        values[i] = from_owner(&own, i);
}

// The opposite.
DEVICE void keep_own(float *values, int count)
{
    UNROLL
    for (int i = 1; i < count; i++)
        values[0] = threadIdx.x == i ? values[i] : values[0];
}

// load(), forward(), backward() and accumulate() are of this layer and all after it.
template <int L> struct Layer {
    using Next = Layer<L + 1>;
    static constexpr int INPUTS = SYSTEM.layers[L].inputs, OUTPUTS = SYSTEM.layers[L].outputs;
    static constexpr int SOURCE = SYSTEM.layers[L].source, RESULT = SOURCE + INPUTS;
    static constexpr int WEIGHTS = SYSTEM.layers[L].weights, GRADIENT = gradient_before(L);
    static constexpr int ACTIVATION = SYSTEM.layers[L].activation;
    static constexpr int PLACES = places_for(OUTPUTS), ROW = INPUTS + 1;

    // With rows of an odd length, lanes can read along a row or a column without bank conflicts.
    static DEVICE float &weight(int o, int i)
    {
        __shared__ float rows[OUTPUTS][ROW | 1];
        return rows[o][i];
    }

    static DEVICE int parameter_at(int o, int i)
    {
        return WEIGHTS + (i < INPUTS ? o * INPUTS + i : OUTPUTS * INPUTS + o);
    }

    static DEVICE float input(const float *units, int i)
    {
        return L == 0 ? units[i] : from_owner(units + SOURCE, i);
    }

    static DEVICE void load(const float *parameters)
    {
        for (int at = threadIdx.x; at < OUTPUTS * ROW; at += WARP)
            weight(at / ROW, at % ROW) = parameters[parameter_at(at / ROW, at % ROW)];
        Next::load(parameters);
    }

    static DEVICE void forward(float *units)
    {
        float z[PLACES];
        UNROLL
        for (int place = 0; place < PLACES; place++)
            z[place] = weight(own_unit(place, OUTPUTS), INPUTS);
        UNROLL
        for (int i = 0; i < INPUTS; i++) {
            const float x = input(units, i);
            UNROLL
            for (int place = 0; place < PLACES; place++)
                z[place] += weight(own_unit(place, OUTPUTS), i) * x;
        }
        UNROLL
        for (int place = 0; place < PLACES; place++)
            units[RESULT + place] = real_activate(ACTIVATION, z[place]);
        Next::forward(units);
    }

    // Turns the deltas of the units into those of their sums, and adds to the gradient.
    static DEVICE void add_gradient(const float *units, float *deltas, float *gradient)
    {
        UNROLL
        for (int place = 0; place < PLACES; place++) {
            const float delta = has_unit(place, OUTPUTS) ? deltas[RESULT + place] : 0;
            deltas[RESULT + place] = real_times_slope(ACTIVATION, delta, units[RESULT + place]);
        }
        UNROLL
        for (int i = 0; i < ROW; i++) {
            const float x = i < INPUTS ? input(units, i) : 1;
            UNROLL
            for (int place = 0; place < PLACES; place++)
                gradient[GRADIENT + place * ROW + i] += deltas[RESULT + place] * x;
        }
    }

    static DEVICE void backward(float *units, float *deltas, float *gradient)
    {
        Next::backward(units, deltas, gradient);
        add_gradient(units, deltas, gradient);
        float sums[places_for(INPUTS)] = {};
        UNROLL
        for (int o = 0; o < OUTPUTS; o++) {
            const float delta = from_owner(deltas + RESULT, o);
            UNROLL
            for (int place = 0; place < places_for(INPUTS); place++)
                sums[place] += weight(o, own_unit(place, INPUTS)) * delta;
        }
        UNROLL
        for (int place = 0; place < places_for(INPUTS); place++)
            deltas[SOURCE + place] = sums[place];
    }

    static DEVICE void accumulate(const float *gradient, float *total)
    {
        UNROLL
        for (int at = 0; at < PLACES * ROW; at++)
            if (has_unit(at / ROW, OUTPUTS))
                total[parameter_at(own_unit(at / ROW, OUTPUTS), at % ROW)] +=
                    gradient[GRADIENT + at];
        Next::accumulate(gradient, total);
    }
};

// After the last layer, its outputs pass between their lanes and the whole warp.
template <> struct Layer<LAYERS> {
    static DEVICE void load(const float *)
    {
        __syncwarp();
    }

    static DEVICE void forward(float *units)
    {
        broadcast(units + first_net_unit(&SYSTEM), SYSTEM.nets);
    }

    static DEVICE void backward(float *units, float *deltas, float *)
    {
        keep_own(units + first_net_unit(&SYSTEM), SYSTEM.nets);
        keep_own(deltas + first_net_unit(&SYSTEM), SYSTEM.nets);
    }

    static DEVICE void accumulate(const float *, float *)
    {
    }
};

// Before any forward_network() or backward_network(), which take the weights from shared memory.
DEVICE void load_network(const float *parameters)
{
    Layer<0>::load(parameters);
}

DEVICE void forward_network(const struct system *, const float *, float *units)
{
    Layer<0>::forward(units);
}

DEVICE void backward_network(const struct system *, const float *, float *units, float *deltas,
                             float *gradient)
{
    Layer<0>::backward(units, deltas, gradient);
    broadcast(deltas, SYSTEM.states);
}

DEVICE int network_gradient_size(const struct system *)
{
    constexpr int size = gradient_before(LAYERS);
    return size;
}

DEVICE float across_network(float x)
{
    return warp_sum(x);
}

// Adds the lanes' gradient to one that is in the order of the parameters.
DEVICE void accumulate_network(const float *gradient, float *total)
{
    Layer<0>::accumulate(gradient, total);
}

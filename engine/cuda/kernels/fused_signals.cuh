// How the fused kernel's warps wait for each other.
//
// A signal is one of the block's 16 named barriers: the senders arrive at it and go on, and the
// receivers wait until all have come. In each tile every signal is sent once. None can be sent
// again before it has been received, because its senders first wait for an answer.
#pragma once

#include "kernels/fused_memory.cuh"

// The row warps are a party to every signal.
template <int BARRIER, int UPDATE_WARPS> struct Signal {
    static constexpr int PARTIES = ROW_THREADS + UPDATE_WARPS * WARP_THREADS;

    static DEVICE void send()
    {
        asm volatile("bar.arrive %0, %1;" ::"n"(BARRIER), "n"(PARTIES) : "memory");
    }

    static DEVICE void receive()
    {
        asm volatile("bar.sync %0, %1;" ::"n"(BARRIER), "n"(PARTIES) : "memory");
    }
};

constexpr int FRONT_WARPS = PLAN.layers[0].warps;
constexpr int BACK_WARPS = PLAN.warps - PLAN.row_warps - FRONT_WARPS;

// To the row warps, from the first layer's team and from all the others: they have read the last
// tile, and the weights are in place.
using FrontReady = Signal<1, FRONT_WARPS>;
using BackReady = Signal<2, BACK_WARPS>;

// From the row warps, to the team that starts at layer L: its inputs and deltas are in place.
template <int L> using DeltasReady = Signal<4 + PLAN.layers[L].team, PLAN.layers[L].warps>;

DEVICE constexpr bool starts_team(int layer)
{
    return layer == 0 || layer == LAYERS || PLAN.layers[layer].team != PLAN.layers[layer - 1].team;
}

// The assembler knows nothing of the other warps, and would send a signal as late as it could. It
// moves nothing over a branch, so one follows that is never taken: the grid's z is 1. After layer 1
// there is too little of the pass left for an early signal to pay for the branch.
template <int L> DEVICE void send_deltas()
{
    if constexpr (starts_team(L)) {
        DeltasReady<L>::send();
        if (L != 1 && gridDim.z == 2 + L)
            __trap();
    }
}

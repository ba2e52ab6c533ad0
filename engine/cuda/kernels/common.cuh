// What every kernel uses: activations, and reductions over a warp.
#pragma once

#include "kernels/arguments.h"
#include "support/portable.h"

#define DEVICE __device__ __forceinline__
#define UNROLL _Pragma("unroll")

// The approximate form is one instruction, and about as exact as the TF32 product that it feeds.
template <bool APPROXIMATE> DEVICE float fast_tanh(float z)
{
    if constexpr (APPROXIMATE) {
        float y;
        asm("tanh.approx.f32 %0, %1;" : "=f"(y) : "f"(z));
        return y;
    } else {
        return 1 - __fdividef(2, __expf(2 * z) + 1);
    }
}

template <bool APPROXIMATE> DEVICE float activate(int activation, float z)
{
    switch (activation) {
    case ACTIVATION_TANH:
        return fast_tanh<APPROXIMATE>(z);
    case ACTIVATION_RELU:
        return z < 0 ? 0 : z;
    case ACTIVATION_SIGMOID:
        return 0.5F + 0.5F * fast_tanh<APPROXIMATE>(0.5F * z);
    default:
        return z;
    }
}

DEVICE float clip(float error, float limit)
{
    return fminf(fmaxf(error, -limit), limit);
}

// Combines x over a warp in a butterfly, so that every lane gets the result.
template <class Combine> DEVICE float across_warp(float x, Combine combine)
{
    for (unsigned distance = WARP / 2; distance > 0; distance /= 2)
        x = combine(x, __shfl_xor_sync(~0U, x, distance));
    return x;
}

DEVICE float warp_sum(float x)
{
    return across_warp(x, [](float left, float right) { return left + right; });
}

// Activations for every kernel.
#pragma once

#include "support/portable.h"

#define DEVICE __device__ __forceinline__
#define UNROLL _Pragma("unroll")

// The rough form is one instruction, and about as exact as the TF32 product that it feeds.
template <bool ROUGH> DEVICE float squash(float z)
{
    if constexpr (ROUGH) {
        float y;
        asm("tanh.approx.f32 %0, %1;" : "=f"(y) : "f"(z));
        return y;
    } else {
        return 1 - __fdividef(2, __expf(2 * z) + 1);
    }
}

template <bool ROUGH> DEVICE float activate(int activation, float z)
{
    switch (activation) {
    case ACTIVATION_TANH:
        return squash<ROUGH>(z);
    case ACTIVATION_RELU:
        return z < 0 ? 0 : z;
    case ACTIVATION_SIGMOID:
        return 0.5F + 0.5F * squash<ROUGH>(0.5F * z);
    default:
        return z;
    }
}

DEVICE float cut_off(float error, float limit)
{
    return fminf(fmaxf(error, -limit), limit);
}

// Sums and the like over a warp. Every lane gets the result.
#pragma once

#include "kernels/activation.cuh"
#include "kernels/arguments.h"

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

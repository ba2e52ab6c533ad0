// What the kernels of cuda-blas share. The grid's z is the member.
#pragma once

#include "kernels/activation.cuh"
#include "kernels/arguments.h"

#define KERNEL extern "C" __global__ void __launch_bounds__(BLAS_THREADS)

DEVICE float *matrix(const blas_arguments &a, unsigned offset)
{
    return a.memory + size_t(blockIdx.z) * a.member_floats + offset;
}

DEVICE float *state_of(const blas_arguments &a)
{
    return a.task.states + size_t(blockIdx.z) * 3 * a.padded_size;
}

DEVICE unsigned thread_index()
{
    return blockIdx.x * BLAS_THREADS + threadIdx.x;
}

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

// A warp's softmax of one row of scores: each probability is __expf(score - top) / sum.
struct Softmax {
    float top, sum;
};

DEVICE Softmax softmax_of(const float *scores, unsigned count)
{
    float top = -3e38F, sum = 0;
    for (unsigned i = threadIdx.x % WARP; i < count; i += WARP)
        top = fmaxf(top, scores[i]);
    top = across_warp(top, [](float left, float right) { return fmaxf(left, right); });
    for (unsigned i = threadIdx.x % WARP; i < count; i += WARP)
        sum += __expf(scores[i] - top);
    return {top, warp_sum(sum)};
}

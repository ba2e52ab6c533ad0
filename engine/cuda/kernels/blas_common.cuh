// What the kernels of cuda-blas share. The grid's z is the member.
#pragma once

#include "kernels/common.cuh"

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

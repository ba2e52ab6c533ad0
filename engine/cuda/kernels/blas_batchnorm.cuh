// Batchnorm needs all the rows at once, so it has kernels of its own, with a block for each
// channel. cpu/reference.c states what they compute. They write only the gradient's first slice.
#pragma once

#include "kernels/blas_common.cuh"

// Every thread of the block gets the sum.
DEVICE float block_sum(float x)
{
    __shared__ float sums[BLAS_THREADS / WARP];
    x = warp_sum(x);
    __syncthreads(); // The last sum has been read.
    if (threadIdx.x % WARP == 0)
        sums[threadIdx.x / WARP] = x;
    __syncthreads();
    float sum = 0;
    for (const float part : sums)
        sum += part;
    return sum;
}

// Visits this thread's share of the places that hold the block's channel.
template <class Visit> DEVICE void for_channel(const blas_arguments &a, Visit visit)
{
    const blas_operation op = PLAN.operations[a.operation];
    const unsigned in_row = op.width / op.units;
    for (unsigned i = threadIdx.x; i < a.rows * in_row; i += BLAS_THREADS)
        visit(i / in_row * op.stride + i % in_row * op.units + blockIdx.x);
}

template <class Term> DEVICE float channel_sum(const blas_arguments &a, Term term)
{
    float sum = 0;
    for_channel(a, [&](unsigned at) { sum += term(at); });
    return block_sum(sum);
}

// The block's channel of the gradient, to be indexed as the padded layout is.
DEVICE float *channel_gradient(const blas_arguments &a)
{
    const blas_operation op = PLAN.operations[a.operation];
    return memory_of(a) + op.gradient + blockIdx.x - op.biases;
}

KERNEL batchnorm(const blas_arguments a)
{
    const blas_operation op = PLAN.operations[a.operation];
    const float *x = memory_of(a) + op.source, *own = state_of(a) + blockIdx.x;
    const float count = a.rows * (op.width / op.units);
    const float mean = channel_sum(a, [&](unsigned at) { return x[at]; }) / count;
    const float variance =
        channel_sum(a, [&](unsigned at) { return (x[at] - mean) * (x[at] - mean); }) / (count - 1);
    if (threadIdx.x == 0) {
        channel_gradient(a)[op.means] = mean;
        channel_gradient(a)[op.variances] = variance;
    }
    const float gain = own[op.weights] * batch_inverse_deviation(variance, count);
    const float bias = own[op.biases];
    float *y = memory_of(a) + op.values;
    for_channel(a, [&](unsigned at) { y[at] = (x[at] - mean) * gain + bias; });
}

KERNEL batchnorm_gradient(const blas_arguments a)
{
    const blas_operation op = PLAN.operations[a.operation];
    const float *x = memory_of(a) + op.source, *dy = memory_of(a) + op.deltas;
    float *gradient = channel_gradient(a);
    const float count = a.rows * (op.width / op.units), mean = gradient[op.means];
    const float inverse = batch_inverse_deviation(gradient[op.variances], count);
    const auto normal = [&](unsigned at) { return (x[at] - mean) * inverse; };
    const float by_bias = channel_sum(a, [&](unsigned at) { return dy[at]; });
    const float by_scale = channel_sum(a, [&](unsigned at) { return dy[at] * normal(at); });
    if (threadIdx.x == 0) {
        gradient[op.weights] = by_scale;
        gradient[op.biases] = by_bias;
    }
    if (op.source_deltas == 0)
        return;
    const float gain = state_of(a)[op.weights + blockIdx.x] * inverse;
    float *dx = memory_of(a) + op.source_deltas;
    for_channel(a, [&](unsigned at) {
        dx[at] = gain * (dy[at] - (by_bias + normal(at) * by_scale) / count);
    });
}

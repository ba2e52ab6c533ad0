// What the kernels of cuda-blas share. The grid's z is the member.
#pragma once

#include "kernels/blas_plan.h"
#include "kernels/common.cuh"

#define KERNEL extern "C" __global__ void __launch_bounds__(BLAS_THREADS, 4)

DEVICE float *memory_of(const blas_arguments &a)
{
    return a.memory + size_t(blockIdx.z) * PLAN.member_floats;
}

DEVICE float *state_of(const blas_arguments &a)
{
    return a.task.states + size_t(blockIdx.z) * 3 * PLAN.padded_size;
}

DEVICE float4 &four_at(const float *floats)
{
    return *reinterpret_cast<float4 *>(const_cast<float *>(floats));
}

DEVICE float4 operator+(float4 a, float4 b)
{
    return {a.x + b.x, a.y + b.y, a.z + b.z, a.w + b.w};
}

DEVICE float4 operator*(float a, float4 b)
{
    return {a * b.x, a * b.y, a * b.z, a * b.w};
}

// Sums over groups of `lanes` neighbouring lanes, a power of two. The whole warp must call it.
DEVICE float group_sum(float x, unsigned lanes)
{
    UNROLL
    for (unsigned distance = 1; distance < lanes; distance *= 2)
        x += __shfl_xor_sync(~0U, x, distance);
    return x;
}

DEVICE float4 group_sum(float4 x, unsigned lanes)
{
    UNROLL
    for (unsigned distance = 1; distance < lanes; distance *= 2)
        x = x + float4{__shfl_xor_sync(~0U, x.x, distance), __shfl_xor_sync(~0U, x.y, distance),
                       __shfl_xor_sync(~0U, x.z, distance), __shfl_xor_sync(~0U, x.w, distance)};
    return x;
}

// The rows of the pass that one block works on. Operations count rows from its first.
struct Slice {
    const blas_arguments &arguments;
    float *memory;
    const float *parameters;
    unsigned first, rows;

    DEVICE float *row(unsigned matrix, unsigned stride, unsigned r) const
    {
        return memory + matrix + (first + r) * stride;
    }

    DEVICE unsigned &step() const
    {
        return arguments.steps[blockIdx.z * PLAN.slices + blockIdx.x];
    }

    // Puts a sum over these rows in the block's own slice of a gradient. Later passes add to it.
    template <class Sum> DEVICE void add_to_gradient(unsigned at, Sum sum) const
    {
        Sum &total = *reinterpret_cast<Sum *>(memory + blockIdx.x * PLAN.slice_floats + at);
        total = arguments.first == 0 ? sum : total + sum;
    }
};

// Calls visit(r, i) for `count` places in each row, spread over the block's threads.
template <class Visit> DEVICE void for_each_place(const Slice &slice, unsigned count, Visit visit)
{
#pragma unroll 1
    for (unsigned first = 0; first < PLAN.slice_rows * count; first += BLAS_SLICE_THREADS) {
        const unsigned i = first + threadIdx.x;
        if (i < slice.rows * count)
            visit(i / count, i % count);
    }
}

// Calls visit(r, lane), with a warp for each row.
template <class Visit> DEVICE void for_each_row(const Slice &slice, Visit visit)
{
    for_each_place(slice, WARP, visit);
}

// Works out `count` sums of term(i, k) over the k that belong to the slice's rows, and calls
// store(i, sum) for each. `most_terms` is `terms` in a full slice. If there are fewer sums than
// threads, several lanes share each. There are no atomics, so the terms' order never changes.
template <class Term, class Store>
DEVICE void for_each_sum(unsigned count, unsigned terms, unsigned most_terms, Term term,
                         Store store)
{
    unsigned lanes = 1;
    UNROLL
    for (unsigned more = 2; more <= WARP; more *= 2)
        lanes = more * count <= BLAS_SLICE_THREADS && more / 2 < most_terms ? more : lanes;
    const unsigned lane = threadIdx.x % lanes;
#pragma unroll 2
    for (unsigned first = 0; first < count * lanes; first += BLAS_SLICE_THREADS) {
        if (first + threadIdx.x / WARP * WARP >= count * lanes)
            return;
        const unsigned i = (first + threadIdx.x) / lanes;
        decltype(term(0, 0)) sum = {};
#pragma unroll 8
        for (unsigned k = 0; k < terms; k += lanes) {
            // Lanes past the end read the last term and drop it. A branch would hold up the loads.
            const auto part = term(min(i, count - 1), min(k + lane, terms - 1));
            sum = k + lane < terms ? sum + part : sum;
        }
        sum = group_sum(sum, lanes);
        if (i < count && lane == 0)
            store(i, sum);
    }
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

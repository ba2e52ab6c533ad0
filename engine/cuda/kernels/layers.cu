// The layers of cuda-blas that are not dense; cpu/reference.c states what each computes. Sums use
// no atomics, so they keep their order. A gradient past the weights goes in the first bias slice,
// which is where the padded layout has it.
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

// A thread for each value.
KERNEL mix(const blas_arguments a)
{
    const unsigned r = thread_index() / a.width, i = thread_index() % a.width;
    if (r >= a.rows)
        return;
    const unsigned row = r * a.stride, from = i % a.runs * (a.width / a.runs) + i / a.runs;
    matrix(a, a.values)[row + i] =
        matrix(a, a.source)[row + from] + (a.adds ? matrix(a, a.addend)[row + i] : 0);
}

// A warp for each row, in this kernel and the next.
KERNEL softmax_rows(const blas_arguments a)
{
    const unsigned r = thread_index() / WARP;
    if (r >= a.rows)
        return;
    const float *x = matrix(a, a.source) + r * a.stride;
    const auto [top, sum] = softmax_of(x, a.width);
    for (unsigned i = threadIdx.x % WARP; i < a.width; i += WARP)
        matrix(a, a.values)[r * a.stride + i] = __expf(x[i] - top) / sum;
}

KERNEL softmax_gradient(const blas_arguments a)
{
    const unsigned r = thread_index() / WARP, lane = threadIdx.x % WARP;
    if (r >= a.rows)
        return;
    const float *y = matrix(a, a.values) + r * a.stride, *dy = matrix(a, a.deltas) + r * a.stride;
    float mean = 0;
    for (unsigned i = lane; i < a.width; i += WARP)
        mean += y[i] * dy[i];
    mean = warp_sum(mean);
    for (unsigned i = lane; i < a.width; i += WARP)
        matrix(a, a.source_deltas)[r * a.stride + i] = y[i] * (dy[i] - mean);
}

// Visits this thread's share of the places that hold the block's channel.
template <class Visit> DEVICE void for_channel(const blas_arguments &a, Visit visit)
{
    const unsigned in_row = a.width / a.channels;
    for (unsigned i = threadIdx.x; i < a.rows * in_row; i += BLAS_THREADS)
        visit(i / in_row * a.stride + i % in_row * a.channels + blockIdx.x);
}

template <class Term> DEVICE float channel_sum(const blas_arguments &a, Term term)
{
    float sum = 0;
    for_channel(a, [&](unsigned at) { sum += term(at); });
    return block_sum(sum);
}

// A block for each channel, in this kernel and the next.
KERNEL batchnorm(const blas_arguments a)
{
    const float *x = matrix(a, a.source), *own = state_of(a) + blockIdx.x;
    const float count = a.rows * (a.width / a.channels);
    const float mean = channel_sum(a, [&](unsigned at) { return x[at]; }) / count;
    const float variance =
        channel_sum(a, [&](unsigned at) { return (x[at] - mean) * (x[at] - mean); }) / (count - 1);
    if (threadIdx.x == 0) {
        matrix(a, a.gradient)[a.means + blockIdx.x] = mean;
        matrix(a, a.gradient)[a.variances + blockIdx.x] = variance;
    }
    const float gain = own[a.weights] * batch_inverse_deviation(variance, count);
    const float bias = own[a.biases];
    for_channel(a, [&](unsigned at) { matrix(a, a.values)[at] = (x[at] - mean) * gain + bias; });
}

KERNEL batchnorm_gradient(const blas_arguments a)
{
    const float *x = matrix(a, a.source), *dy = matrix(a, a.deltas);
    float *gradient = matrix(a, a.gradient) + blockIdx.x;
    const float count = a.rows * (a.width / a.channels), mean = gradient[a.means];
    const float inverse = batch_inverse_deviation(gradient[a.variances], count);
    const auto normal = [&](unsigned at) { return (x[at] - mean) * inverse; };
    const float by_bias = channel_sum(a, [&](unsigned at) { return dy[at]; });
    const float by_scale = channel_sum(a, [&](unsigned at) { return dy[at] * normal(at); });
    if (threadIdx.x == 0) {
        gradient[a.weights] = by_scale;
        gradient[a.biases] = by_bias;
    }
    if (a.source_deltas == 0)
        return;
    const float gain = state_of(a)[a.weights + blockIdx.x] * inverse;
    for_channel(a, [&](unsigned at) {
        matrix(a, a.source_deltas)[at] =
            gain * (dy[at] - (by_bias + normal(at) * by_scale) / count);
    });
}

// A thread for each value.
KERNEL conv(const blas_arguments a)
{
    const convolution &c = a.convolution;
    const unsigned r = thread_index() / a.width, o = thread_index() % a.width;
    if (r >= a.rows)
        return;
    const unsigned filter = o % c.filters, cells = c.tall * c.wide;
    const float *x = matrix(a, a.source) + r * a.source_stride + position_offset(&c, o / c.filters);
    const float *weights = state_of(a) + a.weights + filter * a.weight_stride;
    float z = state_of(a)[a.biases + filter];
    // The cells of a window's row are side by side in the source, so they are one run of loads.
    for (unsigned down = 0; down < c.tall; down++, x += c.width * c.channels, weights += c.wide) {
        unsigned across = 0, channel = 0;
#pragma unroll 4
        for (unsigned i = 0; i < c.wide * c.channels; i++) {
            z += __ldg(x + i) * __ldg(weights + channel * cells + across);
            if (++channel == c.channels) {
                channel = 0;
                across++;
            }
        }
    }
    matrix(a, a.values)[r * a.stride + o] = activate<false>(a.activation, z);
}

DEVICE float before_activation(const blas_arguments &a, unsigned at)
{
    return __ldg(matrix(a, a.deltas) + at) *
           slope_at(a.activation, __ldg(matrix(a, a.values) + at));
}

// A block for each tap (x) of a few filters (y). The bias is one more tap, which reads 1.
KERNEL conv_weight_gradient(const blas_arguments a)
{
    const convolution &c = a.convolution;
    const unsigned tap = blockIdx.x, first = blockIdx.y * BLAS_FILTERS;
    const unsigned filters = min(c.filters - first, BLAS_FILTERS), positions = position_count(&c);
    const bool is_bias = tap == tap_count(&c);
    const float *x = matrix(a, a.source) + (is_bias ? 0 : tap_offset(&c, tap));
    float sums[BLAS_FILTERS] = {};
#pragma unroll 4
    for (unsigned i = threadIdx.x; i < a.rows * positions; i += BLAS_THREADS) {
        const unsigned r = i / positions, p = i % positions;
        const float read = is_bias ? 1 : __ldg(x + r * a.source_stride + position_offset(&c, p));
        UNROLL
        for (unsigned f = 0; f < BLAS_FILTERS; f++)
            if (f < filters)
                sums[f] += read * before_activation(a, r * a.stride + p * c.filters + first + f);
    }
    UNROLL
    for (unsigned f = 0; f < BLAS_FILTERS; f++) {
        if (f >= filters)
            return;
        const float sum = block_sum(sums[f]);
        const unsigned filter = first + f;
        float &total = matrix(
            a,
            a.gradient)[is_bias ? a.biases + filter : a.weights + filter * a.weight_stride + tap];
        if (threadIdx.x == 0)
            total = a.first == 0 ? sum : total + sum;
    }
}

// A thread for each of the source's values, which visits the windows that cover it.
KERNEL conv_source_gradient(const blas_arguments a)
{
    const convolution &c = a.convolution;
    const unsigned r = thread_index() / a.source_width, i = thread_index() % a.source_width;
    if (r >= a.rows)
        return;
    const unsigned channel = i % c.channels, cell = i / c.channels;
    const float *weights = state_of(a) + a.weights + channel * c.tall * c.wide;
    float sum = 0;
    for (unsigned down = 0; down < c.tall; down++) {
        for (unsigned across = 0; across < c.wide; across++, weights++) {
            // Both wrap around to a large number where the window would start outside.
            const unsigned top = cell / c.width - down, left = cell % c.width - across;
            if (top >= positions_down(&c) || left >= positions_across(&c))
                continue;
            const unsigned at = r * a.stride + (top * positions_across(&c) + left) * c.filters;
            for (unsigned f = 0; f < c.filters; f++)
                sum += before_activation(a, at + f) * __ldg(weights + f * a.weight_stride);
        }
    }
    matrix(a, a.source_deltas)[r * a.source_stride + i] = sum;
}

// All that cuda-blas does besides matrix products. The grid's z is the member.
// graph/executor.h says what each operation computes.
#include "kernels/activation.cuh"
#include "kernels/arguments.h"

#define KERNEL extern "C" __global__ void __launch_bounds__(BLAS_THREADS)

constexpr unsigned WARP = 32;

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

DEVICE bool is_first_thread()
{
    return thread_index() == 0 && blockIdx.z == 0;
}

DEVICE float4 &four_at(const float *floats)
{
    return *reinterpret_cast<float4 *>(const_cast<float *>(floats));
}

DEVICE void copy_row(float *to, const float *from, unsigned width)
{
    for (unsigned i = 4 * (threadIdx.x % WARP); i < width; i += 4 * WARP)
        four_at(to + i) = four_at(from + i);
}

// A warp for each row.
KERNEL gather(const blas_arguments a)
{
    const unsigned step = a.step[0], r = thread_index() / WARP;
    if (is_first_thread())
        a.step[1] = step;
    if (r >= a.rows)
        return;
    const member me = a.task.members[blockIdx.z];
    const batch batch = batch_at(&me, a.batch, step);
    const size_t row = batch_row(&batch, a.first + r);
    copy_row(matrix(a, a.values) + r * a.stride, a.task.features + row * a.stride, a.width);
    copy_row(matrix(a, a.labels) + r * a.label_stride, a.task.labels + row * a.label_stride,
             a.label_width);
    if (threadIdx.x % WARP == 0)
        matrix(a, a.row_scales)[r] =
            me.loss_scale *
            (me.weighting < 0 ? 1 : a.task.row_weights[size_t(me.weighting) * me.rows + row]);
}

// Finishes a dense layer. A thread for every four values, padding included.
KERNEL finish_dense(const blas_arguments a)
{
    const unsigned at = 4 * thread_index(), column = at % a.stride;
    if (at >= a.rows * a.stride || column >= a.width)
        return;
    float4 &values = four_at(matrix(a, a.values) + at);
    const float4 z = values,
                 bias = a.add_biases ? four_at(state_of(a) + a.biases + column) : float4{};
    const auto finish = [&](unsigned i, float sum) {
        return column + i < a.width ? activate<false>(a.activation, sum) : 0;
    };
    values = {finish(0, z.x + bias.x), finish(1, z.y + bias.y), finish(2, z.z + bias.z),
              finish(3, z.w + bias.w)};
}

template <class Combine> DEVICE float across_warp(float x, Combine combine)
{
    for (unsigned distance = WARP / 2; distance > 0; distance /= 2)
        x = combine(x, __shfl_xor_sync(~0U, x, distance));
    return x;
}

// A warp for each row.
KERNEL loss_gradient(const blas_arguments a)
{
    const unsigned r = thread_index() / WARP, lane = threadIdx.x % WARP;
    if (r >= a.rows)
        return;
    const float *outputs = matrix(a, a.values) + r * a.stride;
    const float *labels = matrix(a, a.labels) + r * a.stride;
    const float scale = matrix(a, a.row_scales)[r], limit = a.task.members[blockIdx.z].error_limit;
    float top = -3e38F, sum = 0;
    if (a.classifies) {
        for (unsigned o = lane; o < a.width; o += WARP)
            top = fmaxf(top, outputs[o]);
        top = across_warp(top, [](float x, float y) { return fmaxf(x, y); });
        for (unsigned o = lane; o < a.width; o += WARP)
            sum += __expf(outputs[o] - top);
        sum = across_warp(sum, [](float x, float y) { return x + y; });
    }
    for (unsigned o = lane; o < a.width; o += WARP) {
        const float output = a.classifies ? __expf(outputs[o] - top) / sum : outputs[o];
        matrix(a, a.deltas)[r * a.stride + o] = scale * cut_off(output - labels[o], limit);
    }
}

// A block for 32 columns (x) of one slice of the rows (y). No atomics, so sums keep their order.
KERNEL activation_gradient(const blas_arguments a)
{
    constexpr unsigned WARPS = BLAS_THREADS / WARP;
    __shared__ float sums[WARPS][WARP];
    const unsigned lane = threadIdx.x % WARP, warp = threadIdx.x / WARP;
    const unsigned column = blockIdx.x * WARP + lane;
    const float *__restrict__ values = matrix(a, a.values) + column;
    float *__restrict__ deltas = matrix(a, a.deltas) + column;
    float sum = 0;
    if (column < a.width) {
#pragma unroll 2
        for (unsigned r = blockIdx.y * WARPS + warp; r < a.rows; r += BLAS_BIAS_SLICES * WARPS)
            sum += deltas[r * a.stride] *= slope_at(a.activation, values[r * a.stride]);
    }
    sums[warp][lane] = sum;
    __syncthreads();
    if (warp > 0 || column >= a.width)
        return;
    for (unsigned other = 1; other < WARPS; other++)
        sum += sums[other][lane];
    float &slice = matrix(a, a.bias_slices)[blockIdx.y * (a.padded_size - a.first_bias) + a.biases -
                                            a.first_bias + column];
    slice = a.first == 0 ? sum : slice + sum;
}

DEVICE float bias_gradient(const blas_arguments &a, unsigned at)
{
    const float *slices = matrix(a, a.bias_slices) + at - a.first_bias;
    float sum = 0;
    UNROLL
    for (unsigned slice = 0; slice < BLAS_BIAS_SLICES; slice++)
        sum += slices[slice * (a.padded_size - a.first_bias)];
    return sum;
}

// A thread for each bias, which takes longest, and then one for every four weights.
KERNEL update(const blas_arguments a)
{
    const unsigned step = a.step[1], biases = a.padded_size - a.first_bias;
    if (is_first_thread())
        a.step[0] = step + 1;
    const member me = a.task.members[blockIdx.z];
    if (steps_to_take(&me, step, 1) == 0)
        return;
    const adam_step adam = adam_step_at(&me, step);
    float *parameters = state_of(a), *means = parameters + a.padded_size;
    float *squares = means + a.padded_size;
    if (thread_index() < biases) {
        const unsigned at = a.first_bias + thread_index();
        adam_update(parameters + at, means + at, squares + at, bias_gradient(a, at), &adam, 1);
    } else if (const unsigned at = 4 * (thread_index() - biases); at < a.first_bias) {
        const float4 gradient = four_at(matrix(a, a.gradient) + at);
        float4 w = four_at(parameters + at), m = four_at(means + at), v = four_at(squares + at);
        adam_update(&w.x, &m.x, &v.x, gradient.x, &adam, adam.shrink);
        adam_update(&w.y, &m.y, &v.y, gradient.y, &adam, adam.shrink);
        adam_update(&w.z, &m.z, &v.z, gradient.z, &adam, adam.shrink);
        adam_update(&w.w, &m.w, &v.w, gradient.w, &adam, adam.shrink);
        four_at(parameters + at) = w;
        four_at(means + at) = m;
        four_at(squares + at) = v;
    }
}

// All that cuda-blas does for a dense network besides library products.
// graph/executor.h says what each operation computes.
#include "kernels/blas_common.cuh"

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
    const unsigned step = *a.step, r = thread_index() / WARP;
    if (r >= a.rows)
        return;
    const member me = a.task.members[blockIdx.z];
    const batch batch = batch_at(&me, a.batch, step);
    const size_t row = batch_row(&batch, a.first + r);
    copy_row(matrix(a, a.values) + r * a.stride, a.task.features + row * a.stride, a.width);
    copy_row(matrix(a, a.labels) + r * a.label_stride, a.task.labels + row * a.label_stride,
             a.label_width);
    if (threadIdx.x % WARP == 0)
        matrix(a, a.row_scales)[r] = row_scale(&me, a.task.row_weights, row);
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

// A whole dense layer with few outputs. A warp for each row.
KERNEL thin_dense(const blas_arguments a)
{
    const unsigned r = thread_index() / WARP, lane = threadIdx.x % WARP;
    if (r >= a.rows)
        return;
    const float *x = matrix(a, a.source) + r * a.source_stride, *weights = state_of(a) + a.weights;
    const float bias = state_of(a)[a.biases + lane % BLAS_THIN];
    float sums[BLAS_THIN] = {}, own = 0;
#pragma unroll 4
    for (unsigned i = 4 * lane; i < a.source_width; i += 4 * WARP) {
        const float4 left = four_at(x + i);
        UNROLL
        for (unsigned o = 0; o < BLAS_THIN; o++) {
            const float4 right = four_at(weights + min(o, a.width - 1) * a.source_stride + i);
            sums[o] += left.x * right.x + left.y * right.y + left.z * right.z + left.w * right.w;
        }
    }
    UNROLL
    for (unsigned o = 0; o < BLAS_THIN; o++) {
        const float total = warp_sum(sums[o]);
        own = lane == o ? total : own;
    }
    if (lane < a.width)
        matrix(a, a.values)[r * a.stride + lane] = activate<false>(a.activation, own + bias);
}

// A warp for each row. It also counts the steps, being the one kernel that runs beside neither
// of the two that read the count.
KERNEL loss_gradient(const blas_arguments a)
{
    if (thread_index() == 0 && blockIdx.z == 0 && a.first + a.rows == a.batch)
        ++*a.step;
    const unsigned r = thread_index() / WARP, lane = threadIdx.x % WARP;
    if (r >= a.rows)
        return;
    const float *outputs = matrix(a, a.values) + r * a.stride;
    const float *labels = matrix(a, a.labels) + r * a.stride;
    const float scale = matrix(a, a.row_scales)[r], limit = a.task.members[blockIdx.z].error_limit;
    const auto [top, sum] = a.classifies ? softmax_of(outputs, a.width) : Softmax{};
    for (unsigned o = lane; o < a.width; o += WARP) {
        const float output = a.classifies ? __expf(outputs[o] - top) / sum : outputs[o];
        matrix(a, a.deltas)[r * a.stride + o] = scale * clip(output - labels[o], limit);
    }
}

// One element of a thin layer's source gradient.
DEVICE float from_thin_layer(const blas_arguments &a, unsigned row, unsigned column)
{
    const float *deltas = matrix(a, a.thin_deltas) + row * BLAS_THIN;
    const float *weights = state_of(a) + a.thin_weights + column;
    float sum = 0;
    UNROLL
    for (unsigned o = 0; o < BLAS_THIN; o++) // Deltas past its width are zero.
        sum += __ldg(deltas + o) * __ldg(weights + min(o, a.thin_width - 1) * a.stride);
    return sum;
}

// A block for 32 columns (x) of one slice of the rows (y). No atomics, so sums keep their order.
KERNEL activation_gradient(const blas_arguments a)
{
    constexpr unsigned WARPS = BLAS_THREADS / WARP;
    __shared__ float sums[WARPS][WARP];
    const unsigned lane = threadIdx.x % WARP, warp = threadIdx.x / WARP;
    const unsigned column = blockIdx.x * WARP + lane, rows = column < a.width ? a.rows : 0;
    const float *__restrict__ values = matrix(a, a.values) + column;
    float *__restrict__ deltas = matrix(a, a.deltas) + column;
    float sum = 0;
#pragma unroll 2
    for (unsigned r = blockIdx.y * WARPS + warp; r < rows; r += BLAS_BIAS_SLICES * WARPS) {
        const float slope = slope_at(a.activation, values[r * a.stride]);
        const float delta =
            slope * (a.thin_width ? from_thin_layer(a, r, column) : deltas[r * a.stride]);
        if (a.thin_width || a.activation != ACTIVATION_NONE)
            deltas[r * a.stride] = delta;
        sum += delta;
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

DEVICE float4 bias_gradient(const blas_arguments &a, unsigned at)
{
    const float *slices = matrix(a, a.bias_slices) + at - a.first_bias;
    float4 sum = {};
    UNROLL
    for (unsigned slice = 0; slice < BLAS_BIAS_SLICES; slice++) {
        const float4 part = four_at(slices + slice * (a.padded_size - a.first_bias));
        sum = {sum.x + part.x, sum.y + part.y, sum.z + part.z, sum.w + part.w};
    }
    return sum;
}

// A thread for every four parameters. Biases take longest, so they come first.
KERNEL update(const blas_arguments a)
{
    if (4 * thread_index() >= a.update_end - a.update_first)
        return;
    const unsigned at = a.update_end - 4 - 4 * thread_index(), step = *a.step - 1;
    const member me = a.task.members[blockIdx.z];
    float *parameters = state_of(a) + at, *means = parameters + a.padded_size;
    float *squares = means + a.padded_size;
    float4 w = four_at(parameters), m = four_at(means), v = four_at(squares);
    const bool is_bias = at >= a.first_bias;
    const float4 gradient = is_bias ? bias_gradient(a, at) : four_at(matrix(a, a.gradient) + at);
    const adam_step adam = adam_step_at(&me, step);
    const float shrink = is_bias ? 1 : adam.shrink;
    if (at < a.first_statistic) {
        adam_update(&w.x, &m.x, &v.x, gradient.x, &adam, shrink);
        adam_update(&w.y, &m.y, &v.y, gradient.y, &adam, shrink);
        adam_update(&w.z, &m.z, &v.z, gradient.z, &adam, shrink);
        adam_update(&w.w, &m.w, &v.w, gradient.w, &adam, shrink);
    } else {
        w = {running_average(w.x, gradient.x), running_average(w.y, gradient.y),
             running_average(w.z, gradient.z), running_average(w.w, gradient.w)};
    }
    if (steps_to_take(&me, step, 1) > 0) {
        four_at(parameters) = w;
        four_at(means) = m;
        four_at(squares) = v;
    }
}

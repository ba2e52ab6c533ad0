// The operations on a slice of rows that a dense network needs besides library products.
// graph/executor.h says what each computes. Rows are padded with zeros, so most go in fours.
#pragma once

#include "kernels/blas_common.cuh"

DEVICE unsigned fours_in(unsigned width)
{
    return (width + 3) / 4;
}

// Features, then labels, and then the row's scale are a row's places.
DEVICE void gather(const Slice &s, const blas_operation &op)
{
    const blas_arguments &a = s.arguments;
    const member me = a.task.members[blockIdx.z];
    const batch batch = batch_at(&me, PLAN.batch, s.step());
    const unsigned features = fours_in(op.width), labels = fours_in(PLAN.label_width);
    for_each_place(s, features + labels + 1, [&](unsigned r, unsigned i) {
        const size_t row = batch_row(&batch, a.first + s.first + r);
        if (i < features + labels) {
            const bool is_label = i >= features;
            const unsigned stride = is_label ? PLAN.label_stride : op.stride;
            const unsigned column = 4 * (is_label ? i - features : i);
            const float *from = is_label ? a.task.labels : a.task.features;
            four_at(s.row(is_label ? PLAN.labels : op.values, stride, r) + column) =
                four_at(from + row * stride + column);
        } else {
            *s.row(PLAN.row_scales, 1, r) = row_scale(&me, a.task.row_weights, row);
        }
    });
}

// Follows a library's product, and so is the first of its launch.
DEVICE void finish_dense(const Slice &s, const blas_operation &op)
{
    for_each_place(s, fours_in(op.width), [&](unsigned r, unsigned four) {
        const unsigned column = 4 * four;
        float4 &values = four_at(s.row(op.values, op.stride, r) + column);
        const float4 z =
            values +
            (s.arguments.adds_biases ? four_at(s.parameters + op.biases + column) : float4{});
        const auto finish = [&](unsigned i, float sum) {
            return column + i < op.width ? activate<false>(op.activation, sum) : 0;
        };
        values = {finish(0, z.x), finish(1, z.y), finish(2, z.z), finish(3, z.w)};
    });
}

// A thin layer is a dense one with so few outputs that its three products are done here.
DEVICE void thin_dense(const Slice &s, const blas_operation &op)
{
    const unsigned fours = fours_in(op.source_width);
    const auto term = [&](unsigned i, unsigned k) {
        const float4 x =
            four_at(s.row(op.source, op.source_stride, min(i / op.width, s.rows - 1)) + 4 * k);
        const float4 w =
            four_at(s.parameters + op.weights + i % op.width * op.weight_stride + 4 * k);
        return x.x * w.x + x.y * w.y + x.z * w.z + x.w * w.w;
    };
    if (s.rows == 0)
        return;
    for_each_sum(PLAN.slice_rows * op.width, fours, fours, term, [&](unsigned i, float sum) {
        if (i / op.width < s.rows)
            s.row(op.values, op.stride, i / op.width)[i % op.width] = activate<false>(
                op.activation, sum + __ldg(s.parameters + op.biases + i % op.width));
    });
}

DEVICE void thin_weight_gradient(const Slice &s, const blas_operation &op)
{
    const unsigned fours = fours_in(op.source_width);
    const auto term = [&](unsigned i, unsigned r) {
        return s.row(op.deltas, op.stride, r)[i / fours] *
               four_at(s.row(op.source, op.source_stride, r) + i % fours * 4);
    };
    for_each_sum(op.width * fours, s.rows, PLAN.slice_rows, term, [&](unsigned i, float4 sum) {
        s.add_to_gradient(op.gradient + i / fours * op.weight_stride + i % fours * 4, sum);
    });
}

DEVICE void thin_source_gradient(const Slice &s, const blas_operation &op)
{
    for_each_place(s, fours_in(op.source_width), [&](unsigned r, unsigned four) {
        const float *deltas = s.row(op.deltas, op.stride, r);
        const float *weights = s.parameters + op.weights + 4 * four;
        float4 sum = {};
        UNROLL
        for (unsigned o = 0; o < op.width; o++)
            sum = sum + deltas[o] * four_at(weights + o * op.weight_stride);
        four_at(s.row(op.source_deltas, op.source_stride, r) + 4 * four) = sum;
    });
}

// It also counts the steps, since it never runs beside the update, which reads the count.
DEVICE void loss_gradient(const Slice &s, const blas_operation &op)
{
    const blas_arguments &a = s.arguments;
    if (threadIdx.x == BLAS_SLICE_THREADS - 1 && a.first + a.rows == PLAN.batch)
        s.step()++;
    for_each_row(s, [&](unsigned r, unsigned lane) {
        const float *outputs = s.row(op.values, op.stride, r);
        const float *labels = s.row(PLAN.labels, op.stride, r);
        const float scale = *s.row(PLAN.row_scales, 1, r);
        const float limit = a.task.members[blockIdx.z].error_limit;
        const Softmax softmax = PLAN.classifies ? softmax_of(outputs, op.width) : Softmax{};
        for (unsigned o = lane; o < op.width; o += WARP) {
            const float output =
                PLAN.classifies ? __expf(outputs[o] - softmax.top) / softmax.sum : outputs[o];
            s.row(op.deltas, op.stride, r)[o] = scale * clip(output - labels[o], limit);
        }
    });
}

// Turns the deltas after an activation into those before it.
DEVICE void apply_slopes(const Slice &s, const blas_operation &op)
{
    for_each_place(s, fours_in(op.width), [&](unsigned r, unsigned four) {
        const float4 y = four_at(s.row(op.values, op.stride, r) + 4 * four);
        float4 &deltas = four_at(s.row(op.deltas, op.stride, r) + 4 * four);
        const float4 d = deltas;
        deltas = {d.x * slope_at(op.activation, y.x), d.y * slope_at(op.activation, y.y),
                  d.z * slope_at(op.activation, y.z), d.w * slope_at(op.activation, y.w)};
    });
}

// A dense layer's unit has one value in a row, and a convolution's has one at each position.
DEVICE void bias_gradient(const Slice &s, const blas_operation &op)
{
    const unsigned positions = op.width / op.units;
    const auto term = [&](unsigned unit, unsigned k) {
        return s.row(op.deltas, op.stride, k / positions)[k % positions * op.units + unit];
    };
    for_each_sum(op.units, s.rows * positions, PLAN.slice_rows * positions, term,
                 [&](unsigned unit, float sum) { s.add_to_gradient(op.gradient + unit, sum); });
}

// The operations on a slice of rows for layers that are not dense. cpu/reference.c states what each
// computes.
#pragma once

#include "kernels/blas_common.cuh"

DEVICE void mix(const Slice &s, const blas_operation &op)
{
    for_each_place(s, op.width, [&](unsigned r, unsigned i) {
        const unsigned from = i % op.runs * (op.width / op.runs) + i / op.runs;
        s.row(op.values, op.stride, r)[i] = s.row(op.source, op.stride, r)[from] +
                                            (op.adds ? s.row(op.addend, op.stride, r)[i] : 0);
    });
}

DEVICE void softmax(const Slice &s, const blas_operation &op)
{
    for_each_row(s, [&](unsigned r, unsigned lane) {
        const float *x = s.row(op.source, op.stride, r);
        const Softmax softmax = softmax_of(x, op.width);
        for (unsigned i = lane; i < op.width; i += WARP)
            s.row(op.values, op.stride, r)[i] = __expf(x[i] - softmax.top) / softmax.sum;
    });
}

DEVICE void softmax_gradient(const Slice &s, const blas_operation &op)
{
    for_each_row(s, [&](unsigned r, unsigned lane) {
        const float *y = s.row(op.values, op.stride, r), *dy = s.row(op.deltas, op.stride, r);
        float mean = 0;
        for (unsigned i = lane; i < op.width; i += WARP)
            mean += y[i] * dy[i];
        mean = warp_sum(mean);
        for (unsigned i = lane; i < op.width; i += WARP)
            s.row(op.source_deltas, op.stride, r)[i] = y[i] * (dy[i] - mean);
    });
}

DEVICE void conv(const Slice &s, const blas_operation &op)
{
    const convolution c = op.convolution;
    for_each_place(s, op.width, [&](unsigned r, unsigned o) {
        const unsigned filter = o % c.filters, cells = c.tall * c.wide;
        const float *x = s.row(op.source, op.source_stride, r) + position_offset(&c, o / c.filters);
        const float *weights = s.parameters + op.weights + filter * op.weight_stride;
        float z = s.parameters[op.biases + filter];
#pragma unroll 4
        for (unsigned down = 0; down < c.tall; down++) {
#pragma unroll 4
            for (unsigned across = 0; across < c.wide; across++) {
#pragma unroll 4
                for (unsigned channel = 0; channel < c.channels; channel++)
                    z += x[(down * c.width + across) * c.channels + channel] *
                         weights[channel * cells + down * c.wide + across];
            }
        }
        s.row(op.values, op.stride, r)[o] = activate<false>(op.activation, z);
    });
}

// A sum for each tap of each filter. Its terms are lines of positions, so that the innermost loop
// needs no division.
DEVICE void conv_weight_gradient(const Slice &s, const blas_operation &op)
{
    const convolution c = op.convolution;
    const unsigned down = positions_down(&c), across = positions_across(&c);
    const auto term = [&](unsigned i, unsigned line) {
        const unsigned r = line / down, top = line % down;
        const float *x = s.row(op.source, op.source_stride, r) + top * c.width * c.channels +
                         tap_offset(&c, i / c.filters);
        const float *deltas =
            s.row(op.deltas, op.stride, r) + top * across * c.filters + i % c.filters;
        float sum = 0;
#pragma unroll 16
        for (unsigned left = 0; left < across; left++)
            sum += x[left * c.channels] * deltas[left * c.filters];
        return sum;
    };
    for_each_sum(tap_count(&c) * c.filters, s.rows * down, PLAN.slice_rows * down, term,
                 [&](unsigned i, float sum) {
                     s.add_to_gradient(
                         op.gradient + i % c.filters * op.weight_stride + i / c.filters, sum);
                 });
}

// Each of the source's values visits the windows that cover it.
DEVICE void conv_source_gradient(const Slice &s, const blas_operation &op)
{
    const convolution c = op.convolution;
    for_each_place(s, op.source_width, [&](unsigned r, unsigned i) {
        const unsigned channel = i % c.channels, cell = i / c.channels;
        const float *weights = s.parameters + op.weights + channel * c.tall * c.wide;
        float sum = 0;
        for (unsigned down = 0; down < c.tall; down++) {
            for (unsigned across = 0; across < c.wide; across++, weights++) {
                // Both wrap around to a large number where the window would start outside.
                const unsigned top = cell / c.width - down, left = cell % c.width - across;
                if (top >= positions_down(&c) || left >= positions_across(&c))
                    continue;
                const float *deltas = s.row(op.deltas, op.stride, r) +
                                      (top * positions_across(&c) + left) * c.filters;
#pragma unroll 4
                for (unsigned f = 0; f < c.filters; f++)
                    sum += deltas[f] * weights[f * op.weight_stride];
            }
        }
        s.row(op.source_deltas, op.source_stride, r)[i] = sum;
    });
}

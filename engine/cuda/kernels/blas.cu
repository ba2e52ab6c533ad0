// All that cuda-blas does besides library products.
//
// A small operation takes less time than its launch. But in most operations no row depends on
// another, so a block can take a slice of the rows through a whole list of them, and wait only for
// its own threads in between. One launch thus does all that lies between two library products; a
// network with none takes one launch for its forward and backward pass, and one for its update.
//
// A gradient is a sum over all the rows. Each block leaves the sum over its own in a slice of the
// gradient, and the update adds the slices up.
//
// The operations are mostly index arithmetic and waits for memory. So the kernels are compiled for
// one network: divisions become products, and loops unroll and start all their loads at once. The
// source that cuda/blas_device.c writes defines PLAN, and then includes this file.
#include "kernels/blas_batchnorm.cuh"
#include "kernels/blas_dense.cuh"
#include "kernels/blas_layers.cuh"

template <unsigned KIND> DEVICE void operate(const Slice &slice, const blas_operation &op)
{
    switch (KIND) {
    case BLAS_GATHER:
        return gather(slice, op);
    case BLAS_FINISH_DENSE:
        return finish_dense(slice, op);
    case BLAS_THIN_DENSE:
        return thin_dense(slice, op);
    case BLAS_CONV:
        return conv(slice, op);
    case BLAS_SOFTMAX:
        return softmax(slice, op);
    case BLAS_MIX:
        return mix(slice, op);
    case BLAS_LOSS_GRADIENT:
        return loss_gradient(slice, op);
    case BLAS_APPLY_SLOPES:
        return apply_slopes(slice, op);
    case BLAS_THIN_SOURCE_GRADIENT:
        return thin_source_gradient(slice, op);
    case BLAS_CONV_SOURCE_GRADIENT:
        return conv_source_gradient(slice, op);
    case BLAS_SOFTMAX_GRADIENT:
        return softmax_gradient(slice, op);
    case BLAS_BIAS_GRADIENT:
        return bias_gradient(slice, op);
    case BLAS_THIN_WEIGHT_GRADIENT:
        return thin_weight_gradient(slice, op);
    case BLAS_CONV_WEIGHT_GRADIENT:
        return conv_weight_gradient(slice, op);
    }
}

// Does those of the operations from FIRST to just before END that belong to this launch.
template <unsigned FIRST, unsigned END> DEVICE void operate_in_order(const Slice &slice)
{
    if constexpr (END - FIRST > 1) {
        operate_in_order<FIRST, (FIRST + END) / 2>(slice);
        operate_in_order<(FIRST + END) / 2, END>(slice);
    } else {
        constexpr blas_operation op = PLAN.operations[FIRST];
        if (slice.arguments.operation != op.leader)
            return;
        if constexpr (FIRST > op.leader) {
            if constexpr (PLAN.operations[FIRST - 1].kind < BLAS_BIAS_GRADIENT)
                __syncthreads();
        }
        operate<op.kind>(slice, op);
    }
}

// The grid's x is the slice.
extern "C" __global__ void __launch_bounds__(BLAS_SLICE_THREADS, 2)
    operate_on_rows(const blas_arguments a)
{
    const unsigned first = blockIdx.x * PLAN.slice_rows;
    const unsigned rows =
        PLAN.slices_are_full ? PLAN.slice_rows : min(a.rows - min(first, a.rows), PLAN.slice_rows);
    operate_in_order<0, PLAN.operation_count>({a, memory_of(a), state_of(a), first, rows});
}

DEVICE float4 sum_of_slices(const float *first, unsigned lane)
{
    float4 sum = {};
    UNROLL
    for (unsigned slice = 0; slice < PLAN.slices; slice += BLAS_SUM_LANES) {
        const float4 part = four_at(first + min(slice + lane, PLAN.slices - 1) * PLAN.slice_floats);
        sum = slice + lane < PLAN.slices ? sum + part : sum;
    }
    return group_sum(sum, BLAS_SUM_LANES);
}

// AdamW. The grid's y is the range. Every four parameters have a thread, or BLAS_SUM_LANES of them
// if their gradient is in slices.
KERNEL update(const blas_update_arguments arguments)
{
    const blas_arguments &a = arguments.common;
    const blas_range range = arguments.ranges[blockIdx.y];
    const unsigned thread = blockIdx.x * BLAS_THREADS + threadIdx.x;
    const unsigned lanes = range.is_sliced ? BLAS_SUM_LANES : 1, lane = thread & (lanes - 1);
    const unsigned wanted = range.first + 4 * (range.is_sliced ? thread / BLAS_SUM_LANES : thread);
    if (__all_sync(~0U, wanted >= range.end))
        return;
    const unsigned at = min(wanted, range.end - 4);
    const unsigned step = a.steps[blockIdx.z * PLAN.slices] - 1;
    const member me = a.task.members[blockIdx.z];
    float *parameters = state_of(a) + at, *means = parameters + PLAN.padded_size;
    float *squares = means + PLAN.padded_size;
    float4 w = four_at(parameters), m = four_at(means), v = four_at(squares);
    const float *parts = memory_of(a) + range.gradient + (at - range.first);
    const float4 gradient = range.is_sliced ? sum_of_slices(parts, lane) : four_at(parts);

    const adam_step adam = adam_step_at(&me, step);
    const float shrink = at < PLAN.first_bias ? adam.shrink : 1;
    if (at < PLAN.first_statistic) {
        adam_update(&w.x, &m.x, &v.x, gradient.x, &adam, shrink);
        adam_update(&w.y, &m.y, &v.y, gradient.y, &adam, shrink);
        adam_update(&w.z, &m.z, &v.z, gradient.z, &adam, shrink);
        adam_update(&w.w, &m.w, &v.w, gradient.w, &adam, shrink);
    } else {
        w = {running_average(w.x, gradient.x), running_average(w.y, gradient.y),
             running_average(w.z, gradient.z), running_average(w.w, gradient.w)};
    }
    if (lane == 0 && at == wanted && steps_to_take(&me, step, 1) > 0) {
        four_at(parameters) = w;
        four_at(means) = m;
        four_at(squares) = v;
    }
}

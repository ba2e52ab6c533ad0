#include "cpu/adam.h"

#include <float.h>

#include "cpu/vec.h"

/* adam_update() with fewer multiplications. A square root and a division would both queue for the
 * one divider, so the root comes from the processor's estimate of its inverse and a step of
 * Newton's method: with r about 1 / sqrt(s), twice the root is s r (3 - s r r). That is right to
 * 3e-5 on Arm and 3e-7 on x86. FLT_MIN keeps r finite, and is lost beside epsilon. */
static void update_range(const struct cpu_device *device, struct adam_step adam, size_t first,
                         size_t end)
{
    const float *gradients = device->gradient;
    float *parameters = device->state;
    float *means = parameters + STATE_MEAN * device->graph->padded_size;
    float *squares = parameters + STATE_SQUARE * device->graph->padded_size;
    for (size_t i = first; i < end; i += LANES) {
        const vec gradient = vec_load(gradients + i);
        vec mean = vec_load(means + i), square = vec_load(squares + i);
        mean = vec_add_product(mean, vec_all(ADAM_GAIN1), vec_sub(gradient, mean));
        square = vec_sub_product(square, vec_all(ADAM_GAIN2),
                                 vec_sub_product(square, gradient, gradient));
        vec_store(means + i, mean);
        vec_store(squares + i, square);
        const vec inverse = vec_estimate_inverse_sqrt(vec_add(square, vec_all(FLT_MIN)));
        const vec root = vec_mul(square, inverse);
        const vec twice = vec_add_product(vec_all(2 * adam.epsilon), root,
                                          vec_sub_product(vec_all(3), root, inverse));
        const vec shrunk = vec_mul(vec_load(parameters + i), vec_all(adam.shrink));
        vec_store(parameters + i,
                  vec_sub_product(shrunk, vec_all(2 * adam.size), vec_div(mean, twice)));
    }
}

void adam_update_all(const struct cpu_device *device, size_t gap_start, size_t gap_end)
{
    struct adam_step adam = adam_step_at(device->member, device->step);
    update_range(device, adam, 0, gap_start);
    update_range(device, adam, gap_end, device->graph->first_bias);
    adam.shrink = 1;
    update_range(device, adam, device->graph->first_bias, device->graph->first_statistic);
    cpu_update_statistics(device);
}

/* Training dynamics on one CPU thread. */
#include <string.h>

#include "cpu/device.h"
#include "cpu/solver.h"

const struct solver *cpu_fastest_solver(void)
{
#if defined(__x86_64__) || defined(__aarch64__)
    if (cpu_vector_ops())
        return &vector_solver;
#endif
    return &reference_solver;
}

static double shoot(const struct cpu_device *device, size_t count, float *gradient)
{
    const struct mover mover = {device->ops == &cpu_reference_ops ? &reference_solver
                                                                  : cpu_fastest_solver(),
                                &device->graph->dynamics, device->parameters};
    const struct volley volley = {device->task, device->member, device->drawn,
                                  count,        device->memory, gradient};
    return mover.solver->shoot(&mover, &volley);
}

void cpu_shooting_step(struct cpu_device *device)
{
    const struct tanhd_graph *graph = device->graph;
    const size_t size = graph->padded_size, count = device->task->batch;
    const struct batch batch = batch_at(device->member, (unsigned)count, device->step);
    for (unsigned slot = 0; slot < count; slot++)
        device->drawn[slot] = batch_row(&batch, slot);
    shoot(device, count, memset(device->gradient, 0, size * sizeof(float)));
    const struct adam_step adam = adam_step_at(device->member, device->step);
    float *state = device->state;
    for (size_t i = 0; i < graph->packed_size; i++)
        adam_update(&state[i], &state[STATE_MEAN * size + i], &state[STATE_SQUARE * size + i],
                    device->gradient[i], &adam,
                    is_network_weight(&graph->dynamics.system, (int)i) ? adam.shrink : 1);
}

double cpu_shooting_loss(struct cpu_device *device, const struct task *task, size_t member,
                         const float *parameters)
{
    device->task = task;
    device->member = &task->members[member];
    device->parameters = parameters;
    for (unsigned row = 0; row < task->rows; row++)
        device->drawn[row] = row;
    return shoot(device, task->rows, NULL) * device->member->loss_scale * (double)task->batch /
           (double)task->rows;
}

/* Training on one CPU thread: equations by the solver, a chain of dense layers by its fused
 * kernels, and any other graph by the executor. device.h declares these functions. */
#include <string.h>

#include "cpu/chain.h"
#include "cpu/device.h"
#include "cpu/solver.h"

#ifdef __x86_64__
#include <xmmintrin.h>
#endif

/* Adam's means of a dead unit decay into subnormal numbers, which x86 works on a hundred times
 * more slowly. Returns the mode to go back to. */
static unsigned flush_subnormals(void)
{
#ifdef __x86_64__
    const unsigned mode = _mm_getcsr(), flush_results = 0x8000, flush_operands = 0x40;
    _mm_setcsr(mode | flush_results | flush_operands);
    return mode;
#else
    return 0;
#endif
}

static void restore_float_mode(unsigned mode)
{
#ifdef __x86_64__
    _mm_setcsr(mode);
#else
    (void)mode;
#endif
}

static double integrate(const struct cpu_device *device, size_t count, float *gradient)
{
    const struct integrator integrator = {device->ops == &cpu_reference_ops ? &reference_solver
                                                                            : cpu_fastest_solver(),
                                          &device->graph->dynamics, device->parameters};
    const struct segment_batch batch = {device->task, device->member, device->drawn,
                                        count,        device->memory, gradient};
    return integrator.solver->integrate(&integrator, &batch);
}

static void shooting_step(struct cpu_device *device)
{
    const struct tanhd_graph *graph = device->graph;
    const size_t size = graph->padded_size, count = device->task->batch;
    const struct batch batch = batch_at(device->member, (unsigned)count, device->step);
    for (unsigned slot = 0; slot < count; slot++)
        device->drawn[slot] = batch_row(&batch, slot);
    integrate(device, count, memset(device->gradient, 0, size * sizeof(float)));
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
    return integrate(device, task->rows, NULL) * device->member->loss_scale * (double)task->batch /
           (double)task->rows;
}

/* Returns false, having done nothing, if the device or the graph is not one for chain_train(). */
static bool train_as_chain(struct cpu_device *device, uint32_t end)
{
#if defined(__x86_64__) || defined(__aarch64__)
    if (device->ops == cpu_vector_ops() && chain_accepts(device->graph)) {
        chain_train(device, end);
        return true;
    }
#else
    (void)device;
    (void)end;
#endif
    return false;
}

void cpu_train(struct cpu_device *device, const struct task *task, size_t member, float *state,
               uint32_t first, uint32_t steps)
{
    device->task = task;
    device->member = &task->members[member];
    device->parameters = device->state = state;
    device->step = device->first_step = first;
    const uint32_t end = first + steps_to_take(device->member, first, steps);
    if (end == first)
        return;
    cpu_draw_rows(device, first, 0);
    const struct executor executor = {device->graph, &device->workspace, device->ops, device};
    const unsigned mode = flush_subnormals();
    if (tanhd_graph_is_dynamic(device->graph)) {
        for (; device->step < end; device->step++)
            shooting_step(device);
    } else if (!train_as_chain(device, end)) {
        for (; device->step < end; device->step++)
            execute_step(&executor, task->batch);
    }
    restore_float_mode(mode);
}

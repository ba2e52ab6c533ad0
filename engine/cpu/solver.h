/* dynamics/solver.h on a CPU: in plain C, and on vectors. */
#ifndef CPU_SOLVER_H
#define CPU_SOLVER_H

#include "graph/task.h"

/* One member's equations, and the solver to run them on. */
struct integrator {
    const struct solver *solver;
    const struct dynamics *dynamics;
    const float *parameters;
};

/* Some segments of a batch. */
struct segment_batch {
    const struct task *task;
    const struct member *member;
    const unsigned *rows;
    size_t count;
    float *memory;   /* Of solver_memory() floats. */
    float *gradient; /* The member's, to be added to; NULL for the loss alone. */
};

struct solver {
    /* Moves each of `count` scaled states on by one step, under the same inputs. */
    void (*advance)(const struct integrator *integrator, float states[][MAX_STATES], size_t count,
                    const float *inputs);
    /* Returns the sum of the segments' losses, without row weights or loss_scale. */
    double (*integrate)(const struct integrator *integrator, const struct segment_batch *batch);
};

extern const struct solver reference_solver, vector_solver;

const struct solver *cpu_fastest_solver(void);

static inline size_t solver_memory(const struct dynamics *dynamics)
{
    const struct system *system = &dynamics->system;
    return PADDING *
           (size_t)(tape_size(system, (int)dynamics->length) + segment_gradient_size(system));
}

/* The derivatives of one state's equation by every slot, given those before the first result. */
void equation_derivatives(const struct dynamics *dynamics, float slots[MAX_SLOTS], int state,
                          float derivatives[MAX_SLOTS]);

#endif

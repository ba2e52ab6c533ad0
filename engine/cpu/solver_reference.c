/* The solver in plain C. */
#include "cpu/solver_lanes.h"

SOLVE real real_tanh(real x)
{
    return tanhf(x);
}

const struct solver reference_solver = {advance, integrate_batch};

void equation_derivatives(const struct dynamics *dynamics, float slots[MAX_SLOTS], int state,
                          float derivatives[MAX_SLOTS])
{
    float by_rates[MAX_STATES] = {0};
    by_rates[state] = 1;
    forward_equations(&dynamics->system, &dynamics->numbers, slots);
    backward_equations(&dynamics->system, slots, by_rates, derivatives);
}

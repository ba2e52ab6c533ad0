/* The solver in plain C. */
#include "cpu/solver_lanes.h"

SOLVE real real_tanh(real x)
{
    return tanhf(x);
}

const struct solver reference_solver = {advance, shoot_volley};

void equation_slopes(const struct dynamics *dynamics, float slots[MAX_SLOTS], int state,
                     float slopes[MAX_SLOTS])
{
    float by_rates[MAX_STATES] = {0};
    by_rates[state] = 1;
    run_equations(&dynamics->system, &dynamics->numbers, slots);
    pull_equations(&dynamics->system, slots, by_rates, slopes);
}

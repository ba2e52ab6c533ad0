/* The right-hand side of a system of equations, and its derivatives.
 *
 * The rates of change come from a small network and then from the equations' instructions, run in
 * order. The backward pass is reverse-mode automatic differentiation. A "delta" is the loss's
 * derivative by a value, and by_x holds the deltas of x. Only the state is kept from the forward
 * pass. The backward pass works the rest out again from it, which is called checkpointing.
 *
 * With dynamics/solver.h this is written once for every back end, in C that is also C++. */
#ifndef DYNAMICS_RATES_H
#define DYNAMICS_RATES_H

#include "dynamics/real.h"
#include "dynamics/system.h"

/* Each kind of processor lays the network out in its own way, and defines these four. */

/* From the scaled states and inputs, which are the first units, to first_net_unit() on. */
SOLVE void forward_network(const struct system *s, const float *parameters, real *units);
/* From the deltas of the network's outputs to those of the states. Adds to its gradient. */
SOLVE void backward_network(const struct system *s, const float *parameters, real *units,
                            real *deltas, real *gradient);
/* How many numbers of that gradient this thread holds. */
SOLVE int network_gradient_size(const struct system *s);
/* The sum of x over the threads that hold the gradient between them. */
SOLVE real across_network(real x);

/* One member's equations, ready to be evaluated. */
struct ode {
    const struct system *system;
    const struct system_numbers *numbers;
    const float *parameters;
    float physical[MAX_PHYSICAL], state_inverse[MAX_STATES], input_inverse[MAX_SYSTEM_INPUTS];
};

/* A GPU's compiler must see that the system is a constant, which it cannot through a structure. */
SOLVE const struct system *system_of(const struct ode *ode)
{
#ifdef __CUDACC__
    return &SYSTEM;
#else
    return ode->system;
#endif
}

SOLVE void ode_init(struct ode *ode, const struct system *s, const struct system_numbers *numbers,
                    const float *parameters)
{
    ode->system = s;
    ode->numbers = numbers;
    ode->parameters = parameters;
    EACH
    for (int p = 0; p < s->physical; p++)
        ode->physical[p] = physical_value(numbers, p, parameters[s->network_size + p]);
    EACH
    for (int i = 0; i < s->states; i++)
        ode->state_inverse[i] = 1 / numbers->state_scale[i];
    EACH
    for (int j = 0; j < s->inputs; j++)
        ode->input_inverse[j] = 1 / numbers->input_scale[j];
}

SOLVE real forward_instruction(int code, real a, real b)
{
    switch (code) {
    case OP_ADD:
        return a + b;
    case OP_SUBTRACT:
        return a - b;
    case OP_MULTIPLY:
        return a * b;
    case OP_DIVIDE:
        return a / b;
    case OP_MIN:
        return real_at_most(a, b);
    case OP_MAX:
        return real_at_least(a, b);
    case OP_SQRT:
        return real_sqrt(real_at_least(a, real_all(0)));
    case OP_TANH:
        return real_tanh(a);
    default:
        return real_lanewise(code, a, b);
    }
}

/* Adds `delta`, that of the instruction's result `y`, to the deltas of its operands. */
SOLVE void backward_instruction(struct instruction op, const real *slots, real y, real delta,
                                real *deltas)
{
    const real a = slots[op.a], b = slots[op.b];
    switch (op.code) {
    case OP_ADD:
    case OP_SUBTRACT:
        deltas[op.a] += delta;
        deltas[op.b] += op.code == OP_ADD ? delta : -delta;
        break;
    case OP_MULTIPLY:
        deltas[op.a] += delta * b;
        deltas[op.b] += delta * a;
        break;
    case OP_DIVIDE:
        deltas[op.a] += delta / b;
        deltas[op.b] -= delta / b * y;
        break;
    case OP_MIN:
    case OP_MAX: {
        const real to_b = real_where_positive(op.code == OP_MIN ? a - b : b - a, delta);
        deltas[op.a] += delta - to_b;
        deltas[op.b] += to_b;
        break;
    }
    case OP_SQRT:
        deltas[op.a] += real_where_positive(y, 0.5F * delta / y);
        break;
    case OP_TANH:
        deltas[op.a] += delta * (1.0F - y * y);
        break;
    case OP_EXP:
        deltas[op.a] += delta * y;
        break;
    case OP_LOG:
        deltas[op.a] += delta / a;
        break;
    case OP_SIN:
        deltas[op.a] += delta * real_lanewise(OP_COS, a, a);
        break;
    case OP_COS:
        deltas[op.a] -= delta * real_lanewise(OP_SIN, a, a);
        break;
    default:
        deltas[op.a] += real_where_positive(a * a, delta * b * y / a);
        deltas[op.b] += real_where_positive(a, delta * y * real_lanewise(OP_LOG, a, a));
    }
}

/* The slots before the first result are filled. */
SOLVE void forward_equations(const struct system *s, const struct system_numbers *numbers,
                             real *slots)
{
    EACH
    for (int n = 0; n < s->instruction_count; n++) {
        const struct instruction op = s->instructions[n];
        slots[first_result_slot(s) + n] =
            op.code == OP_CONSTANT ? real_all(numbers->constants[op.b])
                                   : forward_instruction(op.code, slots[op.a], slots[op.b]);
    }
}

/* From the deltas of the rates, in the user's units, to those of every slot. */
SOLVE void backward_equations(const struct system *s, const real *slots, const real *by_rates,
                              real *deltas)
{
    EACH
    for (int i = 0; i < first_result_slot(s) + s->instruction_count; i++)
        deltas[i] = real_all(0);
    EACH
    for (int i = 0; i < s->states; i++)
        deltas[s->rates[i]] += by_rates[i];
    EACH
    for (int n = s->instruction_count - 1; n >= 0; n--) {
        const int result = first_result_slot(s) + n;
        if (s->instructions[n].code != OP_CONSTANT)
            backward_instruction(s->instructions[n], slots, slots[result], deltas[result], deltas);
    }
}

SOLVE void evaluate(const struct ode *ode, const real *state, const real *inputs, real *units,
                    real *slots)
{
    const struct system *s = system_of(ode);
    const struct system_numbers *numbers = ode->numbers;
    EACH
    for (int i = 0; i < s->states; i++) {
        units[i] = state[i];
        slots[i] = numbers->state_offset[i] + numbers->state_scale[i] * state[i];
    }
    EACH
    for (int j = 0; j < s->inputs; j++) {
        units[s->states + j] = (inputs[j] - numbers->input_offset[j]) * ode->input_inverse[j];
        slots[s->states + j] = inputs[j];
    }
    EACH
    for (int p = 0; p < s->physical; p++)
        slots[first_physical_slot(s) + p] = real_all(ode->physical[p]);
    forward_network(s, ode->parameters, units);
    EACH
    for (int k = 0; k < s->nets; k++)
        slots[first_net_slot(s) + k] = numbers->net_scale[k] * units[first_net_unit(s) + k];
    forward_equations(s, numbers, slots);
}

/* How fast the scaled state changes. */
SOLVE void forward_rates(const struct ode *ode, const real *state, const real *inputs, real *rates)
{
    real units[MAX_UNITS], slots[MAX_SLOTS];
    evaluate(ode, state, inputs, units, slots);
    EACH
    for (int i = 0; i < system_of(ode)->states; i++)
        rates[i] = slots[system_of(ode)->rates[i]] * ode->state_inverse[i];
}

/* Turns `delta` from that of forward_rates()'s rates into that of its state, and adds to the
 * gradient, which for now is by the physical parameters' values. */
SOLVE void backward_rates(const struct ode *ode, const real *state, const real *inputs, real *delta,
                          real *gradient)
{
    const struct system *s = system_of(ode);
    real units[MAX_UNITS], slots[MAX_SLOTS], by_unit[MAX_UNITS], by_slot[MAX_SLOTS];
    evaluate(ode, state, inputs, units, slots);
    EACH
    for (int i = 0; i < s->states; i++) {
        delta[i] *= ode->state_inverse[i];
        by_unit[i] = real_all(0);
    }
    backward_equations(s, slots, delta, by_slot);
    EACH
    for (int p = 0; p < s->physical; p++)
        gradient[network_gradient_size(s) + p] += by_slot[first_physical_slot(s) + p];
    EACH
    for (int k = 0; k < s->nets; k++)
        by_unit[first_net_unit(s) + k] =
            ode->numbers->net_scale[k] * by_slot[first_net_slot(s) + k];
    backward_network(s, ode->parameters, units, by_unit, gradient);
    EACH
    for (int i = 0; i < s->states; i++)
        delta[i] = by_unit[i] + ode->numbers->state_scale[i] * by_slot[i];
}

#endif

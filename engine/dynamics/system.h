/* Differential equations with a network in them, lowered to numbers. The literature calls them
 * universal differential equations, or a grey-box model. This file is both C and C++.
 *
 * A member's parameters are, with no padding: the network's, each layer's weights and then its
 * biases; one for each physical parameter; the two noises; and in training, every segment's
 * starting state. The solver works on scaled states, and the equations on those of the user. */
#ifndef DYNAMICS_SYSTEM_H
#define DYNAMICS_SYSTEM_H

#include "support/portable.h"

enum {
    MAX_STATES = 8,
    MAX_SYSTEM_INPUTS = 16,
    MAX_PHYSICAL = 32,
    MAX_NETS = 8,
    MAX_CONSTANTS = 64,
    MAX_INSTRUCTIONS = 256,
    MAX_SLOTS = MAX_STATES + MAX_SYSTEM_INPUTS + MAX_PHYSICAL + MAX_NETS + MAX_INSTRUCTIONS,
    MAX_SYSTEM_LAYERS = 4,
    MAX_SYSTEM_WIDTH = 64,
    MAX_UNITS = MAX_STATES + MAX_SYSTEM_INPUTS + MAX_SYSTEM_LAYERS * MAX_SYSTEM_WIDTH,
    STAGES = 6, /* Of Tsit5, whose seventh only estimates the error. */
};

/* Variances in scaled units: of an observation, and of what a step adds to a state unexplained. */
enum {
    NOISE_OF_SENSOR,
    NOISE_OF_STEP,
    NOISES
};

enum opcode {
    OP_CONSTANT,
    OP_ADD,
    OP_SUBTRACT,
    OP_MULTIPLY,
    OP_DIVIDE,
    OP_MIN,
    OP_MAX,
    OP_SQRT,
    OP_TANH,
    OP_EXP,
    OP_LOG,
    OP_SIN,
    OP_COS,
    OP_POWER,
};

/* Slots hold the states, the inputs, the physical parameters, MAX_NETS network outputs, and then
 * what each instruction makes of earlier ones. */
struct instruction {
    int code, a, b; /* A constant's `b` is its index; a function of one slot has it in both. */
};

/* Units hold the scaled states and inputs, and then each layer's outputs. */
struct system_layer {
    int inputs, outputs, activation;
    int weights, source; /* Its first parameter, and the first unit that it reads. */
};

/* All ints, so that a kernel's source can be written from it without any of the user's text. */
struct system {
    int states, inputs, physical, nets, targets, substeps;
    int network_size, layer_count, instruction_count;
    int observed[MAX_STATES]; /* Each target's state. */
    int rates[MAX_STATES];    /* The slot of each state's change in a unit of time. */
    struct system_layer layers[MAX_SYSTEM_LAYERS];
    struct instruction instructions[MAX_INSTRUCTIONS];
};

/* What may change without a new kernel. A value is offset + scale * the scaled one. */
struct system_numbers {
    float substep; /* In units of time. */
    float constants[MAX_CONSTANTS];
    float state_offset[MAX_STATES], state_scale[MAX_STATES];
    float input_offset[MAX_SYSTEM_INPUTS], input_scale[MAX_SYSTEM_INPUTS];
    float net_scale[MAX_NETS];
    float guess[MAX_PHYSICAL], physical_scale[MAX_PHYSICAL];
};

/* Nearly linear around the guess, yet a few units reach a value that is far larger. */
PORTABLE float physical_value(const struct system_numbers *numbers, int index, float parameter)
{
    return numbers->guess[index] + numbers->physical_scale[index] * sinhf(parameter);
}

PORTABLE int first_physical_slot(const struct system *s)
{
    return s->states + s->inputs;
}

PORTABLE int first_net_slot(const struct system *s)
{
    return first_physical_slot(s) + s->physical;
}

PORTABLE int first_result_slot(const struct system *s)
{
    return first_net_slot(s) + MAX_NETS;
}

PORTABLE int first_net_unit(const struct system *s)
{
    const int last = s->layer_count - 1;
    return last < 0 ? 0 : s->layers[last].source + s->layers[last].inputs;
}

/* The parameters that all segments share, which is also where the noises are. */
PORTABLE int shared_size(const struct system *s)
{
    return s->network_size + s->physical;
}

PORTABLE int first_start(const struct system *s)
{
    return shared_size(s) + NOISES;
}

/* A segment's gradient is by the shared parameters, by its own start, and by the next one's. */
PORTABLE int segment_gradient_size(const struct system *s)
{
    return shared_size(s) + 2 * s->states;
}

/* A segment of `length` steps is one row of a job, with a point before and after each step. Its
 * labels are [points][targets]. Its features are the weight of its link to the next row, and then
 * for each point: 1 if a step leads up to it, that step's inputs, and 1 for each real label. */
PORTABLE int point_size(const struct system *s)
{
    return 1 + s->inputs + s->targets;
}

PORTABLE int point_at(const struct system *s, int point)
{
    return 1 + point * point_size(s);
}

/* What the forward pass through a segment keeps for the backward pass. */
PORTABLE int tape_size(const struct system *s, int length)
{
    return length * (s->substeps * STAGES * s->states + 1) + (length + 1) * s->targets;
}

/* Only the network's weights shrink. */
PORTABLE int is_network_weight(const struct system *s, int parameter)
{
    int found = 0;
    for (int l = 0; l < s->layer_count; l++)
        found |= parameter >= s->layers[l].weights &&
                 parameter < s->layers[l].weights + s->layers[l].inputs * s->layers[l].outputs;
    return found;
}

#endif

/* The ODE solver, and the gradient of a segment's loss through it. A segment is a short run of a
 * recorded series, integrated from a starting state of its own; see identification/shooting.c.
 *
 * The method is Tsit5, an explicit Runge-Kutta method of order 5. Its steps are fixed: each step of
 * the series is `substeps` equal steps of the solver. All lanes then do the same work, and the time
 * that a prediction takes is known.
 *
 * The gradient is the discrete adjoint, also called "discretise, then optimise": backpropagation
 * through the very operations of the forward pass. It is exact for the loss that was computed, even
 * where the steps are coarse. The forward_*() functions push onto a tape, and their backward_*()
 * twins pop it:
 *
 *   for each step    the state at every stage of every substep, and then the substeps' length
 *   for each point   the loss's derivative by each target
 *
 * dynamics/rates.h says what a back end must define besides. */
#ifndef DYNAMICS_SOLVER_H
#define DYNAMICS_SOLVER_H

#include "dynamics/rates.h"

/* A segment stands still from the step that would take a target this far from its usual value, in
 * spreads. What came before can then still teach the equations not to blow up. */
#define FURTHEST_STATE 100.0F

/* Gradient clipping by norm: the gradient of a segment's mean loss is shortened to this length, so
 * that one which nearly blows up cannot drown out the others. One that is not finite is dropped. */
#define LONGEST_GRADIENT 30.0F

/* Ch. Tsitouras, Computers & Mathematics with Applications 62 (2011). This is the Butcher tableau,
 * transposed: row i is how much stage i's rates count in the state of each later stage, and last in
 * that of the step's end. */
TABLE float tsit5[STAGES][STAGES] = {
    {0.161F, -0.00848065549F, 2.89715306F, 5.32586483F, 5.86145544F, 0.0964607668F},
    {0.335480655F, -6.35944849F, -11.7488836F, -12.9209693F, 0.01F},
    {4.36229543F, 7.49553934F, 8.15936790F, 0.479889650F},
    {-0.0924950664F, -0.0715849733F, 1.37900857F},
    {-0.0282690504F, -3.29006952F},
    {2.32471052F},
};

/* Moves the state on by `span` units of time, and writes the state of each stage to `stages`. Here
 * and below, index 0 is always the next stage, so that a GPU can keep the arrays in registers. */
SOLVE void forward_substep(const struct ode *ode, real *state, const real *inputs, real span,
                           real *stages)
{
    const int states = system_of(ode)->states;
    real start[MAX_STATES], rates[MAX_STATES], sums[MAX_STATES][STAGES];
    EACH
    for (int i = 0; i < states; i++) {
        start[i] = state[i];
        EACH
        for (int later = 0; later < STAGES; later++)
            sums[i][later] = real_all(0);
    }
    IN_TURN
    for (int stage = 0; stage < STAGES; stage++) {
        forward_rates(ode, state, inputs, rates);
        EACH
        for (int i = 0; i < states; i++) {
            stages[stage * states + i] = state[i];
            state[i] = start[i] + span * (sums[i][0] + tsit5[stage][0] * rates[i]);
            EACH
            for (int later = 1; later < STAGES; later++)
                sums[i][later - 1] = sums[i][later] + tsit5[stage][later] * rates[i];
        }
    }
}

/* Turns `delta` from that of the state after a substep into that of the state before. */
SOLVE void backward_substep(const struct ode *ode, real *delta, const real *inputs, real span,
                            const real *stages, real *gradient)
{
    const int states = system_of(ode)->states;
    real by_later[MAX_STATES][STAGES], state[MAX_STATES], own[MAX_STATES];
    EACH
    for (int i = 0; i < states; i++) {
        EACH
        for (int later = 0; later < STAGES; later++)
            by_later[i][later] = later == 0 ? delta[i] : real_all(0);
    }
    IN_TURN
    for (int stage = STAGES - 1; stage >= 0; stage--) {
        EACH
        for (int i = 0; i < states; i++) {
            real sum = real_all(0);
            EACH
            for (int later = STAGES - 1; later >= 0; later--)
                sum += tsit5[stage][later] * by_later[i][later];
            own[i] = span * sum;
            state[i] = real_where_positive(span, stages[stage * states + i]);
        }
        backward_rates(ode, state, inputs, own, gradient);
        EACH
        for (int i = 0; i < states; i++) {
            EACH
            for (int later = STAGES - 1; later > 0; later--)
                by_later[i][later] = by_later[i][later - 1];
            delta[i] += by_later[i][0] = own[i];
        }
    }
}

/* A segment for each lane, and where its work goes. */
struct segment {
    const float *const *features, *const *labels; /* Each lane's row. */
    const float *const *start, *const *next_start;
    int length;
    float error_limit;
    real *tape;     /* Of tape_size(). */
    real *gradient; /* Of segment_gradient_size(), less what other threads hold. */
};

/* Where the gradient by the segment's own start is. That by the next one's follows it. */
SOLVE int start_gradient_at(const struct system *s)
{
    return network_gradient_size(s) + s->physical;
}

/* Pushes `count` reals onto the tape, or pops them if it is negative. Returns where they are. */
SOLVE real *tape_move(real **tape, int count)
{
    real *before = *tape;
    *tape += count;
    return count < 0 ? *tape : before;
}

SOLVE void fetch_inputs(const struct system *s, const struct segment *segment, int point,
                        real *inputs)
{
    EACH
    for (int j = 0; j < s->inputs; j++)
        inputs[j] = real_fetch(segment->features, point_at(s, point) + 1 + j);
}

/* Takes the step that leads up to a point, in substeps of `span`. Returns that, or 0 where the
 * segment has ended or would stray, and so has not moved. */
SOLVE real forward_step(const struct ode *ode, struct segment *segment, int point, real *state,
                        real span)
{
    const struct system *s = system_of(ode);
    real inputs[MAX_SYSTEM_INPUTS], next[MAX_STATES],
        room = real_all(FURTHEST_STATE * FURTHEST_STATE);
    fetch_inputs(s, segment, point, inputs);
    span *= real_fetch(segment->features, point_at(s, point));
    EACH
    for (int i = 0; i < s->states; i++)
        next[i] = state[i];
    IN_TURN
    for (int substep = 0; substep < s->substeps; substep++)
        forward_substep(ode, next, inputs, span, tape_move(&segment->tape, STAGES * s->states));
    EACH
    for (int t = 0; t < s->targets; t++)
        room -= next[s->observed[t]] * next[s->observed[t]];
    EACH
    for (int i = 0; i < s->states; i++)
        room += 0.0F * next[i]; /* NaN unless the hidden states are finite too. */
    span = real_where_positive(room, span);
    EACH
    for (int i = 0; i < s->states; i++)
        state[i] =
            real_where_positive(span, next[i]) + (state[i] - real_where_positive(span, state[i]));
    *tape_move(&segment->tape, 1) = span;
    return span;
}

SOLVE void backward_step(const struct ode *ode, struct segment *segment, int point, real *delta)
{
    const struct system *s = system_of(ode);
    const real span = *tape_move(&segment->tape, -1);
    real inputs[MAX_SYSTEM_INPUTS];
    fetch_inputs(s, segment, point, inputs);
    IN_TURN
    for (int substep = 0; substep < s->substeps; substep++)
        backward_substep(ode, delta, inputs, span, tape_move(&segment->tape, -STAGES * s->states),
                         segment->gradient);
}

/* Adds the weighted Huber loss of an error to `loss`, and returns its derivative. */
SOLVE real huber_loss(const struct segment *segment, real error, real weight, real *loss)
{
    const real limit = real_all(segment->error_limit);
    const real slope = real_at_most(real_at_least(error, -limit), limit);
    *loss += weight * slope * (error - 0.5F * slope);
    return weight * slope;
}

/* Goes through the segment, and returns the sum of its errors' losses. */
SOLVE real forward_segment(const struct ode *ode, struct segment *segment)
{
    const struct system *s = system_of(ode);
    real state[MAX_STATES], loss = real_all(0), span = real_all(ode->numbers->substep);
    EACH
    for (int i = 0; i < s->states; i++)
        state[i] = real_fetch(segment->start, i);
    for (int point = 0; point <= segment->length; point++) {
        if (point > 0)
            span = forward_step(ode, segment, point, state, span);
        EACH
        for (int t = 0; t < s->targets; t++) {
            const real label = real_fetch(segment->labels, point * s->targets + t);
            const real weight =
                real_fetch(segment->features, point_at(s, point) + 1 + s->inputs + t);
            *tape_move(&segment->tape, 1) =
                huber_loss(segment, state[s->observed[t]] - label, weight, &loss);
        }
    }
    EACH
    for (int i = 0; i < s->states; i++) {
        const real gap = state[i] - real_fetch(segment->next_start, i);
        segment->gradient[start_gradient_at(s) + s->states + i] =
            -huber_loss(segment, gap, real_fetch(segment->features, 0), &loss);
    }
    return loss;
}

/* Pops the tape that forward_segment() left, and completes the gradient of its loss. */
SOLVE void backward_segment(const struct ode *ode, struct segment *segment)
{
    const struct system *s = system_of(ode);
    real delta[MAX_STATES];
    EACH
    for (int i = 0; i < start_gradient_at(s); i++)
        segment->gradient[i] = real_all(0);
    EACH
    for (int i = 0; i < s->states; i++)
        delta[i] = -segment->gradient[start_gradient_at(s) + s->states + i];
    for (int point = segment->length; point >= 0; point--) {
        EACH
        for (int t = s->targets - 1; t >= 0; t--)
            delta[s->observed[t]] += *tape_move(&segment->tape, -1);
        if (point > 0)
            backward_step(ode, segment, point, delta);
    }
    EACH
    for (int i = 0; i < s->states; i++)
        segment->gradient[start_gradient_at(s) + i] = delta[i];
    EACH
    for (int p = 0; p < s->physical; p++)
        segment->gradient[network_gradient_size(s) + p] *=
            ode->numbers->physical_scale[p] * coshf(ode->parameters[s->network_size + p]);
}

/* Multiplies the gradient by `weight`, once that of the segment's mean loss is short enough. */
SOLVE void clip_gradient(const struct system *s, const struct segment *segment, real weight)
{
    const int size = start_gradient_at(s) + 2 * s->states;
    real *gradient = segment->gradient, squares = real_all(0);
    EACH
    for (int i = 0; i < network_gradient_size(s); i++)
        squares += gradient[i] * gradient[i];
    squares = across_network(squares);
    EACH
    for (int i = network_gradient_size(s); i < size; i++)
        squares += gradient[i] * gradient[i];
    const real longest = real_all(LONGEST_GRADIENT * (float)((segment->length + 1) * s->targets));
    const real factor = weight * longest / real_at_least(real_sqrt(squares), longest);
    EACH
    for (int i = 0; i < size; i++)
        gradient[i] = real_where_positive(factor, factor * gradient[i]);
}

#endif

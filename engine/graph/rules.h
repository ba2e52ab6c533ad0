/* The rules of training that every back end follows: which rows make a batch, and AdamW's
 * schedule. GPU kernels include this file too, so it is both C and C++. */
#ifndef GRAPH_RULES_H
#define GRAPH_RULES_H

#include "support/portable.h"

/* One member of a population, as back ends read it. */
struct member {
    unsigned key;       /* Of the order of its rows. */
    unsigned rows;      /* It draws from this many... */
    unsigned first_row; /* ...from this one on, which is 0 if it has row weights. */
    unsigned steps;     /* 0: constant rate, and no end. */
    int weighting;      /* Which array of row weights is its own, or -1. */
    float rate, final_rate, decay;

    /* The derivative of a row's share of the batch's loss is loss_scale times its error, cut off
     * at +-error_limit. For classes the error is the softmax minus the label. */
    float loss_scale, error_limit;
};

/* How many of the `steps` steps from `first` on the member takes before it rests. */
PORTABLE unsigned steps_to_take(const struct member *member, unsigned first, unsigned steps)
{
    if (member->steps == 0)
        return steps;
    const unsigned left = member->steps > first ? member->steps - first : 0;
    return left < steps ? left : steps;
}

/* A row's weight times the member's loss_scale. */
PORTABLE float row_scale(const struct member *member, const float *row_weights, unsigned row)
{
    const unsigned long own = (unsigned long)member->weighting * member->rows;
    return member->weighting < 0 ? member->loss_scale : member->loss_scale * row_weights[own + row];
}

/* MurmurHash3's finaliser: every bit of x affects every bit of the result. */
PORTABLE unsigned hash32(unsigned x)
{
    x = (x ^ x >> 16) * 0x85EBCA6BU;
    x = (x ^ x >> 13) * 0xC2B2AE35U;
    return x ^ x >> 16;
}

/* A step's batch: a slice of a permutation of the rows. Each epoch has its own permutation, and
 * leaves out the rows at its end that do not fill a batch. */
struct batch {
    unsigned rows, first_row, first;
    unsigned mask, shift; /* mask is 0 if the batch is all the rows, which then stay in order. */
    unsigned keys[2];
};

PORTABLE struct batch batch_at(const struct member *member, unsigned size, unsigned step)
{
    const unsigned in_epoch = member->rows / size, last = (member->rows - 1) | 1;
#ifdef __CUDACC__
    const unsigned bits = 32 - __clz(last);
#else
    const unsigned bits = 32 - (unsigned)__builtin_clz(last);
#endif
    struct batch batch;
    batch.rows = member->rows;
    batch.first_row = member->first_row;
    batch.first = step % in_epoch * size;
    batch.mask = size < member->rows ? 0xFFFFFFFFU >> (32 - bits) : 0;
    batch.shift = (bits + 1) / 2;
    batch.keys[0] = hash32(member->key + step / in_epoch * 0x9E3779B9U);
    batch.keys[1] = hash32(batch.keys[0]);
    return batch;
}

/* A keyed permutation of the numbers up to `mask`, as each of its lines is one. */
PORTABLE unsigned batch_turn(const struct batch *batch, unsigned x)
{
    x = (x * 0x2C1B3C6DU + batch->keys[0]) & batch->mask;
    x ^= x >> batch->shift;
    x = (x * (batch->keys[1] | 1) + (batch->keys[1] >> 16)) & batch->mask;
    return x ^ x >> batch->shift;
}

/* A shuffle with no table and no state, so that any GPU thread can find any row of any step.
 * Repeating a turn until the result is a row permutes the rows, which is called cycle walking. It
 * takes at most two turns on average. */
PORTABLE unsigned batch_row(const struct batch *batch, unsigned slot)
{
    if (batch->mask == 0)
        return batch->first_row + slot;
    unsigned x = batch->first + slot;
    do
        x = batch_turn(batch, x);
    while (x >= batch->rows);
    return batch->first_row + x;
}

/* AdamW: Adam with decoupled weight decay, and PyTorch's constants. The betas are how much of the
 * running means of the gradient and of its square a step keeps. Epsilon bounds the step where the
 * gradient is nearly 0. The learning rate moves in a line from `rate` to `final_rate`. */
#define ADAM_BETA1 0.9F
#define ADAM_BETA2 0.999F
#define ADAM_GAIN1 0.1F /* 1 - beta, which rounds badly if it is worked out in floats. */
#define ADAM_GAIN2 0.001F
#define ADAM_LOG_BETA1 (-0.105360516F)
#define ADAM_LOG_BETA2 (-0.00100050033F)
#define ADAM_EPSILON 1e-8F

/* A step does: parameter = parameter * shrink - size * mean / (sqrt(square) + epsilon). The
 * corrections for the means' start at zero are folded into `size` and `epsilon`. */
struct adam_step {
    float size, epsilon;
    float shrink; /* For weights; biases do not shrink. */
};

PORTABLE struct adam_step adam_step_at(const struct member *member, unsigned step)
{
    const float progress = member->steps ? (float)step / (float)member->steps : 0;
    const float rate = member->rate + (member->final_rate - member->rate) * progress;
    const float count = (float)step + 1;
    const float root_filled = sqrtf(-expm1f(count * ADAM_LOG_BETA2));
    struct adam_step adam;
    adam.size = rate * root_filled / -expm1f(count * ADAM_LOG_BETA1);
    adam.epsilon = ADAM_EPSILON * root_filled;
    adam.shrink = 1 - rate * member->decay;
    return adam;
}

PORTABLE void adam_update(float *parameter, float *mean, float *square, float gradient,
                          const struct adam_step *adam, float shrink)
{
    *mean = ADAM_BETA1 * *mean + ADAM_GAIN1 * gradient;
    *square = ADAM_BETA2 * *square + ADAM_GAIN2 * gradient * gradient;
    *parameter = *parameter * shrink - adam->size * *mean / (sqrtf(*square) + adam->epsilon);
}

/* Batchnorm, with PyTorch's constants. A step leaves the batch's mean and unbiased variance where
 * the running statistics' gradient would be, and the update moves them that way. */
#define BATCHNORM_MOMENTUM 0.1F
#define BATCHNORM_EPSILON 1e-5F

PORTABLE float running_average(float running, float of_batch)
{
    return running + BATCHNORM_MOMENTUM * (of_batch - running);
}

/* What training divides a channel by, inverted, from the unbiased variance of `count` values. */
PORTABLE float batch_inverse_deviation(float variance, float count)
{
    return 1 / sqrtf(variance * (count - 1) / count + BATCHNORM_EPSILON);
}

#endif

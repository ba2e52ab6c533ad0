/* The number type that the solver is written in, so that one text serves every back end. A `real`
 * is a float in plain C and in a GPU's thread. In a file that is compiled with REAL_IS_VECTOR it is
 * a vector, and each lane works on a segment of its own. Either way it has + - * /. This file is
 * both C and C++.
 *
 *   SOLVE     declares the solver's functions, and TABLE its constants
 *   EACH      before a loop that a GPU unrolls, which keeps the loop's arrays in registers
 *   IN_TURN   before one that it must not unroll, because the body is large */
#ifndef DYNAMICS_REAL_H
#define DYNAMICS_REAL_H

#include "dynamics/system.h"

#ifdef __CUDACC__
#define TABLE __constant__ const
#define EACH _Pragma("unroll")
#define IN_TURN _Pragma("unroll 1")
#else
#include <stddef.h>
#define TABLE static const
#define EACH
#define IN_TURN
#endif

#ifdef REAL_IS_VECTOR
#define SOLVE static inline __attribute__((always_inline))
#define REAL_LANES 8

/* The compiler's own vectors, for their operators. */
typedef float real __attribute__((vector_size(REAL_LANES * sizeof(float)), may_alias));

/* cpu/solver_vector.c defines these. The forms for one float, below, say what they do. */
SOLVE real real_all(float x);
SOLVE real real_sqrt(real x);
SOLVE real real_at_least(real x, real bound);
SOLVE real real_at_most(real x, real bound);
SOLVE real real_where_positive(real test, real x);
#else
#define SOLVE PORTABLE
#define REAL_LANES 1

typedef float real;

SOLVE real real_all(float x)
{
    return x;
}

SOLVE real real_sqrt(real x)
{
    return sqrtf(x);
}

/* Both keep a NaN in `x`. */
SOLVE real real_at_least(real x, real bound)
{
    return x < bound ? bound : x;
}

SOLVE real real_at_most(real x, real bound)
{
    return x > bound ? bound : x;
}

SOLVE real real_where_positive(real test, real x)
{
    return test > 0 ? x : 0;
}
#endif

SOLVE real real_tanh(real x); /* Each back end defines its own. */

/* The functions that have no vector form. As with sqrt, a fractional power of what is not above 0
 * is 0, so that a tank may run dry. */
PORTABLE float scalar_function(int code, float a, float b)
{
    switch (code) {
    case OP_EXP:
        return expf(a);
    case OP_LOG:
        return logf(a);
    case OP_SIN:
        return sinf(a);
    case OP_COS:
        return cosf(a);
    default:
        return a <= 0 && b != floorf(b) ? 0 : powf(a, b);
    }
}

SOLVE float *lanes_of(real *x)
{
    return (float *)x;
}

SOLVE real real_fetch(const float *const *rows, int index)
{
    real x;
    for (size_t lane = 0; lane < REAL_LANES; lane++)
        lanes_of(&x)[lane] = rows[lane][index];
    return x;
}

SOLVE real real_lanewise(int code, real a, real b)
{
    for (size_t lane = 0; lane < REAL_LANES; lane++)
        lanes_of(&a)[lane] = scalar_function(code, lanes_of(&a)[lane], lanes_of(&b)[lane]);
    return a;
}

SOLVE real real_activate(int activation, real z)
{
    switch (activation) {
    case ACTIVATION_TANH:
        return real_tanh(z);
    case ACTIVATION_RELU:
        return real_at_least(z, real_all(0));
    case ACTIVATION_SIGMOID:
        return 0.5F + 0.5F * real_tanh(0.5F * z);
    default:
        return z;
    }
}

SOLVE real real_times_slope(int activation, real delta, real y)
{
    switch (activation) {
    case ACTIVATION_TANH:
        return delta * (1.0F - y * y);
    case ACTIVATION_RELU:
        return real_where_positive(y, delta);
    case ACTIVATION_SIGMOID:
        return delta * (y - y * y);
    default:
        return delta;
    }
}

#endif

/* Eight floats, in one AVX2 register or two NEON ones. Only the two headers below differ.
 * Pointers are aligned to a whole vector. */
#ifndef CPU_VEC_H
#define CPU_VEC_H

#include "support/portable.h"

enum {
    LANES = 8
};

#define INLINE static inline __attribute__((always_inline))
#define UNROLL _Pragma("GCC unroll 8")
#define UNROLL_TWICE _Pragma("GCC unroll 2")

#if defined(__AVX2__)
#include "cpu/vec_avx2.h"
#elif defined(__aarch64__)
#include "cpu/vec_neon.h"
#else
#error "the vector kernels need AVX2 or NEON"
#endif

/* ((first * s + c[0]) * s + c[1]) * s + c[2] */
INLINE vec horner(vec first, vec s, const float c[3])
{
    UNROLL
    for (int i = 0; i < 3; i++)
        first = vec_add_product(vec_all(c[i]), first, s);
    return first;
}

/* A rational approximation, x P(x^2) / Q(x^2) of two quartics: a minimax fit on [-9, 9], where it
 * ends at exactly 1. It is off by 2e-8 before rounding and by 4e-7 after. Q's leading coefficient
 * is 1, to save a product. */
INLINE vec vec_tanh(vec x)
{
    static const float p[] = {0.017194476F, 26.4727459F, 4483.17334F, 171485.484F, 1281274.12F};
    static const float q[] = {1, 421.672272F, 33172.4531F, 598576.688F, 1281274.12F};
    x = vec_at_most(vec_at_least(x, vec_all(-9)), vec_all(9));
    const vec s = vec_mul(x, x);
    const vec above = horner(vec_add_product(vec_all(p[1]), s, vec_all(p[0])), s, p + 2);
    return vec_div(vec_mul(x, above), horner(vec_add(s, vec_all(q[1])), s, q + 2));
}

INLINE vec vec_activate(enum activation activation, vec z)
{
    const vec half = vec_all(0.5F);
    switch (activation) {
    case ACTIVATION_TANH:
        return vec_tanh(z);
    case ACTIVATION_RELU:
        return vec_at_least(z, vec_all(0));
    case ACTIVATION_SIGMOID:
        return vec_add_product(half, half, vec_tanh(vec_mul(half, z)));
    default:
        return z;
    }
}

INLINE vec times_slope(enum activation activation, vec delta, vec y)
{
    switch (activation) {
    case ACTIVATION_TANH:
        return vec_mul(delta, vec_sub_product(vec_all(1), y, y));
    case ACTIVATION_RELU:
        return vec_where_positive(y, delta);
    case ACTIVATION_SIGMOID:
        return vec_mul(delta, vec_sub_product(y, y, y));
    default:
        return delta;
    }
}

#endif

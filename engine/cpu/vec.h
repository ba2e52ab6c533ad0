/* Eight floats, in one AVX2 register or two NEON ones. Only the two headers below differ.
 * Pointers are aligned to a whole vector. */
#ifndef CPU_VEC_H
#define CPU_VEC_H

#include "support/portable.h"

enum {
    LANES = 8
};

#define INLINE static inline __attribute__((always_inline))

/* For a loop of up to 8 turns, whose count is a constant once its function is inlined. Given a
 * number, clang would unroll before it inlines, and leave the loop's arrays in memory. */
#ifdef __clang__
#define UNROLL _Pragma("clang loop unroll(full)")
#else
#define UNROLL _Pragma("GCC unroll 8")
#endif

#if defined(__AVX2__)
#include "cpu/vec_avx2.h"
#elif defined(__aarch64__)
#include "cpu/vec_neon.h"
#else
#error "the vector kernels need AVX2 or NEON"
#endif

/* tanh x = (e^2x - 1) / (e^2x + 1). Range reduction splits x into n ln(2) / 2 + g, with a whole n
 * and |g| <= 0.174, so that e^2x = 2^n e^2g. Then e^2g is nearly (g^2 + b g + a) / (g^2 - b g + a):
 * Pade's approximant, with a and b moved from 3 to even out the error. Both fractions share one
 * division.
 *
 * Adding `rounder` rounds a number to n, and leaves n + 127, the exponent of 2^n, in the lowest
 * bits. The result is within 3e-7 for every float. It is exactly 0 at 0, and exactly 1 from 10 on.
 */
INLINE vec vec_tanh(vec x)
{
    const vec rounder = vec_all(0x1.8p23F + 127), a = vec_all(3.007537F), b = vec_all(3.007518F);
    x = vec_at_most(vec_at_least(x, vec_all(-10)), vec_all(10));
    const vec rounded = vec_add_product(rounder, x, vec_all(2.88539008F));
    const vec g = vec_sub_product(x, vec_sub(rounded, rounder), vec_all(0.346573591F));
    const vec even = vec_add_product(a, g, g), power = vec_from_exponent(rounded);
    const vec above = vec_add_product(even, b, g), below = vec_sub_product(even, b, g);
    return vec_div(vec_product_sub(power, above, below), vec_add_product(below, power, above));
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

/* Eight floats, in one AVX2 register or two NEON ones. Only the two headers below differ.
 * Pointers are aligned to a whole vector. */
#ifndef CPU_VEC_H
#define CPU_VEC_H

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

#endif

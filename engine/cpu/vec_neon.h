/* vec.h for 64-bit Arm. vec_avx2.h says what each function does. */
#include <arm_neon.h>
#include <stddef.h>

typedef struct {
    float32x4_t low, high;
} vec;

INLINE vec vec_all(float x)
{
    return (vec){vdupq_n_f32(x), vdupq_n_f32(x)};
}

INLINE vec vec_load(const float *from)
{
    return (vec){vld1q_f32(from), vld1q_f32(from + 4)};
}

INLINE void vec_store(float *to, vec v)
{
    vst1q_f32(to, v.low);
    vst1q_f32(to + 4, v.high);
}

INLINE vec vec_add(vec a, vec b)
{
    return (vec){vaddq_f32(a.low, b.low), vaddq_f32(a.high, b.high)};
}

INLINE vec vec_sub(vec a, vec b)
{
    return (vec){vsubq_f32(a.low, b.low), vsubq_f32(a.high, b.high)};
}

INLINE vec vec_mul(vec a, vec b)
{
    return (vec){vmulq_f32(a.low, b.low), vmulq_f32(a.high, b.high)};
}

INLINE vec vec_div(vec a, vec b)
{
    return (vec){vdivq_f32(a.low, b.low), vdivq_f32(a.high, b.high)};
}

INLINE vec vec_sqrt(vec a)
{
    return (vec){vsqrtq_f32(a.low), vsqrtq_f32(a.high)};
}

INLINE vec vec_add_product(vec sum, vec a, vec b)
{
    return (vec){vfmaq_f32(sum.low, a.low, b.low), vfmaq_f32(sum.high, a.high, b.high)};
}

INLINE vec vec_sub_product(vec sum, vec a, vec b)
{
    return (vec){vfmsq_f32(sum.low, a.low, b.low), vfmsq_f32(sum.high, a.high, b.high)};
}

INLINE vec vec_at_least(vec x, vec bound)
{
    return (vec){vmaxq_f32(x.low, bound.low), vmaxq_f32(x.high, bound.high)};
}

INLINE vec vec_at_most(vec x, vec bound)
{
    return (vec){vminq_f32(x.low, bound.low), vminq_f32(x.high, bound.high)};
}

INLINE vec vec_where_positive(vec test, vec x)
{
    const float32x4_t zero = vdupq_n_f32(0);
    return (vec){vbslq_f32(vcgtq_f32(test.low, zero), x.low, zero),
                 vbslq_f32(vcgtq_f32(test.high, zero), x.high, zero)};
}

INLINE float vec_total(vec v)
{
    return vaddvq_f32(vaddq_f32(v.low, v.high));
}

INLINE vec vec_totals(const vec v[LANES])
{
    float32x4_t pairs[4];
    UNROLL
    for (size_t i = 0; i < 4; i++)
        pairs[i] = vpaddq_f32(vaddq_f32(v[2 * i].low, v[2 * i].high),
                              vaddq_f32(v[2 * i + 1].low, v[2 * i + 1].high));
    return (vec){vpaddq_f32(pairs[0], pairs[1]), vpaddq_f32(pairs[2], pairs[3])};
}

/* Three rounds of interleaving the first four vectors with the last four. */
INLINE void vec_transpose(vec v[LANES])
{
    UNROLL
    for (int round = 0; round < 3; round++) {
        vec mixed[LANES];
        UNROLL
        for (size_t i = 0; i < 4; i++) {
            const vec a = v[i], b = v[i + 4];
            mixed[2 * i] = (vec){vzip1q_f32(a.low, b.low), vzip2q_f32(a.low, b.low)};
            mixed[2 * i + 1] = (vec){vzip1q_f32(a.high, b.high), vzip2q_f32(a.high, b.high)};
        }
        UNROLL
        for (size_t i = 0; i < LANES; i++)
            v[i] = mixed[i];
    }
}

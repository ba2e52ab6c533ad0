/* vec.h for 64-bit Arm. vec_avx2.h says what each function does. */
#include <arm_neon.h>
#include <stdbool.h>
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

INLINE vec vec_estimate_inverse_sqrt(vec a)
{
    return (vec){vrsqrteq_f32(a.low), vrsqrteq_f32(a.high)};
}

INLINE vec vec_from_exponent(vec bits)
{
    return (vec){vreinterpretq_f32_u32(vshlq_n_u32(vreinterpretq_u32_f32(bits.low), 23)),
                 vreinterpretq_f32_u32(vshlq_n_u32(vreinterpretq_u32_f32(bits.high), 23))};
}

INLINE vec vec_add_product(vec sum, vec a, vec b)
{
    return (vec){vfmaq_f32(sum.low, a.low, b.low), vfmaq_f32(sum.high, a.high, b.high)};
}

INLINE vec vec_sub_product(vec sum, vec a, vec b)
{
    return (vec){vfmsq_f32(sum.low, a.low, b.low), vfmsq_f32(sum.high, a.high, b.high)};
}

INLINE vec vec_product_sub(vec a, vec b, vec c)
{
    return vec_add_product((vec){vnegq_f32(c.low), vnegq_f32(c.high)}, a, b);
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

/* As four blocks of 4 by 4, each by two rounds of interleaving. */
INLINE void vec_transpose(const float *from, size_t from_stride, float *to, size_t to_stride)
{
    UNROLL
    for (size_t block = 0; block < 4; block++) {
        const size_t row = block % 2 * 4, column = block / 2 * 4;
        float32x4_t v[4];
        UNROLL
        for (size_t i = 0; i < 4; i++)
            v[i] = vld1q_f32(from + (row + i) * from_stride + column);
        const float32x4_t a = vzip1q_f32(v[0], v[2]), b = vzip1q_f32(v[1], v[3]);
        const float32x4_t c = vzip2q_f32(v[0], v[2]), d = vzip2q_f32(v[1], v[3]);
        float *corner = to + column * to_stride + row;
        vst1q_f32(corner, vzip1q_f32(a, b));
        vst1q_f32(corner + to_stride, vzip2q_f32(a, b));
        vst1q_f32(corner + 2 * to_stride, vzip1q_f32(c, d));
        vst1q_f32(corner + 3 * to_stride, vzip2q_f32(c, d));
    }
}

/* A tile's sums take 16 of the 32 registers, which keeps even four FMA units busy. Four rows of a
 * take 4 more, each with four scalars, and the rest hold rows of b that are loaded ahead. */
#define TILE_SUMS 8
#define TILE_VECTORS 2
#define TILE_DEPTH 4

/* NEON multiplies by any lane of a register, so one load can fetch four scalars. */
typedef struct {
    bool is_alone;
    float alone;
    float32x4_t four;
    size_t lane;
} scalar;

INLINE scalar scalar_from(const float *floats, size_t count, size_t i)
{
    if (count % 4 != 0)
        return (scalar){.is_alone = true, .alone = floats[i]};
    return (scalar){.four = vld1q_f32(floats + i / 4 * 4), .lane = i % 4};
}

INLINE vec vec_times(scalar a, vec b)
{
    const float x = a.is_alone ? a.alone : a.four[a.lane];
    return (vec){vmulq_n_f32(b.low, x), vmulq_n_f32(b.high, x)};
}

/* Without `volatile`, GCC moves all of a turn's loads to its start, and runs out of registers. */
#define FMLA(sum, b, a, lane)                                                                      \
    __asm__ volatile("fmla %0.4s, %1.4s, %2.s[" #lane "]" : "+w"(sum) : "w"(b), "w"(a))

INLINE float32x4_t accumulate_half(float32x4_t sum, scalar a, float32x4_t b)
{
    if (a.is_alone)
        FMLA(sum, b, a.alone, 0);
    else if (a.lane == 0)
        FMLA(sum, b, a.four, 0);
    else if (a.lane == 1)
        FMLA(sum, b, a.four, 1);
    else if (a.lane == 2)
        FMLA(sum, b, a.four, 2);
    else
        FMLA(sum, b, a.four, 3);
    return sum;
}

INLINE vec vec_accumulate(vec sum, scalar a, vec b)
{
    return (vec){accumulate_half(sum.low, a, b.low), accumulate_half(sum.high, a, b.high)};
}

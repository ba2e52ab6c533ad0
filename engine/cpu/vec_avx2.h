/* vec.h for x86-64. */
#include <immintrin.h>

typedef __m256 vec;

INLINE vec vec_all(float x)
{
    return _mm256_set1_ps(x);
}

INLINE vec vec_load(const float *from)
{
    return _mm256_load_ps(from);
}

INLINE void vec_store(float *to, vec v)
{
    _mm256_store_ps(to, v);
}

INLINE vec vec_add(vec a, vec b)
{
    return _mm256_add_ps(a, b);
}

INLINE vec vec_sub(vec a, vec b)
{
    return _mm256_sub_ps(a, b);
}

INLINE vec vec_mul(vec a, vec b)
{
    return _mm256_mul_ps(a, b);
}

INLINE vec vec_div(vec a, vec b)
{
    return _mm256_div_ps(a, b);
}

INLINE vec vec_sqrt(vec a)
{
    return _mm256_sqrt_ps(a);
}

/* About 1 / sqrt(a), to 8 bits or more. */
INLINE vec vec_estimate_inverse_sqrt(vec a)
{
    return _mm256_rsqrt_ps(a);
}

/* The float whose sign and exponent are the lowest 9 bits of `bits`. */
INLINE vec vec_from_exponent(vec bits)
{
    return _mm256_castsi256_ps(_mm256_slli_epi32(_mm256_castps_si256(bits), 23));
}

/* sum + a * b */
INLINE vec vec_add_product(vec sum, vec a, vec b)
{
    return _mm256_fmadd_ps(a, b, sum);
}

/* sum - a * b */
INLINE vec vec_sub_product(vec sum, vec a, vec b)
{
    return _mm256_fnmadd_ps(a, b, sum);
}

/* a * b - c */
INLINE vec vec_product_sub(vec a, vec b, vec c)
{
    return _mm256_fmsub_ps(a, b, c);
}

/* Both keep a NaN in `x`. */
INLINE vec vec_at_least(vec x, vec bound)
{
    return _mm256_max_ps(bound, x);
}

INLINE vec vec_at_most(vec x, vec bound)
{
    return _mm256_min_ps(bound, x);
}

/* x where test > 0, and 0 elsewhere. */
INLINE vec vec_where_positive(vec test, vec x)
{
    return _mm256_and_ps(_mm256_cmp_ps(test, _mm256_setzero_ps(), _CMP_GT_OQ), x);
}

INLINE float vec_total(vec v)
{
    __m128 sum = _mm_add_ps(_mm256_castps256_ps128(v), _mm256_extractf128_ps(v, 1));
    sum = _mm_add_ps(sum, _mm_movehl_ps(sum, sum));
    return _mm_cvtss_f32(_mm_add_ss(sum, _mm_movehdup_ps(sum)));
}

/* Lane i is the total of v[i]. */
INLINE vec vec_totals(const vec v[LANES])
{
    vec pairs[4], fours[2];
    UNROLL
    for (size_t i = 0; i < 4; i++)
        pairs[i] = vec_add(_mm256_unpacklo_ps(v[2 * i], v[2 * i + 1]),
                           _mm256_unpackhi_ps(v[2 * i], v[2 * i + 1]));
    UNROLL
    for (size_t i = 0; i < 2; i++)
        fours[i] = vec_add(_mm256_shuffle_ps(pairs[2 * i], pairs[2 * i + 1], 0x44),
                           _mm256_shuffle_ps(pairs[2 * i], pairs[2 * i + 1], 0xEE));
    return vec_add(_mm256_permute2f128_ps(fours[0], fours[1], 0x20),
                   _mm256_permute2f128_ps(fours[0], fours[1], 0x31));
}

/* Transposes a block of 8 by 8. Loading the halves of a register from rows four apart leaves only
 * shuffles within a half, which are the cheap ones. */
INLINE void vec_transpose(const float *from, size_t from_stride, float *to, size_t to_stride)
{
    UNROLL
    for (size_t half = 0; half < 2; half++, from += 4, to += 4 * to_stride) {
        vec v[4];
        UNROLL
        for (size_t i = 0; i < 4; i++)
            v[i] = _mm256_insertf128_ps(_mm256_castps128_ps256(_mm_load_ps(from + i * from_stride)),
                                        _mm_load_ps(from + (i + 4) * from_stride), 1);
        const vec a = _mm256_unpacklo_ps(v[0], v[1]), b = _mm256_unpacklo_ps(v[2], v[3]);
        const vec c = _mm256_unpackhi_ps(v[0], v[1]), d = _mm256_unpackhi_ps(v[2], v[3]);
        vec_store(to, _mm256_shuffle_ps(a, b, 0x44));
        vec_store(to + to_stride, _mm256_shuffle_ps(a, b, 0xEE));
        vec_store(to + 2 * to_stride, _mm256_shuffle_ps(c, d, 0x44));
        vec_store(to + 3 * to_stride, _mm256_shuffle_ps(c, d, 0xEE));
    }
}

/* The rest is for matrix products. */

#define TILE_SUMS 12   /* The most vectors in a tile. Four registers are left for its operands. */
#define TILE_VECTORS 4 /* The most side by side. */
#define TILE_DEPTH 2   /* Outer products in one turn of the inner loop. */

/* One float, ready to multiply vectors by. */
typedef vec scalar;

/* floats[i], where i is a constant, and so is the count of floats that are all about to be used. */
INLINE scalar scalar_from(const float *floats, size_t count, size_t i)
{
    (void)count;
    return vec_all(floats[i]);
}

INLINE vec vec_times(scalar a, vec b)
{
    return vec_mul(a, b);
}

/* sum + a * b, in the sum's own register. Given an intrinsic, GCC moves a tile's sums from register
 * to register, and then runs out of them. */
INLINE vec vec_accumulate(vec sum, scalar a, vec b)
{
    __asm__("vfmadd231ps %2, %1, %0" : "+x"(sum) : "x"(a), "x"(b));
    return sum;
}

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

INLINE void vec_transpose(vec v[LANES])
{
    vec pairs[LANES], fours[LANES];
    UNROLL
    for (size_t i = 0; i < LANES; i += 2) {
        pairs[i] = _mm256_unpacklo_ps(v[i], v[i + 1]);
        pairs[i + 1] = _mm256_unpackhi_ps(v[i], v[i + 1]);
    }
    UNROLL
    for (size_t i = 0; i < LANES; i += 2) {
        const size_t from = i / 4 * 4 + i % 4 / 2;
        fours[i] = _mm256_shuffle_ps(pairs[from], pairs[from + 2], 0x44);
        fours[i + 1] = _mm256_shuffle_ps(pairs[from], pairs[from + 2], 0xEE);
    }
    UNROLL
    for (size_t i = 0; i < 4; i++) {
        v[i] = _mm256_permute2f128_ps(fours[i], fours[i + 4], 0x20);
        v[i + 4] = _mm256_permute2f128_ps(fours[i], fours[i + 4], 0x31);
    }
}

/* A compiler may not reorder a sum, so each here is kept in the lanes of several vectors, which
 * also hides the latency of an addition. Vectors of 16 bytes are what NEON and SSE2 both have. */
#include "train/vectors.h"

#include <string.h>

#define FLOAT_RUN 256

typedef double doubles __attribute__((vector_size(2 * sizeof(double))));
typedef float floats __attribute__((vector_size(4 * sizeof(float))));

static doubles load_doubles(const double *values)
{
    doubles loaded;
    memcpy(&loaded, values, sizeof loaded);
    return loaded;
}

static floats load_floats(const float *values)
{
    floats loaded;
    memcpy(&loaded, values, sizeof loaded);
    return loaded;
}

static doubles widen(const float *values)
{
    return (doubles){values[0], values[1]};
}

static double sum_of(doubles lanes)
{
    return lanes[0] + lanes[1];
}

double vector_dot(const float *a, const double *b, size_t count)
{
    doubles sums[4] = {0};
    size_t i = 0;
    for (; i + 8 <= count; i += 8) {
        sums[0] += widen(a + i) * load_doubles(b + i);
        sums[1] += widen(a + i + 2) * load_doubles(b + i + 2);
        sums[2] += widen(a + i + 4) * load_doubles(b + i + 4);
        sums[3] += widen(a + i + 6) * load_doubles(b + i + 6);
    }
    double sum = sum_of(sums[0] + sums[1] + (sums[2] + sums[3]));
    for (; i < count; i++)
        sum += a[i] * b[i];
    return sum;
}

/* Its sums are short, so it has fewer lanes. */
double vector_dot_doubles(const double *a, const double *b, size_t count)
{
    doubles sums[2] = {0};
    size_t i = 0;
    for (; i + 4 <= count; i += 4) {
        sums[0] += load_doubles(a + i) * load_doubles(b + i);
        sums[1] += load_doubles(a + i + 2) * load_doubles(b + i + 2);
    }
    double sum = sum_of(sums[0] + sums[1]);
    for (; i < count; i++)
        sum += a[i] * b[i];
    return sum;
}

double vector_dot_roughly(const float *a, const float *b, size_t count)
{
    double sum = 0;
    size_t i = 0;
    while (i + 16 <= count) {
        floats sums[4] = {0};
        for (const size_t end = count - i < FLOAT_RUN ? count : i + FLOAT_RUN; i + 16 <= end;
             i += 16) {
            sums[0] += load_floats(a + i) * load_floats(b + i);
            sums[1] += load_floats(a + i + 4) * load_floats(b + i + 4);
            sums[2] += load_floats(a + i + 8) * load_floats(b + i + 8);
            sums[3] += load_floats(a + i + 12) * load_floats(b + i + 12);
        }
        const floats all = sums[0] + sums[1] + (sums[2] + sums[3]);
        sum += all[0] + all[1] + (all[2] + all[3]);
    }
    for (; i < count; i++)
        sum += a[i] * b[i];
    return sum;
}

void vector_add_scaled(double *sums, double factor, const float *a, size_t count)
{
    size_t i = 0;
    for (; i + 2 <= count; i += 2) {
        const doubles sum = load_doubles(sums + i) + factor * widen(a + i);
        memcpy(sums + i, &sum, sizeof sum);
    }
    if (i < count)
        sums[i] += factor * a[i];
}

void vector_multiply(double *products, const float *a, const double *b, size_t count)
{
    size_t i = 0;
    for (; i + 2 <= count; i += 2) {
        const doubles product = widen(a + i) * load_doubles(b + i);
        memcpy(products + i, &product, sizeof product);
    }
    if (i < count)
        products[i] = a[i] * b[i];
}

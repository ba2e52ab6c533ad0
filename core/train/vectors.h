/* The inner loops of the linear fits, written so that any processor does them in vectors. Their
 * results do not depend on the processor. */
#ifndef TRAIN_VECTORS_H
#define TRAIN_VECTORS_H

#include <stddef.h>

/* The sum of a[i] * b[i]. */
double vector_dot(const float *a, const double *b, size_t count);
double vector_dot_doubles(const double *a, const double *b, size_t count);

/* The same for two columns of floats, which is twice as fast. Each run of 256 products is summed in
 * floats, so the result is good to about six digits. */
double vector_dot_roughly(const float *a, const float *b, size_t count);

/* sums[i] += factor * a[i] */
void vector_add_scaled(double *sums, double factor, const float *a, size_t count);

/* products[i] = a[i] * b[i] */
void vector_multiply(double *products, const float *a, const double *b, size_t count);

#endif

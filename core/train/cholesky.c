#include "train/cholesky.h"

#include <math.h>

#include "train/vectors.h"

void cholesky_factorise(double *matrix, size_t size, double ridge)
{
    for (size_t i = 0; i < size; i++) {
        double *row = matrix + i * size;
        for (size_t j = 0; j <= i; j++) {
            const double *above = matrix + j * size;
            const double sum = row[j] - vector_dot_doubles(row, above, j);
            row[j] = j < i ? sum / above[j] : sqrt(fmax(sum, 0) + ridge);
        }
    }
}

void cholesky_solve(const double *factor, size_t size, double *values)
{
    for (size_t i = 0; i < size; i++)
        values[i] =
            (values[i] - vector_dot_doubles(factor + i * size, values, i)) / factor[i * size + i];
    for (size_t i = size; i-- > 0;) {
        values[i] /= factor[i * size + i];
        for (size_t k = 0; k < i; k++)
            values[k] -= factor[i * size + k] * values[i];
    }
}

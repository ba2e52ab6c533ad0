/* Matrix products on vectors. Matrices have padded rows, as stride_of() lays them out. */
#ifndef CPU_PRODUCT_H
#define CPU_PRODUCT_H

#include <stdbool.h>
#include <stddef.h>

enum {
    STRIP_DEPTH = 128 /* So many rows of b stay in the first-level cache while a goes by. */
};

/* c[rows][columns] = a[rows][depth] * b[depth][columns] */
struct product {
    size_t rows, columns, depth;
    float *c;
    const float *a, *b;
    bool a_transposed; /* a is stored as [depth][rows]. */

    bool adds;           /* Adds the result to what c holds. */
    const float *biases; /* Optional, with a plain a and instead of `adds`. Added to every row. */

    /* Optional, with biases or a transposed a. Picks a's stored rows out of a larger matrix, which
     * spares copying them. */
    const unsigned *a_rows;
    /* Optional, with a_rows and biases: as many other rows, to fetch into the cache meanwhile. */
    const unsigned *upcoming;

    /* Optional, with none of the above and a depth up to STRIP_DEPTH. Then c holds outputs of tanh.
     * Each is replaced by the result times tanh's slope there, and c's rows are added to
     * column_sums. */
    float *column_sums;
};

void multiply(const struct product *product);

/* results[i * result_stride] = the dot product of `vector` and row i of matrix[count][width]. */
void dot_rows(const float *vector, const float *matrix, size_t count, size_t width, float *results,
              size_t result_stride);

/* to[columns][rows] from from[rows][columns]. `to` needs room for stride_of(columns) rows. */
void transpose(const float *from, size_t rows, size_t columns, float *to);

#endif

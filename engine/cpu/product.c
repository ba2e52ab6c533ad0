/* A register-blocked matrix product, like a BLIS micro-kernel. A tile of the result stays in
 * registers while the loop over the depth adds one outer product after another to it. A tile is up
 * to 8 rows tall or 3 vectors wide, and a strip is a column of tiles. The operands are small and
 * already padded, so they are not packed first as a BLAS would. */
#include "cpu/product.h"

#include "cpu/vec.h"
#include "graph/graph.h"
#include "support/support.h"

/* A strip of b this deep stays in the first-level cache while every row of a goes by. */
enum {
    STRIP_DEPTH = 256
};

enum {
    MAX_TILE_ROWS = 8,
    MAX_TILE_VECTORS = 3
};

/* Makes the compiler step a pointer as written. Left alone, it works out an offset for every row
 * beforehand, and has to keep them on the stack. */
#define KEEP_POINTER(pointer) __asm__("" : "+r"(pointer))

/* A few columns of a product, over a part of its depth. The pointers move down as rows get done. */
struct strip {
    float *c;
    const float *a, *b, *start;
    size_t stride, a_stride, start_stride;
    size_t rows, depth;
};

/* Works out the strip's next `height` rows in registers. Every argument but the strip is a
 * constant where this is inlined, so the inner loops unroll to nothing but loads and FMAs. */
INLINE void multiply_tile(struct strip *strip, bool transposed, size_t height, size_t vectors)
{
    const size_t down = transposed ? 1 : strip->a_stride, along = transposed ? strip->a_stride : 1;
    vec sums[MAX_TILE_ROWS][MAX_TILE_VECTORS];
    UNROLL
    for (size_t r = 0; r < height; r++, strip->start += strip->start_stride) {
        KEEP_POINTER(strip->start);
        UNROLL
        for (size_t v = 0; v < vectors; v++)
            sums[r][v] = vec_load(strip->start + v * LANES);
    }
    const float *a = strip->a, *b = strip->b;
    UNROLL_TWICE
    for (size_t k = strip->depth; k > 0; k--, a += along, b += strip->stride) {
        vec right[MAX_TILE_VECTORS];
        UNROLL
        for (size_t v = 0; v < vectors; v++)
            right[v] = vec_load(b + v * LANES);
        UNROLL
        for (size_t r = 0; r < height; r++) {
            const vec left = vec_all(a[r * down]);
            UNROLL
            for (size_t v = 0; v < vectors; v++)
                sums[r][v] = vec_add_product(sums[r][v], left, right[v]);
        }
    }
    UNROLL
    for (size_t r = 0; r < height; r++, strip->c += strip->stride) {
        KEEP_POINTER(strip->c);
        UNROLL
        for (size_t v = 0; v < vectors; v++)
            vec_store(strip->c + v * LANES, sums[r][v]);
    }
    strip->a += height * down;
    strip->rows -= height;
}

/* The FMA units need at least eight sums in flight, and the registers hold twelve. */
INLINE void multiply_strip(struct strip strip, bool transposed, size_t vectors)
{
    while (vectors == 1 && strip.rows >= 8)
        multiply_tile(&strip, transposed, 8, vectors);
    while (vectors == 2 && strip.rows >= 6 && strip.rows != 8)
        multiply_tile(&strip, transposed, 6, vectors);
    while (strip.rows >= 4)
        multiply_tile(&strip, transposed, 4, vectors);
    if (strip.rows >= 2)
        multiply_tile(&strip, transposed, 2, vectors);
    if (strip.rows == 1)
        multiply_tile(&strip, transposed, 1, vectors);
}

/* Kept out of line: with all six in one function, the compiler runs out of registers. */
#define STRIP_KERNEL(name, transposed, vectors)                                                    \
    __attribute__((noinline)) static void name(const struct strip *strip)                          \
    {                                                                                              \
        multiply_strip(*strip, transposed, vectors);                                               \
    }
STRIP_KERNEL(plain_1, false, 1)
STRIP_KERNEL(plain_2, false, 2)
STRIP_KERNEL(plain_3, false, 3)
STRIP_KERNEL(transposed_1, true, 1)
STRIP_KERNEL(transposed_2, true, 2)
STRIP_KERNEL(transposed_3, true, 3)

static void (*const strip_kernels[2][MAX_TILE_VECTORS])(const struct strip *) = {
    {plain_1, plain_2, plain_3},
    {transposed_1, transposed_2, transposed_3},
};

static struct strip strip_at(const struct product *product, size_t column, size_t k)
{
    static _Alignas(sizeof(vec)) const float zeros[MAX_TILE_VECTORS * LANES];
    struct strip strip = {
        .c = product->c + column,
        .start = zeros,
        .stride = stride_of(product->columns),
        .a_stride = stride_of(product->a_transposed ? product->rows : product->depth),
        .rows = product->rows,
        .depth = smaller(STRIP_DEPTH, product->depth - k),
    };
    strip.a = product->a + (product->a_transposed ? k * strip.a_stride : k);
    strip.b = product->b + k * strip.stride + column;
    if (k > 0) {
        strip.start = strip.c;
        strip.start_stride = strip.stride;
    } else if (product->start) {
        strip.start = product->start + column;
        strip.start_stride = product->start_stride;
    }
    return strip;
}

void multiply(const struct product *product)
{
    const size_t vectors = divide_up(product->columns, LANES);
    for (size_t k = 0; k < product->depth; k += STRIP_DEPTH) {
        for (size_t done = 0; done < vectors;) {
            const size_t left = vectors - done, width = left <= MAX_TILE_VECTORS ? left : 2;
            const struct strip strip = strip_at(product, done * LANES, k);
            strip_kernels[product->a_transposed][width - 1](&strip);
            done += width;
        }
    }
}

INLINE void sum_lanewise(const float *vector, const float *matrix, size_t width, size_t count,
                         vec *sums)
{
    const size_t stride = stride_of(width);
    UNROLL
    for (size_t r = 0; r < count; r++)
        sums[r] = vec_all(0);
    for (size_t k = 0; k < width; k += LANES) {
        const vec x = vec_load(vector + k);
        UNROLL
        for (size_t r = 0; r < count; r++)
            sums[r] = vec_add_product(sums[r], x, vec_load(matrix + r * stride + k));
    }
}

void dot_rows(const float *vector, const float *matrix, size_t count, size_t width, float *results,
              size_t result_stride)
{
    vec sums[LANES];
    size_t row = 0;
    for (; row + LANES <= count; row += LANES) {
        sum_lanewise(vector, matrix + row * stride_of(width), width, LANES, sums);
        _Alignas(sizeof(vec)) float totals[LANES];
        vec_store(result_stride == 1 ? results + row : totals, vec_totals(sums));
        if (result_stride != 1) {
            UNROLL
            for (size_t r = 0; r < LANES; r++)
                results[(row + r) * result_stride] = totals[r];
        }
    }
    for (; row < count; row++) {
        sum_lanewise(vector, matrix + row * stride_of(width), width, 1, sums);
        results[row * result_stride] = vec_total(sums[0]);
    }
}

void transpose(const float *from, size_t rows, size_t columns, float *to)
{
    const size_t from_stride = stride_of(columns), to_stride = stride_of(rows);
    for (size_t row = 0; row < rows; row += LANES) {
        for (size_t column = 0; column < columns; column += LANES) {
            vec block[LANES];
            UNROLL
            for (size_t r = 0; r < LANES; r++)
                block[r] =
                    row + r < rows ? vec_load(from + (row + r) * from_stride + column) : vec_all(0);
            vec_transpose(block);
            UNROLL
            for (size_t c = 0; c < LANES; c++)
                vec_store(to + (column + c) * to_stride + row, block[c]);
        }
    }
}

/* A register-blocked matrix product, like a BLIS micro-kernel. A tile of the result stays in
 * registers while the loop over the depth adds one outer product after another to it. A strip is a
 * column of tiles. Each instruction set's header says how large a tile its registers hold. The
 * operands are small and already padded, so they are not packed first as a BLAS would. */
#include "cpu/product.h"

#include "cpu/vec.h"
#include "graph/graph.h"
#include "support/support.h"

enum {
    MAX_TILE_ROWS = 8,
    LINE_FLOATS = CACHE_LINE / sizeof(float)
};

/* Makes the compiler step a pointer as written. Left alone, it works out an offset for every row
 * beforehand, and has to keep them on the stack. */
#define KEEP_POINTER(pointer) __asm__("" : "+r"(pointer))

/* A few columns of a product, over a part of its depth. The pointers move down as rows get done. */
struct strip {
    float *c, *column_sums;
    const float *a, *b, *start;
    const unsigned *a_rows, *upcoming;
    size_t stride, a_stride, start_stride;
    size_t rows, depth;
};

/* How a kernel finds the elements of a. */
enum form {
    PLAIN,
    TRANSPOSED,
    PICKED_TRANSPOSED, /* With a_rows, which the plain form looks up outside its inner loop. */
    FORMS
};

/* The functions that take a tile are inlined with constants for its form, height and vectors. So
 * their loops unroll to nothing but loads and FMAs, and the sums are registers. */
struct tile {
    enum form form;
    size_t height, vectors;
};

/* The stored rows of a that are in use: one for each row of the tile, or the next for transposed.
 */
struct cursor {
    const float *a[MAX_TILE_ROWS], *b;
    size_t k;
};

/* Adds `depth` outer products. The shorter of a's column and b's row is held in registers while the
 * other goes by, which is what lets twelve sums fit in sixteen registers. */
INLINE void add_outer_products(struct tile tile, vec sums[][TILE_VECTORS],
                               const struct strip *strip, struct cursor *at, size_t depth)
{
    const bool is_wide = tile.vectors > tile.height;
    const size_t longer = larger(tile.height, tile.vectors);
    const size_t shorter = smaller(tile.height, tile.vectors);
    UNROLL
    for (size_t k = 0; k < depth; k++, at->b += strip->stride) {
        const float *column = at->a[0];
        if (tile.form == PICKED_TRANSPOSED)
            column += strip->a_rows[at->k + k] * strip->a_stride;
        else if (tile.form == TRANSPOSED)
            at->a[0] += strip->a_stride;
        UNROLL
        for (size_t i = 0; i < longer; i++) {
            UNROLL
            for (size_t j = 0; j < shorter; j++) {
                const size_t r = is_wide ? j : i, v = is_wide ? i : j;
                const vec left = tile.form == PLAIN ? vec_all_from(at->a[r] + at->k, depth, k)
                                                    : vec_all_from(column, tile.height, r);
                sums[r][v] = vec_accumulate(sums[r][v], left, vec_load(at->b + v * LANES));
            }
        }
    }
    at->k += depth;
}

INLINE void prefetch_rows(struct strip *strip, size_t count)
{
    for (size_t r = 0; r < count; r++) {
        const float *row = strip->a + *strip->upcoming++ * strip->a_stride;
        for (size_t i = 0; i < strip->depth; i += LINE_FLOATS)
            __builtin_prefetch(row + i, 0, 2);
    }
}

INLINE struct cursor start_rows(struct tile tile, struct strip *strip)
{
    struct cursor at = {.a[0] = strip->a, .b = strip->b};
    if (tile.form != PLAIN) {
        strip->a += tile.height;
    } else if (strip->a_rows) {
        UNROLL
        for (size_t r = 0; r < tile.height; r++)
            at.a[r] = strip->a + *strip->a_rows++ * strip->a_stride;
        if (strip->upcoming)
            prefetch_rows(strip, tile.height);
    } else {
        UNROLL
        for (size_t r = 0; r < tile.height; r++, strip->a += strip->a_stride)
            at.a[r] = strip->a;
    }
    return at;
}

INLINE void store_through_tanh(struct tile tile, vec sums[][TILE_VECTORS], struct strip *strip)
{
    /* As a plain constant, this would be loaded early and take the inner loop's last register. */
    static const volatile float one = 1;
    const vec ones = vec_all(one);
    UNROLL
    for (size_t v = 0; v < tile.vectors; v++) {
        vec total = vec_load(strip->column_sums + v * LANES);
        float *c = strip->c + v * LANES;
        UNROLL
        for (size_t r = 0; r < tile.height; r++, c += strip->stride) {
            KEEP_POINTER(c);
            const vec y = vec_load(c), delta = vec_mul(sums[r][v], vec_sub_product(ones, y, y));
            vec_store(c, delta);
            total = vec_add(total, delta);
        }
        vec_store(strip->column_sums + v * LANES, total);
    }
    strip->c += tile.height * strip->stride;
}

INLINE void multiply_tile(struct tile tile, struct strip *strip)
{
    struct cursor at = start_rows(tile, strip);
    vec sums[MAX_TILE_ROWS][TILE_VECTORS];
    UNROLL
    for (size_t r = 0; r < tile.height; r++, strip->start += strip->start_stride) {
        KEEP_POINTER(strip->start);
        UNROLL
        for (size_t v = 0; v < tile.vectors; v++)
            sums[r][v] = vec_load(strip->start + v * LANES);
    }
    while (at.k + TILE_DEPTH <= strip->depth)
        add_outer_products(tile, sums, strip, &at, TILE_DEPTH);
    while (at.k < strip->depth)
        add_outer_products(tile, sums, strip, &at, 1);
    strip->rows -= tile.height;
    if (tile.form == PLAIN && strip->column_sums) {
        store_through_tanh(tile, sums, strip);
        return;
    }
    UNROLL
    for (size_t r = 0; r < tile.height; r++, strip->c += strip->stride) {
        KEEP_POINTER(strip->c);
        UNROLL
        for (size_t v = 0; v < tile.vectors; v++)
            vec_store(strip->c + v * LANES, sums[r][v]);
    }
}

/* A low tile has too few sums in flight to keep the FMA units busy. So four rows are taken as two
 * and two rather than three and one, and eight as four and four rather than six and two. */
INLINE void multiply_strip(struct strip strip, enum form form, size_t vectors)
{
    const size_t tallest = smaller(TILE_SUMS / vectors, MAX_TILE_ROWS);
    const size_t awkward = tallest % 3 == 0 ? tallest / 3 * 4 : 0;
    while (strip.rows >= tallest && strip.rows != awkward)
        multiply_tile((struct tile){form, tallest, vectors}, &strip);
    while (tallest > 4 && strip.rows >= 4)
        multiply_tile((struct tile){form, 4, vectors}, &strip);
    while (strip.rows >= 2)
        multiply_tile((struct tile){form, 2, vectors}, &strip);
    if (strip.rows == 1)
        multiply_tile((struct tile){form, 1, vectors}, &strip);
}

/* Kept out of line: with all of them in one function, the compiler runs out of registers. */
#define STRIP_KERNEL(name, form, vectors)                                                          \
    __attribute__((noinline)) static void name(const struct strip *strip)                          \
    {                                                                                              \
        multiply_strip(*strip, form, vectors);                                                     \
    }
#define STRIP_KERNELS(vectors)                                                                     \
    STRIP_KERNEL(plain_##vectors, PLAIN, vectors)                                                  \
    STRIP_KERNEL(transposed_##vectors, TRANSPOSED, vectors)                                        \
    STRIP_KERNEL(picked_transposed_##vectors, PICKED_TRANSPOSED, vectors)
STRIP_KERNELS(1)
STRIP_KERNELS(2)
#if TILE_VECTORS == 4
STRIP_KERNELS(3)
STRIP_KERNELS(4)
#endif

static void (*const strip_kernels[TILE_VECTORS][FORMS])(const struct strip *) = {
    {plain_1, transposed_1, picked_transposed_1},
    {plain_2, transposed_2, picked_transposed_2},
#if TILE_VECTORS == 4
    {plain_3, transposed_3, picked_transposed_3},
    {plain_4, transposed_4, picked_transposed_4},
#endif
};

static struct strip strip_at(const struct product *product, enum form form, size_t column, size_t k)
{
    static _Alignas(sizeof(vec)) const float zeros[TILE_VECTORS * LANES];
    struct strip strip = {
        .c = product->c + column,
        .column_sums = product->column_sums ? product->column_sums + column : NULL,
        .a = product->a,
        .start = zeros,
        .a_rows = product->a_rows,
        .upcoming = column == 0 ? product->upcoming : NULL,
        .stride = stride_of(product->columns),
        .a_stride = stride_of(form == PLAIN ? product->depth : product->rows),
        .rows = product->rows,
        .depth = smaller(STRIP_DEPTH, product->depth - k),
    };
    if (form == PICKED_TRANSPOSED)
        strip.a_rows += k;
    else
        strip.a += form == TRANSPOSED ? k * strip.a_stride : k;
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
    enum form form = PLAIN;
    if (product->a_transposed)
        form = product->a_rows ? PICKED_TRANSPOSED : TRANSPOSED;
    const size_t vectors = divide_up(product->columns, LANES);
    for (size_t k = 0; k < product->depth; k += STRIP_DEPTH) {
        for (size_t done = 0; done < vectors;) {
            /* A strip of one vector is the slowest, so five are taken as three and two. */
            const size_t left = vectors - done;
            const size_t width = smaller(left == 5 ? 3 : left, TILE_VECTORS);
            const struct strip strip = strip_at(product, form, done * LANES, k);
            strip_kernels[width - 1][form](&strip);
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
        /* Rows beyond the last are zero. */
        const size_t count = smaller(LANES, rows - row);
        for (size_t column = 0; column < columns; column += LANES) {
            const float *block = from + row * from_stride + column;
            if (count == LANES) {
                vec_transpose(block, from_stride, to + column * to_stride + row, to_stride);
                continue;
            }
            _Alignas(sizeof(vec)) float padded[LANES * LANES];
            UNROLL
            for (size_t r = 0; r < LANES; r++)
                vec_store(padded + r * LANES,
                          r < count ? vec_load(block + r * from_stride) : vec_all(0));
            vec_transpose(padded, LANES, to + column * to_stride + row, to_stride);
        }
    }
}

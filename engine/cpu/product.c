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

/* The kinds of product that have kernels of their own. */
enum form {
    PLAIN,
    STARTED, /* Plain, with a start and perhaps with a_rows. */
    TRANSPOSED,
    PICKED, /* Transposed, with a_rows. */
    FORMS
};

/* The functions that take a tile are inlined with constants for all of it, and for any `stage` and
 * `depth`. So their loops unroll to nothing but loads and FMAs, and the sums are registers. */
struct tile {
    enum form form;
    size_t height, vectors;
};

/* The first outer product also starts the sums, and the last also stores them. Loading or storing a
 * whole tile in one go would leave the FMA units idle, for a tenth of the time at a depth of 32. */
enum stage {
    FIRST,
    MIDDLE,
    LAST
};

/* Where a tile has got to. a[r] starts its row r. If a is transposed, there is only a[0]. */
struct cursor {
    const float *a[MAX_TILE_ROWS], *b;
    size_t k;
};

INLINE bool is_transposed(enum form form)
{
    return form == TRANSPOSED || form == PICKED;
}

INLINE float *next_result(struct strip *strip)
{
    KEEP_POINTER(strip->c);
    float *row = strip->c;
    strip->c += strip->stride;
    return row;
}

INLINE const float *next_start(struct strip *strip)
{
    KEEP_POINTER(strip->start);
    const float *row = strip->start;
    strip->start += strip->start_stride;
    return row;
}

/* Adds the outer product of a column of a and a row of b. The shorter of the two is held in
 * registers while the other goes by, which is what lets twelve sums fit in sixteen registers. This
 * is number k of `depth` that are taken together, so that NEON can load their scalars at once. */
INLINE void add_outer_product(struct tile tile, vec sums[][TILE_VECTORS], struct strip *strip,
                              const struct cursor *at, enum stage stage, size_t depth, size_t k)
{
    const bool is_wide = tile.vectors > tile.height;
    const bool loads = stage == FIRST && tile.form == STARTED;
    const size_t longer = larger(tile.height, tile.vectors);
    const size_t shorter = smaller(tile.height, tile.vectors);
    const float *column = at->a[0];
    if (tile.form == PICKED)
        column += strip->a_rows[at->k + k] * strip->a_stride;
    const float *starts[MAX_TILE_ROWS];
    float *results[MAX_TILE_ROWS];
    scalar left[MAX_TILE_ROWS];
    vec right[TILE_VECTORS];
    UNROLL
    for (size_t i = 0; i < longer; i++) {
        UNROLL
        for (size_t j = 0; j < shorter; j++) {
            const size_t r = is_wide ? j : i, v = is_wide ? i : j;
            if (v == 0) {
                left[r] = is_transposed(tile.form) ? scalar_from(column, tile.height, r)
                                                   : scalar_from(at->a[r] + at->k, depth, k);
                starts[r] = loads ? next_start(strip) : NULL;
                results[r] = stage == LAST ? next_result(strip) : NULL;
            }
            if (r == 0)
                right[v] = vec_load(at->b + v * LANES);

            if (loads)
                sums[r][v] = vec_accumulate(vec_load(starts[r] + v * LANES), left[r], right[v]);
            else if (stage == FIRST)
                sums[r][v] = vec_times(left[r], right[v]);
            else
                sums[r][v] = vec_accumulate(sums[r][v], left[r], right[v]);
            if (stage == LAST)
                vec_store(results[r] + v * LANES, sums[r][v]);
        }
    }
}

INLINE void add_outer_products(struct tile tile, vec sums[][TILE_VECTORS], struct strip *strip,
                               struct cursor *at, enum stage stage, size_t depth)
{
    if (stage != MIDDLE)
        KEEP_POINTER(at->b);
    UNROLL
    for (size_t k = 0; k < depth; k++) {
        add_outer_product(tile, sums, strip, at, stage, depth, k);
        at->b += strip->stride;
        if (tile.form == TRANSPOSED)
            at->a[0] += strip->a_stride;
    }
    at->k += depth;
}

INLINE void prefetch_rows(struct strip *strip, size_t count)
{
    const float *line = strip->a;
    do {
        UNROLL
        for (size_t r = 0; r < count; r++)
            __builtin_prefetch(line + strip->upcoming[r] * strip->a_stride, 0, 2);
    } while ((line += LINE_FLOATS) < strip->a + strip->depth);
    strip->upcoming += count;
}

INLINE struct cursor start_rows(struct tile tile, struct strip *strip)
{
    struct cursor at = {.a[0] = strip->a, .b = strip->b};
    if (is_transposed(tile.form)) {
        strip->a += tile.height;
    } else if (tile.form == STARTED && strip->a_rows) {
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

INLINE void store_sums(struct tile tile, vec sums[][TILE_VECTORS], struct strip *strip, bool adds)
{
    UNROLL
    for (size_t r = 0; r < tile.height; r++) {
        float *c = next_result(strip);
        UNROLL
        for (size_t v = 0; v < tile.vectors; v++)
            vec_store(c + v * LANES,
                      adds ? vec_add(sums[r][v], vec_load(c + v * LANES)) : sums[r][v]);
    }
}

INLINE void multiply_tile(struct tile tile, struct strip *strip)
{
    const bool through_tanh = tile.form == PLAIN && strip->column_sums;
    const bool adds = is_transposed(tile.form) && strip->start;
    const bool last_stores = !through_tanh && !adds && strip->depth > 1;
    const size_t middle = strip->depth - 1 - last_stores;
    struct cursor at = start_rows(tile, strip);
    vec sums[MAX_TILE_ROWS][TILE_VECTORS];
    add_outer_products(tile, sums, strip, &at, FIRST, 1);
    for (size_t left = middle / TILE_DEPTH; left > 0; left--)
        add_outer_products(tile, sums, strip, &at, MIDDLE, TILE_DEPTH);
    for (size_t left = middle % TILE_DEPTH; left > 0; left--)
        add_outer_products(tile, sums, strip, &at, MIDDLE, 1);
    if (last_stores)
        add_outer_products(tile, sums, strip, &at, LAST, 1);
    else if (through_tanh)
        store_through_tanh(tile, sums, strip);
    else if (adds)
        store_sums(tile, sums, strip, true);
    else
        store_sums(tile, sums, strip, false);
    strip->rows -= tile.height;
}

/* A low tile has too few sums in flight to keep the FMA units busy. So four rows are taken as two
 * and two rather than three and one, and eight as four and four rather than six and two. */
INLINE void multiply_strip(struct strip strip, size_t column, enum form form, size_t vectors)
{
    strip.c += column;
    strip.b += column;
    if (form == STARTED)
        strip.start += column;
    if (form == PLAIN && strip.column_sums)
        strip.column_sums += column;
    if (column > 0)
        strip.upcoming = NULL;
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
    __attribute__((noinline)) static void name(const struct strip *first, size_t column)           \
    {                                                                                              \
        multiply_strip(*first, column, form, vectors);                                             \
    }
#define STRIP_KERNELS(vectors)                                                                     \
    STRIP_KERNEL(plain_##vectors, PLAIN, vectors)                                                  \
    STRIP_KERNEL(started_##vectors, STARTED, vectors)                                              \
    STRIP_KERNEL(transposed_##vectors, TRANSPOSED, vectors)                                        \
    STRIP_KERNEL(picked_##vectors, PICKED, vectors)
STRIP_KERNELS(1)
STRIP_KERNELS(2)
#if TILE_VECTORS == 4
STRIP_KERNELS(3)
STRIP_KERNELS(4)
#endif

static void (*const strip_kernels[TILE_VECTORS][FORMS])(const struct strip *, size_t) = {
    {plain_1, started_1, transposed_1, picked_1},
    {plain_2, started_2, transposed_2, picked_2},
#if TILE_VECTORS == 4
    {plain_3, started_3, transposed_3, picked_3},
    {plain_4, started_4, transposed_4, picked_4},
#endif
};

/* The first strip of the part of the depth that begins at k. */
static struct strip first_strip(const struct product *product, size_t k)
{
    struct strip strip = {
        .c = product->c,
        .column_sums = product->column_sums,
        .a = product->a,
        .start = product->biases,
        .a_rows = product->a_rows,
        .upcoming = product->upcoming,
        .stride = stride_of(product->columns),
        .a_stride = stride_of(product->a_transposed ? product->rows : product->depth),
        .rows = product->rows,
        .depth = smaller(STRIP_DEPTH, product->depth - k),
    };
    if (!product->a_transposed)
        strip.a += k;
    else if (product->a_rows)
        strip.a_rows += k;
    else
        strip.a += k * strip.a_stride;
    strip.b = product->b + k * strip.stride;
    if (k > 0 || product->adds) {
        strip.start = strip.c;
        strip.start_stride = strip.stride;
    }
    return strip;
}

void multiply(const struct product *product)
{
    for (size_t k = 0; k < product->depth; k += STRIP_DEPTH) {
        const struct strip strip = first_strip(product, k);
        enum form form = strip.start ? STARTED : PLAIN;
        if (product->a_transposed)
            form = product->a_rows ? PICKED : TRANSPOSED;
        for (size_t column = 0; column < product->columns;) {
            /* A strip of one vector is the slowest, so five are taken as three and two. */
            const size_t left = divide_up(product->columns - column, LANES);
            const size_t vectors = smaller(left == 5 ? 3 : left, TILE_VECTORS);
            strip_kernels[vectors - 1][form](&strip, column);
            column += vectors * LANES;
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

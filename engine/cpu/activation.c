#include "cpu/activation.h"

#include <string.h>

#include "cpu/vec.h"
#include "support/support.h"

enum {
    GROUP = 4 /* Vectors at a time. */
};

/* Two at a time, because one tanh is a long chain that would leave the processor waiting. */
INLINE void activate_all(enum activation activation, float *y, size_t count)
{
    const size_t lanes = LANES;
    for (; count >= 2 * lanes; count -= 2 * lanes, y += 2 * lanes) {
        const vec first = vec_load(y), second = vec_load(y + lanes);
        vec_store(y, vec_activate(activation, first));
        vec_store(y + lanes, vec_activate(activation, second));
    }
    if (count > 0)
        vec_store(y, vec_activate(activation, vec_load(y)));
}

void activate_rows(const struct node *node, float *y, size_t rows)
{
    const size_t stride = stride_of(node->outputs);
    if (node->activation == ACTIVATION_TANH) {
        activate_all(ACTIVATION_TANH, y, rows * stride);
    } else if (node->activation == ACTIVATION_RELU) {
        activate_all(ACTIVATION_RELU, y, rows * stride);
    } else if (node->activation == ACTIVATION_SIGMOID) {
        activate_all(ACTIVATION_SIGMOID, y, rows * stride);
        /* Alone of the activations, this one does not keep the padding zero. */
        for (size_t r = 0; r < rows; r++)
            memset(y + r * stride + node->outputs, 0, (stride - node->outputs) * sizeof *y);
    }
}

/* Goes down `vectors` columns at once, so that no addition has to wait for the one before. */
INLINE void slope_columns(enum activation activation, size_t vectors, const float *y, float *dy,
                          size_t rows, size_t stride, float *sums)
{
    vec totals[GROUP];
    UNROLL
    for (size_t v = 0; v < vectors; v++)
        totals[v] = vec_load(sums + v * LANES);
    for (size_t r = 0; r < rows; r++, y += stride, dy += stride) {
        UNROLL
        for (size_t v = 0; v < vectors; v++) {
            const vec delta =
                times_slope(activation, vec_load(dy + v * LANES), vec_load(y + v * LANES));
            if (activation != ACTIVATION_NONE)
                vec_store(dy + v * LANES, delta);
            totals[v] = vec_add(totals[v], delta);
        }
    }
    UNROLL
    for (size_t v = 0; v < vectors; v++)
        vec_store(sums + v * LANES, totals[v]);
}

INLINE void slope_all(enum activation activation, size_t width, const float *y, float *dy,
                      size_t rows, float *sums)
{
    const size_t stride = stride_of(width), end = round_up(width, LANES), lanes = LANES;
    size_t i = 0;
    for (; i + GROUP * lanes <= end; i += GROUP * lanes)
        slope_columns(activation, GROUP, y + i, dy + i, rows, stride, sums + i);
    for (; i + 2 * lanes <= end; i += 2 * lanes)
        slope_columns(activation, 2, y + i, dy + i, rows, stride, sums + i);
    if (i < end)
        slope_columns(activation, 1, y + i, dy + i, rows, stride, sums + i);
}

void apply_slopes(const struct node *node, const float *y, float *dy, size_t rows, float *sums)
{
    if (node->activation == ACTIVATION_TANH)
        slope_all(ACTIVATION_TANH, node->outputs, y, dy, rows, sums);
    else if (node->activation == ACTIVATION_RELU)
        slope_all(ACTIVATION_RELU, node->outputs, y, dy, rows, sums);
    else if (node->activation == ACTIVATION_SIGMOID)
        slope_all(ACTIVATION_SIGMOID, node->outputs, y, dy, rows, sums);
    else
        slope_all(ACTIVATION_NONE, node->outputs, y, dy, rows, sums);
}

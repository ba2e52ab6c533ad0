/* Where a convolution reads. GPU kernels include this file too, so it is both C and C++. */
#ifndef GRAPH_CONVOLUTION_H
#define GRAPH_CONVOLUTION_H

#include "support/portable.h"

/* A window of `tall` by `wide` cells slides over [height][width][channels], and gives
 * [position][filters]. One dimension has a height of 1. Weights are [filters][tap], and taps run
 * as [channels][tall][wide], which is PyTorch's order and ONNX's. */
struct convolution {
    unsigned height, width, channels;
    unsigned tall, wide, filters;
};

PORTABLE unsigned positions_across(const struct convolution *c)
{
    return c->width - c->wide + 1;
}

PORTABLE unsigned positions_down(const struct convolution *c)
{
    return c->height - c->tall + 1;
}

PORTABLE unsigned position_count(const struct convolution *c)
{
    return positions_down(c) * positions_across(c);
}

PORTABLE unsigned tap_count(const struct convolution *c)
{
    return c->channels * c->tall * c->wide;
}

/* A tap at a position reads the source at position_offset() + tap_offset(). */
PORTABLE unsigned position_offset(const struct convolution *c, unsigned position)
{
    const unsigned across = positions_across(c);
    return (position / across * c->width + position % across) * c->channels;
}

PORTABLE unsigned tap_offset(const struct convolution *c, unsigned tap)
{
    const unsigned cells = c->tall * c->wide, cell = tap % cells;
    return (cell / c->wide * c->width + cell % c->wide) * c->channels + tap / cells;
}

#endif

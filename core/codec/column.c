#include "codec/column.h"

#include <stdlib.h>

#define HIGHEST_ORDER 2
#define PROBES 63        /* Values that the order and the median are judged by. */
#define SMALLEST_PART 96 /* A shorter plane does not repay a Huffman table. */

static uint64_t magnitude(uint64_t value)
{
    return value >> 63 ? 0 - value : value;
}

static unsigned bit_length(uint64_t value)
{
    return value ? 64 - (unsigned)__builtin_clzll(value) : 0;
}

static int compare_signed(const void *left, const void *right)
{
    const int64_t a = *(const int64_t *)left, b = *(const int64_t *)right;
    return (a > b) - (a < b);
}

static uint64_t difference(const uint64_t *value, size_t order)
{
    if (order == 0)
        return value[0];
    return order == 1 ? value[0] - value[-1] : value[0] - 2 * value[-1] + value[-2];
}

/* Gives the median of the differences of that order, and returns about the bits they would take. */
static unsigned probe(const uint64_t *values, size_t count, size_t order, uint64_t *median)
{
    uint64_t probes[PROBES];
    for (size_t i = 0; i < PROBES; i++)
        probes[i] = difference(&values[order + i * (count - order) / PROBES], order);
    qsort(probes, PROBES, sizeof *probes, compare_signed);
    *median = probes[PROBES / 2];
    unsigned bits = 0;
    for (size_t i = 0; i < PROBES; i++)
        bits += bit_length(zigzag(probes[i] - *median));
    return bits;
}

/* Order 1 wins a near tie. Unlike order 0, it stays cheap when a resting value jumps to another. */
static size_t choose_order(const uint64_t *values, size_t count, uint64_t *median)
{
    size_t best = 0;
    unsigned fewest = UINT32_MAX;
    *median = 0;
    for (size_t order = 0; order <= HIGHEST_ORDER && order < count; order++) {
        uint64_t middle;
        const unsigned bits = probe(values, count, order, &middle) + (order == 1 ? 0 : PROBES / 4);
        if (bits < fewest) {
            fewest = bits;
            best = order;
            *median = middle;
        }
    }
    return best;
}

static uint64_t common_divisor(const uint64_t *values, size_t count)
{
    uint64_t divisor = 0;
    for (size_t i = 0; i < count && divisor != 1; i++) {
        for (uint64_t other = magnitude(values[i]); other != 0 && other != divisor;) {
            const uint64_t rest = divisor % other;
            divisor = other;
            other = rest;
        }
    }
    return divisor ? divisor : 1;
}

static void put_planes(struct frame *frame, const uint64_t *codes, size_t count, unsigned width)
{
    for (unsigned plane = 0; plane < width; plane++) {
        uint8_t *bytes = bytes_extend(&frame->bytes, count);
        for (size_t i = 0; bytes && i < count; i++)
            bytes[i] = (uint8_t)(codes[i] >> 8 * plane);
        if (count >= SMALLEST_PART && frame->part_count < FRAME_MOST_PARTS)
            frame->part_ends[frame->part_count++] = frame->bytes.size;
    }
}

static void put_header(struct frame *frame, size_t order, unsigned width, const uint64_t *firsts,
                       uint64_t median, uint64_t divisor)
{
    bytes_put_varint(&frame->bytes, order);
    bytes_put_varint(&frame->bytes, width);
    for (size_t i = 0; i < order; i++)
        bytes_put_varint(&frame->bytes, zigzag(firsts[i]));
    bytes_put_varint(&frame->bytes, zigzag(median));
    bytes_put_varint(&frame->bytes, divisor);
}

/* Most of a block's columns are constant or evenly spaced, and need no search. */
static bool put_if_even(struct frame *frame, const uint64_t *values, size_t count)
{
    if (count < 2)
        return false;
    const uint64_t step = values[1] - values[0];
    for (size_t i = 2; i < count; i++) {
        if (values[i] - values[i - 1] != step)
            return false;
    }
    put_header(frame, step != 0, 0, values, step ? step : values[0], 1);
    return true;
}

void column_put(struct frame *frame, uint64_t *values, size_t count)
{
    if (put_if_even(frame, values, count))
        return;
    uint64_t median;
    const size_t order = choose_order(values, count, &median);
    for (size_t pass = 1; pass <= order; pass++) {
        for (size_t i = count - 1; i >= pass; i--)
            values[i] -= values[i - 1];
    }
    uint64_t *codes = values + order, all_bits = 0;
    count -= order;
    for (size_t i = 0; i < count; i++)
        codes[i] -= median;
    const uint64_t divisor = common_divisor(codes, count);
    for (size_t i = 0; i < count; i++) {
        if (divisor > 1)
            codes[i] = codes[i] >> 63 ? 0 - (0 - codes[i]) / divisor : codes[i] / divisor;
        codes[i] = zigzag(codes[i]);
        all_bits |= codes[i];
    }

    const unsigned width = (bit_length(all_bits) + 7) / 8;
    put_header(frame, order, width, values, median, divisor);
    put_planes(frame, codes, count, width);
}

/* `carry` is all ones to add each value to the one before, and else 0. */
static inline void take_planes(uint64_t *restrict values, const uint8_t *restrict planes,
                               size_t count, size_t width, uint64_t median, uint64_t divisor,
                               uint64_t carry)
{
    uint64_t last = carry ? values[-1] : 0;
    for (size_t i = 0; i < count; i++) {
        uint64_t code = 0;
        for (size_t plane = 0; plane < width; plane++)
            code |= (uint64_t)planes[plane * count + i] << 8 * plane;
        values[i] = last = (last & carry) + unzigzag(code) * divisor + median;
    }
}

bool column_take_even(struct byte_reader *in, uint64_t *first, uint64_t *step)
{
    struct byte_reader ahead = *in;
    const uint64_t order = bytes_take_varint(&ahead);
    if (order > 1 || bytes_take_varint(&ahead) != 0)
        return false;
    *first = unzigzag(bytes_take_varint(&ahead));
    *step = order ? unzigzag(bytes_take_varint(&ahead)) : 0;
    bytes_take_varint(&ahead);
    if (!ahead.has_failed)
        *in = ahead;
    return !ahead.has_failed;
}

void column_take(struct byte_reader *in, uint64_t *values, size_t count)
{
    const uint64_t order = bytes_take_varint(in);
    const uint64_t width = bytes_take_varint(in);
    in->has_failed |= order > HIGHEST_ORDER || order > count || width > 8;
    if (in->has_failed)
        return;
    for (size_t i = 0; i < order; i++)
        values[i] = unzigzag(bytes_take_varint(in));
    const uint64_t median = unzigzag(bytes_take_varint(in));
    const uint64_t divisor = bytes_take_varint(in);
    const uint8_t *planes = bytes_take(in, width * (count - order));
    if (!planes)
        return;
    /* The usual widths are spelt out, so that the compiler unrolls them. */
    const uint64_t carry = order ? UINT64_MAX : 0;
    if (width == 1)
        take_planes(values + order, planes, count - order, 1, median, divisor, carry);
    else if (width == 2)
        take_planes(values + order, planes, count - order, 2, median, divisor, carry);
    else
        take_planes(values + order, planes, count - order, width, median, divisor, carry);
    for (size_t i = 1; order == 2 && i < count; i++)
        values[i] += values[i - 1];
}

/* A column of 64-bit integers, made easy for zstd to compress.
 *
 * Each value is predicted by a polynomial through those before it, as in FLAC's fixed predictors:
 * of order 0 (nothing), 1 (the last value) or 2 (the last slope). What is left loses its median and
 * its greatest common divisor, and is zigzag coded. The results are then written byte plane by byte
 * plane, as Blosc's shuffle does, because high bytes are far more regular than low ones. Evenly
 * spaced times leave no plane at all.
 *
 *     order, width, the first `order` differences, median, divisor    varints
 *     `width` planes, of count - order bytes each
 */
#ifndef CODEC_COLUMN_H
#define CODEC_COLUMN_H

#include "codec/bytes.h"

#define FRAME_MOST_PARTS 40

/* What goes into one zstd frame. Start from {0}, and release `bytes.data` with free(). */
struct frame {
    struct byte_writer bytes;
    size_t part_ends[FRAME_MOST_PARTS]; /* Each plane is a part, and gets its own Huffman table. */
    size_t part_count;
};

/* Overwrites `values`. */
void column_put(struct frame *frame, uint64_t *values, size_t count);

/* Sets in->has_failed if the bytes are no such column. */
void column_take(struct byte_reader *in, uint64_t *values, size_t count);

/* Takes the column only if its values are first + i * step, as most are, and says whether it was.
 */
bool column_take_even(struct byte_reader *in, uint64_t *first, uint64_t *step);

#endif

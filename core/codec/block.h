/* A block: a stretch of one channel's samples, compressed without the loss of a bit.
 *
 * Its times and its values are two zstd frames of columns (column.h). Times count from the block's
 * oldest, so channels that were sampled together have the very same frame, and can share it. The
 * frame of the values holds:
 *
 *     a column of each sample's kind
 *     how many distinct numbers there are, or 0 for no dictionary
 *     the numbers, or else the dictionary in ascending order and a column of indexes into it
 *     the words, each with its NUL
 *
 * Numbers are a count of decimals, a column of digits, and a column of corrections: what must be
 * added to the bits of digits / 10^decimals to give the number. Those are 0 for what was read from
 * text, and make the coding exact for anything else. Numbers that are not decimals at all are one
 * column of their bits, where the common divisor drops the 29 zero bits of a float32.
 *
 * The dictionary serves scaled readings of an ADC, such as 34055.6962 and 34061.77215. They have
 * many digits, but few distinct values, and neighbours in time are close in rank.
 *
 * This is a stored format. A change needs a new format of the database. */
#ifndef CODEC_BLOCK_H
#define CODEC_BLOCK_H

#include "codec/sample_list.h"

#define BLOCK_SAMPLES 4096

struct block {
    int64_t channel, oldest, newest, count;
    uint32_t checksum; /* CRC-32 of all the rest. */
    const void *times, *values;
    size_t times_size, values_size;
};

struct block_codec; /* Working memory. Use it from one thread at a time. */

struct block_codec *block_codec_create(struct error *err);
void block_codec_free(struct block_codec *codec); /* Accepts NULL. */

/* How many of these samples, at least one, go into their first block. */
size_t block_fitting(const struct sample *samples, size_t count);

/* Encodes samples that fit and whose times ascend. The frames last until the codec is used again.
 */
int block_encode(struct block_codec *codec, int64_t channel, const struct sample *samples,
                 size_t count, struct block *block, struct error *err);

/* Replaces the list's contents. Returns 1, or 0 with an empty list if the block is damaged, or -1
 * if memory is short. Any bytes at all are safe to decode. */
int block_decode(struct block_codec *codec, const struct block *block, struct sample_list *list,
                 struct error *err);

uint32_t block_checksum(const struct block *block);

#endif

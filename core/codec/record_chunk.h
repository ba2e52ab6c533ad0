/* A chunk: a stretch of one series of a model's records, compressed.
 *
 * Each field of the records is a block (block.h), and all four share one frame of times:
 *
 *     the size of the frame of times, and that frame
 *     for the version, the value, and how far the interval reaches below and above the value:
 *         the block's checksum, the size of its frame of values, and that frame
 *
 * Unlike samples, records are rounded, since a network's last digits are noise that does not
 * compress. A value keeps 7 digits, and each reach of its interval 3.
 *
 * This is a stored format. A change needs a new format of the database. */
#ifndef CODEC_RECORD_CHUNK_H
#define CODEC_RECORD_CHUNK_H

#include "codec/block.h"
#include "codec/bytes.h"

/* A chunk of this many fits in one page of the database, which is what adding to it rewrites. */
#define CHUNK_RECORDS 400

/* What a version of a model has said of one time. */
struct record {
    int64_t time, version;
    double value;     /* Finite. */
    double low, high; /* Its interval, or both NaN. */
};

struct record_chunk {
    int64_t oldest, newest, count;
    const void *data;
    size_t size;
};

/* Appends the data of 1 to CHUNK_RECORDS records, whose times ascend, to `out`. */
int record_chunk_encode(struct block_codec *codec, const struct record *records, size_t count,
                        struct byte_writer *out, struct error *err);

/* Returns 1, or 0 if the chunk is damaged, or -1 if memory is short. Any bytes are safe. */
int record_chunk_decode(struct block_codec *codec, const struct record_chunk *chunk,
                        struct record records[CHUNK_RECORDS], struct error *err);

#endif

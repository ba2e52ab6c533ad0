/* Blocks and segments. A checksum would refuse nearly every change, so it is made to fit, and the
 * changes are made where they reach the decoders.
 *
 * An input's first line has values, as text: numbers, words and "null". They are encoded, which
 * must lose nothing. The bytes after that line are then added, in pairs of a place and a change, to
 * what zstd decompresses. They are also tried as a frame, and the whole input as a segment. */
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include <zstd.h>

#include "base/units.h"
#include "codec/block.h"
#include "codec/segment.h"
#include "fuzz.h"

#define LARGEST_FRAME 65536

static void require_same(const struct sample_list *a, const struct sample_list *b)
{
    REQUIRE(a->count == b->count);
    for (size_t i = 0; i < a->count; i++)
        REQUIRE(a->items[i].time == b->items[i].time &&
                sample_value_equal(&a->items[i], &b->items[i]));
}

/* Whatever decodes must keep a block's promises, and must encode again. */
static void try_block(struct block_codec *codec, struct block block)
{
    struct error err;
    struct sample_list list = {0}, again = {0};
    block.checksum = block_checksum(&block);
    const int is_sound = block_decode(codec, &block, &list, &err);
    REQUIRE(is_sound >= 0 && list.count == (is_sound ? (size_t)block.count : 0));
    for (size_t i = 0; i < list.count; i++) {
        const struct sample *sample = &list.items[i];
        REQUIRE(i == 0 ? sample->time == block.oldest : sample->time > sample[-1].time);
        REQUIRE(isfinite(sample->number) &&
                (sample->kind == SAMPLE_WORD) == (sample->word != NULL));
    }
    if (is_sound) {
        fuzz_count_accepted();
        REQUIRE_OK(block_encode(codec, 1, list.items, list.count, &block, &err) == 0, err.message);
        REQUIRE(block_decode(codec, &block, &again, &err) == 1);
        require_same(&list, &again);
    }
    sample_list_free(&list);
    sample_list_free(&again);
}

static void try_segment(const uint8_t *data, size_t size)
{
    struct error err;
    struct segment_entry entry;
    struct sample_list list = {0};
    for (size_t offset = 0; offset < size; offset = entry.end) {
        if (segment_take(data, size, offset, &entry, &list, &err) != 1)
            break;
        REQUIRE(entry.slot < SEGMENT_SLOTS && entry.end > offset && entry.end <= size);
    }
    sample_list_free(&list);
}

static void change(uint8_t *bytes, size_t size, const uint8_t *changes, size_t change_size)
{
    for (size_t i = 0, at = 0; size > 0 && i + 1 < change_size; i += 2) {
        at = (at + changes[i]) % size;
        bytes[at] += changes[i + 1];
    }
}

/* Returns the size of the changed frame. */
static size_t change_frame(const void *frame, size_t size, const uint8_t *changes,
                           size_t change_size, uint8_t changed[LARGEST_FRAME])
{
    static uint8_t plain[LARGEST_FRAME / 2];
    const size_t plain_size = ZSTD_decompress(plain, sizeof plain, frame, size);
    if (ZSTD_isError(plain_size))
        return 0;
    change(plain, plain_size, changes, change_size);
    const size_t cut = change_size % 2 ? changes[change_size - 1] % plain_size : 0;
    return ZSTD_compress(changed, LARGEST_FRAME, plain, plain_size - cut, 1);
}

/* A value's length decides how long after the last it comes. */
static void read_samples(char *line, struct sample_list *list)
{
    struct error err;
    int64_t time = FUZZ_NOW;
    for (char *word; list->count < BLOCK_SAMPLES && (word = strsep(&line, " "));) {
        time += (int64_t)(1 + strlen(word) % 7) * MILLISECOND;
        struct sample sample = {.time = time};
        if (strcmp(word, "null") == 0)
            sample.kind = SAMPLE_GAP;
        else if (!number_parse(word, &sample.number))
            sample = (struct sample){time, SAMPLE_WORD, .word = word};
        REQUIRE(sample_list_add(list, &sample, &err) == 0);
    }
}

static void use_as_block(const struct sample_list *samples, const uint8_t *changes,
                         size_t change_size)
{
    static uint8_t changed[LARGEST_FRAME];
    struct error err;
    struct block block;
    struct sample_list decoded = {0};
    struct block_codec *encoder = block_codec_create(&err), *decoder = block_codec_create(&err);
    REQUIRE(encoder && decoder);
    REQUIRE_OK(block_encode(encoder, 1, samples->items, samples->count, &block, &err) == 0,
               err.message);
    REQUIRE(block_decode(decoder, &block, &decoded, &err) == 1);
    require_same(samples, &decoded);

    struct block other = block;
    other.times = changed;
    other.times_size = change_frame(block.times, block.times_size, changes, change_size, changed);
    try_block(decoder, other);
    other = block;
    other.values = changed;
    other.values_size =
        change_frame(block.values, block.values_size, changes, change_size, changed);
    try_block(decoder, other);
    other.values = changes;
    other.values_size = change_size;
    try_block(decoder, other);
    sample_list_free(&decoded);
    block_codec_free(encoder);
    block_codec_free(decoder);
}

static void use_as_segment(const struct sample_list *samples, const uint8_t *changes,
                           size_t change_size)
{
    struct error err;
    struct segment_entry entry;
    struct sample_list decoded = {0};
    struct byte_writer segment = {0};
    segment_put(&segment, 3, samples->items, NULL, samples->count);
    REQUIRE(segment_take(segment.data, segment.size, 0, &entry, &decoded, &err) == 1);
    require_same(samples, &decoded);
    change(segment.data, segment.size, changes, change_size);
    uint8_t *exact = realloc(segment.data, segment.size);
    REQUIRE(exact);
    try_segment(exact, segment.size);
    sample_list_free(&decoded);
    free(exact);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    try_segment(data, size);
    const uint8_t *newline = size ? memchr(data, '\n', size) : NULL;
    if (!newline)
        return 0;
    const size_t change_size = (size_t)(data + size - newline) - 1;
    char *line = fuzz_text(data, (size_t)(newline - data));
    struct sample_list samples = {0};
    read_samples(line, &samples);
    use_as_block(&samples, newline + 1, change_size);
    use_as_segment(&samples, newline + 1, change_size);
    sample_list_free(&samples);
    free(line);
    return 0;
}

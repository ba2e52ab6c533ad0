#include "codec/block.h"

#include <assert.h>
#include <math.h>
#include <stdlib.h>

#include <zstd.h>

#include "codec/column.h"

#define LEVEL 1          /* Higher ones search harder for repeats, of which planes have few. */
#define WORD_BYTES 32768 /* A block ends once it has so many. */
#define LARGEST_FRAME ((size_t)1 << 20) /* Uncompressed. */
#define NOT_DECIMAL (MOST_DECIMALS + 1)
#define PROBES 64 /* Numbers that the decimals are judged by. */
#define HASH_BITS 13

/* What one more decimal costs each number, and what a number costs that needs a correction. */
#define BITS_FOR_A_DECIMAL 3.3
#define BITS_FOR_A_CORRECTION 64

_Static_assert(SAMPLE_NUMBER == 0 && SAMPLE_WORD == 1 && SAMPLE_GAP == 2, "kinds are stored");

struct distinct {
    double number;
    uint16_t id; /* Its place before sorting. */
};

struct block_codec {
    ZSTD_CCtx *compressor; /* This and the next are made when first needed. */
    ZSTD_DCtx *decompressor;
    struct frame frame;
    struct byte_writer times, values, rival;

    uint64_t kinds[BLOCK_SAMPLES], column[BLOCK_SAMPLES], corrections[BLOCK_SAMPLES];
    double numbers[BLOCK_SAMPLES], dictionary[BLOCK_SAMPLES];
    struct distinct distinct[BLOCK_SAMPLES];
    uint16_t ids[BLOCK_SAMPLES], ranks[BLOCK_SAMPLES];
    uint16_t slots[1 << HASH_BITS]; /* An id + 1, or 0. */
};

struct block_codec *block_codec_create(struct error *err)
{
    struct block_codec *codec = calloc(1, sizeof *codec);
    if (!codec)
        error_no_memory(err);
    return codec;
}

void block_codec_free(struct block_codec *codec)
{
    if (!codec)
        return;
    ZSTD_freeCCtx(codec->compressor);
    ZSTD_freeDCtx(codec->decompressor);
    free(codec->frame.bytes.data);
    free(codec->times.data);
    free(codec->values.data);
    free(codec->rival.data);
    free(codec);
}

uint32_t block_checksum(const struct block *block)
{
    const int64_t key[] = {block->channel, block->oldest, block->newest, block->count};
    uint32_t checksum = 0;
    for (int i = 0; i < 4; i++)
        checksum = checksum_add_integer(checksum, key[i]);
    checksum = checksum_add(checksum, block->times, block->times_size);
    return checksum_add(checksum, block->values, block->values_size);
}

size_t block_fitting(const struct sample *samples, size_t count)
{
    /* Equal parts, so that no block is left with a few samples. */
    const size_t blocks = (count + BLOCK_SAMPLES - 1) / BLOCK_SAMPLES;
    const size_t most = (count + blocks - 1) / blocks;
    size_t fitting = 0;
    for (size_t bytes = 0; fitting < most && bytes < WORD_BYTES; fitting++) {
        if (samples[fitting].kind == SAMPLE_WORD)
            bytes += strlen(samples[fitting].word) + 1;
    }
    return fitting;
}

/* Compresses the frame into `out`, and empties it for the next. */
static int compress(struct block_codec *codec, struct byte_writer *out, struct error *err)
{
    const struct frame frame = codec->frame;
    codec->frame = (struct frame){.bytes = {frame.bytes.data, .capacity = frame.bytes.capacity}};
    if (frame.bytes.size > LARGEST_FRAME)
        return error_set(err, ERROR_TOO_LARGE, "a word is too long to pack");
    if (!codec->compressor)
        codec->compressor = ZSTD_createCCtx();
    const size_t bound = ZSTD_compressBound(frame.bytes.size) + 8 * frame.part_count;
    out->size = 0;
    ZSTD_outBuffer output = {bytes_extend(out, bound), bound, 0};
    if (frame.bytes.has_failed || !codec->compressor || !output.dst)
        return error_no_memory(err);

    ZSTD_CCtx_reset(codec->compressor, ZSTD_reset_session_only);
    ZSTD_CCtx_setParameter(codec->compressor, ZSTD_c_compressionLevel, LEVEL);
    ZSTD_CCtx_setPledgedSrcSize(codec->compressor, frame.bytes.size);
    ZSTD_inBuffer input = {frame.bytes.data, 0, 0};
    for (size_t part = 0; input.size < frame.bytes.size; part++) {
        input.size = part < frame.part_count ? frame.part_ends[part] : frame.bytes.size;
        const ZSTD_EndDirective end = input.size < frame.bytes.size ? ZSTD_e_flush : ZSTD_e_end;
        const size_t left = ZSTD_compressStream2(codec->compressor, &output, &input, end);
        if (left != 0)
            return error_set(err, ERROR_SYSTEM, "compress a block: %s", ZSTD_getErrorName(left));
    }
    out->size = output.pos;
    return 0;
}

static unsigned choose_decimals(const double *numbers, size_t count)
{
    const size_t probes = count < PROBES ? count : PROBES;
    size_t needing[NOT_DECIMAL + 1] = {0};
    for (size_t i = 0; i < probes; i++)
        needing[decimals_of_number(numbers[i * count / probes])]++;
    unsigned best = NOT_DECIMAL;
    double fewest = INFINITY;
    size_t exact = 0;
    for (unsigned decimals = 0; decimals <= MOST_DECIMALS; decimals++) {
        exact += needing[decimals];
        const double bits = BITS_FOR_A_DECIMAL * decimals * (double)probes +
                            BITS_FOR_A_CORRECTION * (double)(probes - exact);
        if (3 * exact > 2 * probes && bits < fewest) {
            fewest = bits;
            best = decimals;
        }
    }
    return best;
}

/* Bits as an integer that ascends with the number, so that small changes are small differences. It
 * is its own inverse. */
static uint64_t ordered_bits(uint64_t bits)
{
    const uint64_t sign = UINT64_C(1) << 63;
    return bits > sign ? 0 - (bits - sign) : bits;
}

static void put_numbers(struct block_codec *codec, const double *numbers, size_t count)
{
    const unsigned decimals = choose_decimals(numbers, count);
    bytes_put_varint(&codec->frame.bytes, decimals);
    if (decimals == NOT_DECIMAL) {
        for (size_t i = 0; i < count; i++)
            codec->column[i] = ordered_bits(bits_of_number(numbers[i]));
        column_put(&codec->frame, codec->column, count);
        return;
    }
    for (size_t i = 0; i < count; i++) {
        codec->column[i] = digits_of_number(numbers[i], decimals);
        codec->corrections[i] = bits_of_number(numbers[i]) -
                                bits_of_number(number_of_digits(codec->column[i], decimals));
    }
    column_put(&codec->frame, codec->column, count);
    column_put(&codec->frame, codec->corrections, count);
}

static int compare_distinct(const void *left, const void *right)
{
    const double a = ((const struct distinct *)left)->number;
    const double b = ((const struct distinct *)right)->number;
    return (a > b) - (a < b);
}

/* Fills `dictionary`, `ids` and `ranks`. Returns its size, or 0 if too few numbers repeat. */
static size_t make_dictionary(struct block_codec *codec, size_t count)
{
    size_t size = 0;
    memset(codec->slots, 0, sizeof codec->slots);
    for (size_t i = 0; i < count; i++) {
        const uint64_t bits = bits_of_number(codec->numbers[i]);
        size_t slot = (bits ^ bits >> 32) * UINT64_C(0x9E3779B97F4A7C15) >> (64 - HASH_BITS);
        while (codec->slots[slot] &&
               bits_of_number(codec->distinct[codec->slots[slot] - 1].number) != bits)
            slot = (slot + 1) % (1 << HASH_BITS);
        if (!codec->slots[slot]) {
            if (size >= count - count / 8)
                return 0;
            codec->distinct[size] = (struct distinct){codec->numbers[i], (uint16_t)size};
            codec->slots[slot] = (uint16_t)++size;
        }
        codec->ids[i] = codec->slots[slot] - 1;
    }
    qsort(codec->distinct, size, sizeof *codec->distinct, compare_distinct);
    for (size_t rank = 0; rank < size; rank++) {
        codec->dictionary[rank] = codec->distinct[rank].number;
        codec->ranks[codec->distinct[rank].id] = (uint16_t)rank;
    }
    return size;
}

static void put_values(struct block_codec *codec, const struct sample *samples, size_t count,
                       size_t number_count, size_t dictionary_size)
{
    for (size_t i = 0; i < count; i++)
        codec->kinds[i] = samples[i].kind;
    column_put(&codec->frame, codec->kinds, count);
    bytes_put_varint(&codec->frame.bytes, dictionary_size);
    if (dictionary_size > 0) {
        put_numbers(codec, codec->dictionary, dictionary_size);
        for (size_t i = 0; i < number_count; i++)
            codec->column[i] = codec->ranks[codec->ids[i]];
        column_put(&codec->frame, codec->column, number_count);
    } else {
        put_numbers(codec, codec->numbers, number_count);
    }
    for (size_t i = 0; number_count < count && i < count; i++) {
        if (samples[i].kind == SAMPLE_WORD)
            bytes_put(&codec->frame.bytes, samples[i].word, strlen(samples[i].word) + 1);
    }
}

/* Tries it without a dictionary and, unless that is small already, with one. */
static int encode_values(struct block_codec *codec, const struct sample *samples, size_t count,
                         struct error *err)
{
    size_t number_count = 0;
    for (size_t i = 0; i < count; i++) {
        if (samples[i].kind == SAMPLE_NUMBER)
            codec->numbers[number_count++] = samples[i].number;
    }
    put_values(codec, samples, count, number_count, 0);
    if (compress(codec, &codec->values, err))
        return -1;
    const size_t distinct =
        codec->values.size > number_count / 4 ? make_dictionary(codec, number_count) : 0;
    if (distinct == 0)
        return 0;
    put_values(codec, samples, count, number_count, distinct);
    if (compress(codec, &codec->rival, err))
        return -1;
    if (codec->rival.size < codec->values.size) {
        const struct byte_writer larger = codec->values;
        codec->values = codec->rival;
        codec->rival = larger;
    }
    return 0;
}

int block_encode(struct block_codec *codec, int64_t channel, const struct sample *samples,
                 size_t count, struct block *block, struct error *err)
{
    assert(count > 0 && count <= BLOCK_SAMPLES);
    for (size_t i = 0; i < count; i++)
        codec->column[i] = (uint64_t)samples[i].time - (uint64_t)samples[0].time;
    codec->frame.bytes.size = 0; /* Decoding uses these bytes too. */
    column_put(&codec->frame, codec->column, count);
    if (compress(codec, &codec->times, err) || encode_values(codec, samples, count, err))
        return -1;
    *block = (struct block){
        .channel = channel,
        .oldest = samples[0].time,
        .newest = samples[count - 1].time,
        .count = (int64_t)count,
        .times = codec->times.data,
        .times_size = codec->times.size,
        .values = codec->values.data,
        .values_size = codec->values.size,
    };
    block->checksum = block_checksum(block);
    return 0;
}

/* The functions from here on return as block_decode() does. */
static int decompress(struct block_codec *codec, const void *frame, size_t frame_size,
                      struct byte_reader *in, struct error *err)
{
    const unsigned long long size = ZSTD_getFrameContentSize(frame, frame_size);
    if (size > LARGEST_FRAME) /* So are zstd's two codes for an unknown size. */
        return 0;
    if (!codec->decompressor)
        codec->decompressor = ZSTD_createDCtx();
    codec->frame.bytes.size = 0;
    uint8_t *bytes = bytes_extend(&codec->frame.bytes, size);
    if (!codec->decompressor || !bytes) {
        error_no_memory(err);
        return -1;
    }
    *in = (struct byte_reader){bytes, bytes + size, false};
    return ZSTD_decompressDCtx(codec->decompressor, bytes, size, frame, frame_size) == size;
}

static int decode_times(struct block_codec *codec, const struct block *block,
                        struct sample *samples, struct error *err)
{
    struct byte_reader in;
    const int is_sound = decompress(codec, block->times, block->times_size, &in, err);
    if (is_sound != 1)
        return is_sound;
    uint64_t first, step, span;
    if (column_take_even(&in, &first, &step)) {
        for (int64_t i = 0; i < block->count; i++)
            samples[i].time = (int64_t)((uint64_t)block->oldest + (uint64_t)i * step);
        return first == 0 && (step > 0 || block->count == 1) && block->oldest <= block->newest &&
               !__builtin_mul_overflow(step, (uint64_t)block->count - 1, &span) &&
               span == (uint64_t)block->newest - (uint64_t)block->oldest;
    }
    column_take(&in, codec->column, (size_t)block->count);
    if (in.has_failed || codec->column[0] != 0)
        return 0;
    bool ascends = true;
    int64_t last = samples[0].time = block->oldest;
    for (int64_t i = 1; i < block->count; i++) {
        const int64_t time = (int64_t)((uint64_t)block->oldest + codec->column[i]);
        ascends &= time > last;
        samples[i].time = last = time;
    }
    return ascends && last == block->newest;
}

/* Returns false, and takes nothing, unless it is a column of zeros. */
static bool take_zeros(struct byte_reader *in)
{
    struct byte_reader ahead = *in;
    uint64_t first, step;
    if (!column_take_even(&ahead, &first, &step) || first != 0 || step != 0)
        return false;
    *in = ahead;
    return true;
}

static void take_numbers(struct block_codec *codec, struct byte_reader *in, double *numbers,
                         size_t count)
{
    const uint64_t decimals = bytes_take_varint(in);
    in->has_failed |= decimals > NOT_DECIMAL;
    column_take(in, codec->column, count);
    if (in->has_failed)
        return;
    if (decimals == NOT_DECIMAL) {
        for (size_t i = 0; i < count; i++)
            numbers[i] = number_of_bits(ordered_bits(codec->column[i]));
    } else {
        for (size_t i = 0; i < count; i++)
            numbers[i] = number_of_digits(codec->column[i], (unsigned)decimals);
        if (take_zeros(in))
            return;
        column_take(in, codec->corrections, count);
        for (size_t i = 0; i < count; i++)
            numbers[i] = number_of_bits(bits_of_number(numbers[i]) + codec->corrections[i]);
    }
    for (size_t i = 0; i < count; i++)
        in->has_failed |= !isfinite(numbers[i]);
}

static void take_numbers_or_dictionary(struct block_codec *codec, struct byte_reader *in,
                                       size_t count)
{
    const uint64_t size = bytes_take_varint(in);
    if (size == 0) {
        take_numbers(codec, in, codec->numbers, count);
        return;
    }
    in->has_failed |= size > count;
    take_numbers(codec, in, codec->dictionary, size);
    column_take(in, codec->column, count);
    size_t done = 0;
    for (const size_t end = in->has_failed ? 0 : count; done < end && codec->column[done] < size;
         done++)
        codec->numbers[done] = codec->dictionary[codec->column[done]];
    in->has_failed |= done < count;
}

/* The list's items have their times already. */
static int decode_values(struct block_codec *codec, const struct block *block,
                         struct sample_list *list, struct error *err)
{
    const size_t count = (size_t)block->count;
    struct byte_reader in;
    const int is_sound = decompress(codec, block->values, block->values_size, &in, err);
    if (is_sound != 1)
        return is_sound;
    size_t number_count = count;
    const bool are_all_numbers = take_zeros(&in);
    if (!are_all_numbers)
        column_take(&in, codec->kinds, count);
    for (size_t i = 0; !are_all_numbers && i < count; i++)
        number_count -= codec->kinds[i] != SAMPLE_NUMBER;
    take_numbers_or_dictionary(codec, &in, number_count);
    if (in.has_failed)
        return 0;

    const double *number = codec->numbers;
    for (size_t i = 0; i < count; i++) {
        struct sample *sample = &list->items[i];
        if (are_all_numbers || codec->kinds[i] == SAMPLE_NUMBER) {
            *sample = (struct sample){sample->time, SAMPLE_NUMBER, .number = *number++};
        } else if (codec->kinds[i] == SAMPLE_GAP) {
            *sample = (struct sample){sample->time, .kind = SAMPLE_GAP};
        } else {
            const struct sample word = {sample->time, SAMPLE_WORD, .word = bytes_take_text(&in)};
            list->count = i;
            if (codec->kinds[i] != SAMPLE_WORD || !word.word)
                return 0;
            if (sample_list_add(list, &word, err))
                return -1;
        }
    }
    list->count = count;
    return 1;
}

int block_decode(struct block_codec *codec, const struct block *block, struct sample_list *list,
                 struct error *err)
{
    sample_list_clear(list);
    if (block->count < 1 || block->count > BLOCK_SAMPLES ||
        block->checksum != block_checksum(block))
        return 0;
    if (sample_list_reserve(list, (size_t)block->count, err))
        return -1;
    int result = decode_times(codec, block, list->items, err);
    if (result == 1)
        result = decode_values(codec, block, list, err);
    if (result != 1)
        sample_list_clear(list);
    return result;
}

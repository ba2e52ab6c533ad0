#include "codec/record_chunk.h"

#include <assert.h>
#include <math.h>

/* Of a mantissa. */
#define VALUE_BITS 24
#define REACH_BITS 10

enum field {
    VERSION,
    VALUE,
    BELOW,
    ABOVE,
    FIELDS
};

static double round_to_bits(double number, int bits)
{
    int exponent;
    const double mantissa = frexp(number, &exponent);
    const double rounded = ldexp(round(ldexp(mantissa, bits)), exponent - bits);
    return isfinite(rounded) ? rounded : number;
}

static double field_of(const struct record *record, enum field field)
{
    if (field == VERSION)
        return (double)record->version;
    const double value = round_to_bits(record->value, VALUE_BITS);
    if (field == VALUE)
        return value;
    return round_to_bits(field == BELOW ? value - record->low : record->high - value, REACH_BITS);
}

static void put_frame(struct byte_writer *out, const void *frame, size_t size)
{
    bytes_put_varint(out, size);
    bytes_put(out, frame, size);
}

int record_chunk_encode(struct block_codec *codec, const struct record *records, size_t count,
                        struct byte_writer *out, struct error *err)
{
    assert(count > 0 && count <= CHUNK_RECORDS);
    struct sample samples[CHUNK_RECORDS];
    for (enum field field = 0; field < FIELDS; field++) {
        for (size_t i = 0; i < count; i++) {
            const double number = field_of(&records[i], field);
            samples[i] = (struct sample){records[i].time, .kind = SAMPLE_GAP};
            if (isfinite(number))
                samples[i] = (struct sample){records[i].time, SAMPLE_NUMBER, .number = number};
        }
        struct block block;
        if (block_encode(codec, field, samples, count, &block, err))
            return -1;
        if (field == 0)
            put_frame(out, block.times, block.times_size);
        bytes_put_varint(out, block.checksum);
        put_frame(out, block.values, block.values_size);
    }
    return out->has_failed ? error_no_memory(err) : 0;
}

/* Fields must come in their order. */
static void set_field(struct record *record, enum field field, const struct sample *sample)
{
    const double number = sample->kind == SAMPLE_NUMBER ? sample->number : NAN;
    if (field == VERSION)
        *record =
            (struct record){sample->time, .version = fabs(number) < 0x1p62 ? (int64_t)number : 0};
    else if (field == VALUE)
        record->value = number;
    else if (field == BELOW)
        record->low = record->value - number;
    else
        record->high = record->value + number;
}

int record_chunk_decode(struct block_codec *codec, const struct record_chunk *chunk,
                        struct record records[CHUNK_RECORDS], struct error *err)
{
    if (chunk->size == 0 || chunk->count < 1 || chunk->count > CHUNK_RECORDS)
        return 0;
    struct byte_reader in = {chunk->data, (const uint8_t *)chunk->data + chunk->size, false};
    struct block block = {.oldest = chunk->oldest, .newest = chunk->newest, .count = chunk->count};
    block.times_size = (size_t)bytes_take_varint(&in);
    block.times = bytes_take(&in, block.times_size);
    struct sample_list samples = {0};
    int result = 1;
    for (enum field field = 0; result == 1 && field < FIELDS; field++) {
        block.channel = field;
        block.checksum = (uint32_t)bytes_take_varint(&in);
        block.values_size = (size_t)bytes_take_varint(&in);
        block.values = bytes_take(&in, block.values_size);
        result = in.has_failed ? 0 : block_decode(codec, &block, &samples, err);
        for (size_t i = 0; result == 1 && i < samples.count; i++)
            set_field(&records[i], field, &samples.items[i]);
    }
    sample_list_free(&samples);
    return result;
}

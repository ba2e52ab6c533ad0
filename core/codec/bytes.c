#include "codec/bytes.h"

#include <zlib.h>

#include "base/array.h"

#define LONGEST_VARINT 10

const double powers_of_ten[MOST_DECIMALS + 1] = {1e0, 1e1, 1e2,  1e3,  1e4,  1e5,  1e6,  1e7,
                                                 1e8, 1e9, 1e10, 1e11, 1e12, 1e13, 1e14, 1e15};

uint8_t *bytes_extend(struct byte_writer *out, size_t size)
{
    if (out->size + size >= out->capacity) {
        uint8_t *data = array_grow(out->data, &out->capacity, out->size + size + 1, 1);
        if (!data) {
            out->has_failed = true;
            return NULL;
        }
        out->data = data;
    }
    out->size += size;
    return out->data + out->size - size;
}

void bytes_put(struct byte_writer *out, const void *data, size_t size)
{
    uint8_t *room = bytes_extend(out, size);
    if (room)
        memcpy(room, data, size);
}

void bytes_put_varint(struct byte_writer *out, uint64_t value)
{
    uint8_t *room = bytes_extend(out, LONGEST_VARINT);
    if (!room)
        return;
    for (; value >= 0x80; value >>= 7)
        *room++ = (uint8_t)(value | 0x80);
    *room++ = (uint8_t)value;
    out->size = (size_t)(room - out->data);
}

static void spell_fixed(uint8_t bytes[8], uint64_t value)
{
    for (int i = 0; i < 8; i++)
        bytes[i] = (uint8_t)(value >> 8 * i);
}

void bytes_put_fixed(struct byte_writer *out, uint64_t value)
{
    uint8_t *room = bytes_extend(out, 8);
    if (room)
        spell_fixed(room, value);
}

const uint8_t *bytes_take(struct byte_reader *in, size_t size)
{
    in->has_failed |= size > (size_t)(in->end - in->at);
    if (in->has_failed)
        return NULL;
    in->at += size;
    return in->at - size;
}

uint64_t bytes_take_varint(struct byte_reader *in)
{
    uint64_t value = 0;
    for (int shift = 0; shift < 64 && in->at < in->end; shift += 7) {
        value |= (uint64_t)(*in->at & 0x7F) << shift;
        if (*in->at++ < 0x80)
            return value;
    }
    in->has_failed = true;
    return 0;
}

uint64_t bytes_take_fixed(struct byte_reader *in)
{
    const uint8_t *bytes = bytes_take(in, 8);
    uint64_t value = 0;
    for (int i = 0; bytes && i < 8; i++)
        value |= (uint64_t)bytes[i] << 8 * i;
    return value;
}

const char *bytes_take_text(struct byte_reader *in)
{
    const size_t length = strnlen((const char *)in->at, (size_t)(in->end - in->at));
    return (const char *)bytes_take(in, length + 1);
}

uint32_t checksum_add(uint32_t checksum, const void *data, size_t size)
{
    return size ? (uint32_t)crc32_z(checksum, data, size) : checksum;
}

uint32_t checksum_add_integer(uint32_t checksum, int64_t value)
{
    uint8_t bytes[8];
    spell_fixed(bytes, (uint64_t)value);
    return checksum_add(checksum, bytes, sizeof bytes);
}

unsigned decimals_of_number(double number)
{
    unsigned decimals = 0;
    while (decimals <= MOST_DECIMALS && !is_decimal(number, decimals))
        decimals++;
    return decimals;
}

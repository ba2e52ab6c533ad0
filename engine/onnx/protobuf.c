#include "onnx/protobuf.h"

#include <stdlib.h>
#include <string.h>

enum wire_type {
    WIRE_INTEGER = 0,
    WIRE_BYTES = 2
};

enum {
    LONGEST_VARINT = 10
};

static void insert(struct protobuf *message, size_t at, const void *bytes, size_t size)
{
    if (!message->failed && message->size + size > message->capacity) {
        message->capacity = 2 * (message->size + size);
        unsigned char *larger = realloc(message->bytes, message->capacity);
        message->failed = !larger;
        if (larger)
            message->bytes = larger;
    }
    if (message->failed || size == 0)
        return;
    memmove(message->bytes + at + size, message->bytes + at, message->size - at);
    memcpy(message->bytes + at, bytes, size);
    message->size += size;
}

/* Seven bits to a byte, lowest first. The top bit says that more follow. */
static size_t encode_varint(uint64_t value, unsigned char *bytes)
{
    size_t size = 0;
    for (; value >= 0x80; value >>= 7)
        bytes[size++] = (unsigned char)(value | 0x80);
    bytes[size] = (unsigned char)value;
    return size + 1;
}

/* Every field starts with its key and a number: its value, or its length. */
static void insert_heading(struct protobuf *message, size_t at, unsigned field, enum wire_type type,
                           uint64_t number)
{
    unsigned char bytes[2 * LONGEST_VARINT];
    const size_t key = encode_varint(field << 3 | type, bytes);
    insert(message, at, bytes, key + encode_varint(number, bytes + key));
}

void protobuf_integer(struct protobuf *message, unsigned field, uint64_t value)
{
    insert_heading(message, message->size, field, WIRE_INTEGER, value);
}

void protobuf_bytes(struct protobuf *message, unsigned field, const void *bytes, size_t size)
{
    insert_heading(message, message->size, field, WIRE_BYTES, size);
    insert(message, message->size, bytes, size);
}

void protobuf_text(struct protobuf *message, unsigned field, const char *text)
{
    protobuf_bytes(message, field, text, strlen(text));
}

void protobuf_wrap(struct protobuf *message, unsigned field, size_t start)
{
    insert_heading(message, start, field, WIRE_BYTES, message->size - start);
}

/* Writes the three kinds of Protocol Buffers field that an ONNX file needs. */
#ifndef ONNX_PROTOBUF_H
#define ONNX_PROTOBUF_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Start from {0}, and release `bytes` with free(). */
struct protobuf {
    unsigned char *bytes;
    size_t size, capacity;
    bool failed; /* Memory ran out. Later calls do nothing, so check once, at the end. */
};

void protobuf_integer(struct protobuf *message, unsigned field, uint64_t value);
void protobuf_bytes(struct protobuf *message, unsigned field, const void *bytes, size_t size);
void protobuf_text(struct protobuf *message, unsigned field, const char *text);

/* Makes the fields that were written since `message->size` was `start` into one nested message. */
void protobuf_wrap(struct protobuf *message, unsigned field, size_t start);

#endif

/* An ONNX file is one Protocol Buffers message. It needs only integers, bytes and nested messages,
 * so they are encoded here without a library. A nested message's length comes before it, and is
 * inserted once its fields have been written. */
#include "onnx/writer.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "support/support.h"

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

static void protobuf_integer(struct protobuf *message, unsigned field, uint64_t value)
{
    insert_heading(message, message->size, field, WIRE_INTEGER, value);
}

static void protobuf_bytes(struct protobuf *message, unsigned field, const void *bytes, size_t size)
{
    insert_heading(message, message->size, field, WIRE_BYTES, size);
    insert(message, message->size, bytes, size);
}

static void protobuf_text(struct protobuf *message, unsigned field, const char *text)
{
    protobuf_bytes(message, field, text, strlen(text));
}

/* Makes the fields that were written since `message->size` was `start` into one nested message. */
static void protobuf_wrap(struct protobuf *message, unsigned field, size_t start)
{
    insert_heading(message, start, field, WIRE_BYTES, message->size - start);
}

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "ONNX's raw data is little-endian");

/* The newest that JetPack 5.0's TensorRT reads. */
#define OPSET 13
#define IR_VERSION 7

/* Numbers from onnx.proto, a line for each kind of message. */
/* clang-format off */
enum {
    MODEL_IR_VERSION = 1, MODEL_PRODUCER = 2, MODEL_PRODUCER_VERSION = 3, MODEL_GRAPH = 7,
        MODEL_OPSET = 8, MODEL_METADATA = 14,
    OPSET_VERSION = 2,
    ENTRY_KEY = 1, ENTRY_VALUE = 2,
    GRAPH_NODE = 1, GRAPH_NAME = 2, GRAPH_INITIALIZER = 5, GRAPH_INPUT = 11, GRAPH_OUTPUT = 12,
    NODE_INPUT = 1, NODE_OUTPUT = 2, NODE_NAME = 3, NODE_TYPE = 4, NODE_ATTRIBUTE = 5,
    ATTRIBUTE_NAME = 1, ATTRIBUTE_INTEGER = 3, ATTRIBUTE_INTEGERS = 8, ATTRIBUTE_TYPE = 20,
    TENSOR_DIMENSION = 1, TENSOR_TYPE = 2, TENSOR_NAME = 8, TENSOR_RAW_DATA = 9,
    VALUE_NAME = 1, VALUE_TYPE = 2,
    TYPE_TENSOR = 1, TYPE_ELEMENT = 1, TYPE_SHAPE = 2,
    SHAPE_DIMENSION = 1, DIMENSION_VALUE = 1, DIMENSION_NAME = 2,
    IS_FLOAT32 = 1, IS_INT64 = 7, IS_INTEGER_ATTRIBUTE = 2, IS_INTEGERS_ATTRIBUTE = 7,
};
/* clang-format on */

static struct tensor named(const char *name)
{
    struct tensor tensor;
    snprintf(tensor.name, sizeof tensor.name, "%s", name);
    return tensor;
}

static struct tensor numbered(struct onnx *onnx, const char *kind)
{
    struct tensor tensor;
    snprintf(tensor.name, sizeof tensor.name, "%s_%u", kind, ++onnx->tensors);
    return tensor;
}

static void declare(struct protobuf *file, unsigned field, const char *name, size_t columns)
{
    const size_t value = file->size;
    protobuf_text(file, VALUE_NAME, name);
    const size_t type = file->size;
    protobuf_integer(file, TYPE_ELEMENT, IS_FLOAT32);
    const size_t shape = file->size;
    protobuf_text(file, DIMENSION_NAME, "rows");
    protobuf_wrap(file, SHAPE_DIMENSION, shape);
    const size_t second = file->size;
    protobuf_integer(file, DIMENSION_VALUE, columns);
    protobuf_wrap(file, SHAPE_DIMENSION, second);
    protobuf_wrap(file, TYPE_SHAPE, shape);
    protobuf_wrap(file, TYPE_TENSOR, type);
    protobuf_wrap(file, VALUE_TYPE, type);
    protobuf_wrap(file, field, value);
}

/* One integer, or a list of them. */
struct attribute {
    const char *name;
    const size_t *values;
    size_t count;
};

/* `attribute` may be NULL. */
static struct tensor add_node(struct onnx *onnx, const char *type, const struct tensor *inputs,
                              size_t count, const struct attribute *attribute, struct tensor result)
{
    struct protobuf *file = &onnx->file;
    const size_t node = file->size;
    for (size_t i = 0; i < count; i++)
        protobuf_text(file, NODE_INPUT, inputs[i].name);
    protobuf_text(file, NODE_OUTPUT, result.name);
    protobuf_text(file, NODE_NAME, result.name);
    protobuf_text(file, NODE_TYPE, type);
    if (attribute) {
        const bool is_list = attribute->count > 1;
        const size_t start = file->size;
        protobuf_text(file, ATTRIBUTE_NAME, attribute->name);
        for (size_t i = 0; i < attribute->count; i++)
            protobuf_integer(file, is_list ? ATTRIBUTE_INTEGERS : ATTRIBUTE_INTEGER,
                             attribute->values[i]);
        protobuf_integer(file, ATTRIBUTE_TYPE,
                         is_list ? IS_INTEGERS_ATTRIBUTE : IS_INTEGER_ATTRIBUTE);
        protobuf_wrap(file, NODE_ATTRIBUTE, start);
    }
    protobuf_wrap(file, GRAPH_NODE, node);
    return result;
}

struct tensor onnx_input(struct onnx *onnx, const char *name, size_t columns)
{
    declare(&onnx->file, GRAPH_INPUT, name, columns);
    return named(name);
}

void onnx_output(struct onnx *onnx, const char *name, struct tensor value, size_t columns)
{
    add_node(onnx, "Identity", &value, 1, NULL, named(name));
    declare(&onnx->file, GRAPH_OUTPUT, name, columns);
}

static struct tensor add_constant(struct onnx *onnx, unsigned type, const void *values,
                                  const size_t *sizes, size_t rank)
{
    struct protobuf *file = &onnx->file;
    const struct tensor tensor = numbered(onnx, "Constant");
    const size_t start = file->size;
    size_t bytes = type == IS_INT64 ? sizeof(int64_t) : sizeof(float);
    for (size_t i = 0; i < rank; i++) {
        protobuf_integer(file, TENSOR_DIMENSION, sizes[i]);
        bytes *= sizes[i];
    }
    protobuf_integer(file, TENSOR_TYPE, type);
    protobuf_text(file, TENSOR_NAME, tensor.name);
    protobuf_bytes(file, TENSOR_RAW_DATA, values, bytes);
    protobuf_wrap(file, GRAPH_INITIALIZER, start);
    return tensor;
}

struct tensor onnx_constant(struct onnx *onnx, const float *values, const size_t *sizes,
                            size_t rank)
{
    return add_constant(onnx, IS_FLOAT32, values, sizes, rank);
}

struct tensor onnx_apply(struct onnx *onnx, const char *type, const struct tensor *operands,
                         size_t count)
{
    return add_node(onnx, type, operands, count, NULL, numbered(onnx, type));
}

struct tensor onnx_unary(struct onnx *onnx, const char *type, struct tensor x)
{
    return onnx_apply(onnx, type, &x, 1);
}

struct tensor onnx_binary(struct onnx *onnx, const char *type, struct tensor a, struct tensor b)
{
    return onnx_apply(onnx, type, (struct tensor[]){a, b}, 2);
}

struct tensor onnx_dense(struct onnx *onnx, struct tensor x, const float *weights,
                         const float *biases, size_t inputs, size_t outputs)
{
    const struct attribute transposed = {"transB", (size_t[]){1}, 1};
    struct tensor operands[3] = {x};
    operands[1] = onnx_constant(onnx, weights, (size_t[]){outputs, inputs}, 2);
    operands[2] = onnx_constant(onnx, biases, (size_t[]){1, outputs}, 2);
    return add_node(onnx, "Gemm", operands, COUNT_OF(operands), &transposed,
                    numbered(onnx, "Gemm"));
}

struct tensor onnx_conv(struct onnx *onnx, struct tensor x, const float *weights,
                        const float *biases, const size_t sizes[ONNX_MAX_RANK])
{
    const struct attribute window = {"kernel_shape", sizes + 2, 2};
    struct tensor operands[3] = {x};
    operands[1] = onnx_constant(onnx, weights, sizes, ONNX_MAX_RANK);
    operands[2] = onnx_constant(onnx, biases, sizes, 1);
    return add_node(onnx, "Conv", operands, COUNT_OF(operands), &window, numbered(onnx, "Conv"));
}

struct tensor onnx_reshape(struct onnx *onnx, struct tensor x, const size_t *sizes, size_t count)
{
    int64_t shape[ONNX_MAX_RANK] = {-1};
    for (size_t i = 0; i < count; i++)
        shape[i + 1] = (int64_t)sizes[i];
    return onnx_binary(onnx, "Reshape", x,
                       add_constant(onnx, IS_INT64, shape, (size_t[]){count + 1}, 1));
}

struct tensor onnx_transpose(struct onnx *onnx, struct tensor x, const size_t *axes, size_t rank)
{
    const struct attribute order = {"perm", axes, rank};
    return add_node(onnx, "Transpose", &x, 1, &order, numbered(onnx, "Transpose"));
}

void onnx_end_graph(struct onnx *onnx)
{
    struct protobuf *file = &onnx->file;
    protobuf_text(file, GRAPH_NAME, "tanhd");
    protobuf_wrap(file, MODEL_GRAPH, 0);
    protobuf_integer(file, MODEL_IR_VERSION, IR_VERSION);
    protobuf_text(file, MODEL_PRODUCER, "tanhd");
    protobuf_text(file, MODEL_PRODUCER_VERSION, TANHD_VERSION);
    const size_t opset = file->size;
    protobuf_integer(file, OPSET_VERSION, OPSET);
    protobuf_wrap(file, MODEL_OPSET, opset);
}

void onnx_notes(struct onnx *onnx, const struct tanhd_note *notes, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        const size_t entry = onnx->file.size;
        protobuf_text(&onnx->file, ENTRY_KEY, notes[i].key);
        protobuf_text(&onnx->file, ENTRY_VALUE, notes[i].value);
        protobuf_wrap(&onnx->file, MODEL_METADATA, entry);
    }
}

void *onnx_finish(struct onnx *onnx, size_t *size)
{
    if (onnx->file.failed) {
        free(onnx->file.bytes);
        return NULL;
    }
    *size = onnx->file.size;
    return onnx->file.bytes;
}

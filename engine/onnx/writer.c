#include "onnx/writer.h"

#include <stdio.h>
#include <stdlib.h>

#include "support/support.h"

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
    ATTRIBUTE_NAME = 1, ATTRIBUTE_INTEGER = 3, ATTRIBUTE_TYPE = 20,
    TENSOR_DIMENSION = 1, TENSOR_TYPE = 2, TENSOR_NAME = 8, TENSOR_RAW_DATA = 9,
    VALUE_NAME = 1, VALUE_TYPE = 2,
    TYPE_TENSOR = 1, TYPE_ELEMENT = 1, TYPE_SHAPE = 2,
    SHAPE_DIMENSION = 1, DIMENSION_VALUE = 1, DIMENSION_NAME = 2,
    IS_FLOAT32 = 1, IS_INTEGER_ATTRIBUTE = 2,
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

/* `flag`, unless NULL, is an attribute that is set to 1. */
static struct tensor add_node(struct onnx *onnx, const char *type, const struct tensor *inputs,
                              size_t count, const char *flag, struct tensor result)
{
    struct protobuf *file = &onnx->file;
    const size_t node = file->size;
    for (size_t i = 0; i < count; i++)
        protobuf_text(file, NODE_INPUT, inputs[i].name);
    protobuf_text(file, NODE_OUTPUT, result.name);
    protobuf_text(file, NODE_NAME, result.name);
    protobuf_text(file, NODE_TYPE, type);
    if (flag) {
        const size_t attribute = file->size;
        protobuf_text(file, ATTRIBUTE_NAME, flag);
        protobuf_integer(file, ATTRIBUTE_INTEGER, 1);
        protobuf_integer(file, ATTRIBUTE_TYPE, IS_INTEGER_ATTRIBUTE);
        protobuf_wrap(file, NODE_ATTRIBUTE, attribute);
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

struct tensor onnx_constant(struct onnx *onnx, const float *values, size_t rows, size_t columns)
{
    struct protobuf *file = &onnx->file;
    const struct tensor tensor = numbered(onnx, "Constant");
    const size_t start = file->size;
    protobuf_integer(file, TENSOR_DIMENSION, rows);
    protobuf_integer(file, TENSOR_DIMENSION, columns);
    protobuf_integer(file, TENSOR_TYPE, IS_FLOAT32);
    protobuf_text(file, TENSOR_NAME, tensor.name);
    protobuf_bytes(file, TENSOR_RAW_DATA, values, rows * columns * sizeof *values);
    protobuf_wrap(file, GRAPH_INITIALIZER, start);
    return tensor;
}

struct tensor onnx_unary(struct onnx *onnx, const char *type, struct tensor x)
{
    return add_node(onnx, type, &x, 1, NULL, numbered(onnx, type));
}

struct tensor onnx_binary(struct onnx *onnx, const char *type, struct tensor a, struct tensor b)
{
    return add_node(onnx, type, (struct tensor[]){a, b}, 2, NULL, numbered(onnx, type));
}

struct tensor onnx_dense(struct onnx *onnx, struct tensor x, const float *weights,
                         const float *biases, size_t inputs, size_t outputs)
{
    struct tensor operands[3] = {x};
    operands[1] = onnx_constant(onnx, weights, outputs, inputs);
    operands[2] = onnx_constant(onnx, biases, 1, outputs);
    return add_node(onnx, "Gemm", operands, COUNT_OF(operands), "transB", numbered(onnx, "Gemm"));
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

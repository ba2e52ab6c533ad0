/* Builds an ONNX file of float32 tensors, operator by operator. */
#ifndef ONNX_WRITER_H
#define ONNX_WRITER_H

#include <tanhd/model.h>

#include "onnx/protobuf.h"

/* Start from {0}, add the graph, call onnx_end_graph(), add notes, and call onnx_finish(). */
struct onnx {
    struct protobuf file;
    unsigned tensors;
};

struct tensor {
    char name[32];
};

/* Inputs and outputs have any number of rows. */
struct tensor onnx_input(struct onnx *onnx, const char *name, size_t columns);
void onnx_output(struct onnx *onnx, const char *name, struct tensor value, size_t columns);

struct tensor onnx_constant(struct onnx *onnx, const float *values, size_t rows, size_t columns);

/* Operators with their default attributes. Those of two tensors broadcast. */
struct tensor onnx_unary(struct onnx *onnx, const char *type, struct tensor x);
struct tensor onnx_binary(struct onnx *onnx, const char *type, struct tensor a, struct tensor b);

/* Each row of `x` through `weights`, [outputs][inputs], plus `biases`. */
struct tensor onnx_dense(struct onnx *onnx, struct tensor x, const float *weights,
                         const float *biases, size_t inputs, size_t outputs);

void onnx_end_graph(struct onnx *onnx);
void onnx_notes(struct onnx *onnx, const struct tanhd_note *notes, size_t count);

/* Returns the file, which the caller releases with free(), or NULL if memory ran out on the way. */
void *onnx_finish(struct onnx *onnx, size_t *size);

#endif

/* Builds an ONNX file of float32 tensors, operator by operator. */
#ifndef ONNX_WRITER_H
#define ONNX_WRITER_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include <tanhd/model.h>

/* A Protocol Buffers message as it is written. */
struct protobuf {
    unsigned char *bytes;
    size_t size, capacity;
    bool failed; /* Memory ran out. Later calls do nothing, so check once, at the end. */
};

/* Start from {0}, add the graph, call onnx_end_graph(), add notes, and call onnx_finish(). */
struct onnx {
    struct protobuf file;
    unsigned tensors;
};

enum {
    ONNX_MAX_RANK = 4
};

struct tensor {
    char name[40];
};

/* Inputs and outputs have any number of rows. */
struct tensor onnx_input(struct onnx *onnx, const char *name, size_t columns);
void onnx_output(struct onnx *onnx, const char *name, struct tensor value, size_t columns);

struct tensor onnx_constant(struct onnx *onnx, const float *values, const size_t *sizes,
                            size_t rank);

/* Operators with their default attributes. Those of two tensors broadcast. */
struct tensor onnx_apply(struct onnx *onnx, const char *type, const struct tensor *operands,
                         size_t count);
struct tensor onnx_unary(struct onnx *onnx, const char *type, struct tensor x);
struct tensor onnx_binary(struct onnx *onnx, const char *type, struct tensor a, struct tensor b);

/* Each row of `x` through `weights`, [outputs][inputs], plus `biases`. */
struct tensor onnx_dense(struct onnx *onnx, struct tensor x, const float *weights,
                         const float *biases, size_t inputs, size_t outputs);

/* Of [rows][channels][height][width]. `sizes` are the weights': filters, channels and the window.
 */
struct tensor onnx_conv(struct onnx *onnx, struct tensor x, const float *weights,
                        const float *biases, const size_t sizes[ONNX_MAX_RANK]);

/* Gives the last axes these sizes, and a first axis whatever is left. */
struct tensor onnx_reshape(struct onnx *onnx, struct tensor x, const size_t *sizes, size_t count);
struct tensor onnx_transpose(struct onnx *onnx, struct tensor x, const size_t *axes, size_t rank);

void onnx_end_graph(struct onnx *onnx);
void onnx_notes(struct onnx *onnx, const struct tanhd_note *notes, size_t count);

/* Returns the file, which the caller releases with free(), or NULL if memory ran out on the way. */
void *onnx_finish(struct onnx *onnx, size_t *size);

#endif

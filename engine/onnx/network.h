/* One network's layers, as ONNX operators. */
#ifndef ONNX_NETWORK_H
#define ONNX_NETWORK_H

#include "graph/graph.h"
#include "onnx/writer.h"

/* Turns [rows][inputs] into [rows][outputs]. `parameters` are in the public layout. */
struct tensor onnx_network(struct onnx *onnx, const struct tanhd_graph *graph,
                           const float *parameters, struct tensor x);

#endif

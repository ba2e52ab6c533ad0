/* What a model file holds of equations. */
#ifndef MODEL_FILE_DYNAMICS_H
#define MODEL_FILE_DYNAMICS_H

#include "graph/graph.h"
#include "model/safetensors.h"

#define DYNAMICS_KEY "dynamics"

/* A new JSON string that describes the graph's equations, or NULL. */
json_t *dynamics_describe(const struct dynamics *dynamics);

/* The graph of such a description, with the scales still to be read; or NULL. */
struct tanhd_graph *dynamics_read(const char *description, const char *layers,
                                  struct tanhd_error *err);

/* Lists the scales and every member's parameters, unless `tensors` is NULL. Returns how many. */
size_t dynamics_tensors(const struct tanhd_model_parts *parts, struct tensor *tensors);

#endif

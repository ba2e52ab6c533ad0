/* The shape of a network, read from text such as "dense(32, tanh), dense(1)". */
#ifndef TANHD_GRAPH_H
#define TANHD_GRAPH_H

#include <stddef.h>
#include <stdint.h>

#include <tanhd/error.h>

#ifdef __cplusplus
extern "C" {
#endif

#define TANHD_MAX_FEATURES 16384
#define TANHD_MAX_LAYERS 32
#define TANHD_MAX_WIDTH 4096
#define TANHD_MAX_MEMBERS 256 /* Of a model. */
#define TANHD_MAX_RUN_MEMBERS 2048
#define TANHD_MAX_PARAMETERS 4000000 /* Over all members. */

struct tanhd_graph; /* Immutable, so threads may share it. */

/* Returns a graph that the caller releases with tanhd_graph_free(), or NULL with a message that
 * names the layer at fault. */
struct tanhd_graph *tanhd_graph_parse(const char *layers, size_t inputs, struct tanhd_error *err);

/* The same for features that run input by input with `lags` values each, which is what a bare
 * "series" needs to know. Its standard spelling is "series(LAGS)". */
struct tanhd_graph *tanhd_graph_parse_lagged(const char *layers, size_t inputs, size_t lags,
                                             struct tanhd_error *err);
void tanhd_graph_free(struct tanhd_graph *graph); /* Accepts NULL. */

/* The layers in their standard spelling. Valid as long as the graph. */
const char *tanhd_graph_text(const struct tanhd_graph *graph);
size_t tanhd_graph_inputs(const struct tanhd_graph *graph);
size_t tanhd_graph_outputs(const struct tanhd_graph *graph);

/* One member's parameters are a flat array of this many floats: for each layer in turn, its
 * weights and then its biases. Weights are [out][in] for a dense layer, [filters][channels][window]
 * for a convolution and [channels] for a batchnorm. After all layers come each batchnorm's running
 * means and then its running variances. */
size_t tanhd_graph_parameters(const struct tanhd_graph *graph);

/* Fills `parameters` with the starting values that `seed` stands for. */
void tanhd_graph_initialise(const struct tanhd_graph *graph, uint64_t seed, float *parameters);

/* The same, except that each unit of a first tanh or sigmoid layer starts as a steep step along one
 * input, for inputs of unit variance. Training then finds fine detail in far fewer steps. */
void tanhd_graph_initialise_steep(const struct tanhd_graph *graph, uint64_t seed,
                                  float *parameters);

#ifdef __cplusplus
}
#endif

#endif

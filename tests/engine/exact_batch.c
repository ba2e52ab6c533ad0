/* Every kind of layer in double precision, with index arithmetic of its own. */
#include <stdlib.h>
#include <string.h>

#include "exact.h"

/* A layer at work. Matrices are [rows][width], with no padding. */
struct layer {
    const struct node *node;
    const double *parameters, *x, *addend;
    size_t rows;
    bool training;
};

static double dense(const struct layer *layer, const double *x, size_t o)
{
    const struct node *node = layer->node;
    const double *weights = layer->parameters + node->packed;
    double z = weights[node->outputs * node->inputs + o];
    for (size_t i = 0; i < node->inputs; i++)
        z += weights[o * node->inputs + i] * x[i];
    return z;
}

static double conv(const struct layer *layer, const double *x, size_t o)
{
    const struct convolution c = layer->node->convolution;
    const size_t across = c.width - c.wide + 1, filter = o % c.filters;
    const size_t top = o / c.filters / across, left = o / c.filters % across;
    const size_t taps = (size_t)c.channels * c.tall * c.wide;
    const double *all = layer->parameters + layer->node->packed, *weight = all + filter * taps;
    double z = all[c.filters * taps + filter];
    for (size_t channel = 0; channel < c.channels; channel++)
        for (size_t i = top; i < top + c.tall; i++)
            for (size_t j = left; j < left + c.wide; j++)
                z += *weight++ * x[(i * c.width + j) * c.channels + channel];
    return z;
}

static void batchnorm(const struct layer *layer, double *y)
{
    const struct node *node = layer->node;
    const size_t channels = node->units, end = layer->rows * node->outputs;
    const double *own = layer->parameters + node->packed, count = (double)end / (double)channels;
    const double *running = layer->parameters + node->packed_statistics;
    for (size_t c = 0; c < channels; c++) {
        double mean = layer->training ? 0 : running[c];
        double variance = layer->training ? 0 : running[channels + c];
        for (size_t i = c; layer->training && i < end; i += channels)
            mean += layer->x[i] / count;
        for (size_t i = c; layer->training && i < end; i += channels)
            variance += pow(layer->x[i] - mean, 2) / count;
        for (size_t i = c; i < end; i += channels)
            y[i] = (layer->x[i] - mean) / sqrt(variance + 1e-5) * own[c] + own[channels + c];
    }
}

static double one_value(const struct layer *layer, size_t row, size_t o)
{
    const struct node *node = layer->node;
    const double *x = layer->x + row * node->inputs;
    double total = 0;
    switch (node->kind) {
    case NODE_DENSE:
        return dense(layer, x, o);
    case NODE_CONV:
        return conv(layer, x, o);
    case NODE_SOFTMAX:
        for (size_t i = 0; i < node->inputs; i++)
            total += exp(x[i]);
        return exp(x[o]) / total;
    case NODE_SERIES:
        return x[o % node->units * (node->inputs / node->units) + o / node->units];
    case NODE_ADD:
        return x[o] + layer->addend[row * node->inputs + o];
    default:
        return x[o];
    }
}

double *exact_batch(const struct tanhd_graph *graph, const double *parameters,
                    const float *features, size_t rows, bool training)
{
    double *values[MAX_NODES + 1] = {calloc(rows * graph->inputs, sizeof(double))};
    for (size_t i = 0; i < rows * graph->inputs; i++)
        values[0][i] = features[i];
    const size_t count = graph->node_count;
    for (size_t n = 0; n < count; n++) {
        const struct node *node = &graph->nodes[n];
        const struct layer layer = {node, parameters, values[node->source], values[node->addend],
                                    rows, training};
        double *y = values[n + 1] = calloc(rows * node->outputs, sizeof *y);
        for (size_t i = 0; i < rows * node->outputs; i++)
            y[i] = exact_activation(node->activation,
                                    one_value(&layer, i / node->outputs, i % node->outputs));
        if (node->kind == NODE_BATCHNORM)
            batchnorm(&layer, y);
    }
    for (size_t n = 0; n < count; n++)
        free(values[n]);
    return values[count];
}

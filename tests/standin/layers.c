/* The stand-in's layers that are not dense: the reference operations, on what the host planned. */
#include <stdlib.h>

#include "cpu/device.h"
#include "share.h"
#include "support/support.h"

typedef void operation(void *device, const struct node *node, struct pass pass);

/* The node reads value 1 and makes value 2. `gradient` is in the padded layout. */
static void apply(struct share s, operation *work, float *gradient, bool passes_back)
{
    const struct blas_operation *op = s.op;
    const struct tanhd_graph graph = {.nodes[0].is_learned = passes_back};
    struct cpu_device device = {
        .graph = &graph,
        .workspace = {.values = {0, op->source, op->values},
                      .deltas = {0, op->source_deltas, op->deltas}},
        .memory = s.memory,
        .gradient = gradient,
        .parameters = s.state,
        .state = s.state,
    };
    const struct node node = {
        .source = 1,
        .result = 2,
        .inputs = op->source_width,
        .outputs = op->width,
        .units = op->units,
        .fan = tap_count(&op->convolution),
        /* By a convolution's gradient, its slopes have been applied. */
        .activation = op->kind == BLAS_CONV ? op->activation : ACTIVATION_NONE,
        .convolution = op->convolution,
        .weights = op->weights,
        .biases = op->biases,
        .means = op->means,
        .variances = op->variances,
    };
    work(&device, &node, (struct pass){0, s.a->rows});
}

static void conv_gradient(struct share s)
{
    const struct blas_operation *op = s.op;
    float *gradient = new_floats(s.plan->padded_size), *slice = last_slice(s);
    apply(s, cpu_reference_ops.conv_gradient, gradient, op->kind == BLAS_CONV_SOURCE_GRADIENT);
    if (op->kind == BLAS_CONV_WEIGHT_GRADIENT)
        for (size_t i = 0; i < (size_t)op->units * op->weight_stride; i++)
            slice[i] = (s.a->first == 0 ? 0 : slice[i]) + gradient[op->weights + i];
    free(gradient);
}

void standin_layer(struct share s)
{
    const struct blas_operation *op = s.op;
    const struct device_ops *ops = &cpu_reference_ops;
    float *gradient = s.memory + op->gradient - op->biases;
    switch (op->kind) {
    case BLAS_CONV:
        apply(s, ops->conv, NULL, false);
        break;
    case BLAS_CONV_WEIGHT_GRADIENT:
    case BLAS_CONV_SOURCE_GRADIENT:
        conv_gradient(s);
        break;
    case BLAS_BATCHNORM:
        apply(s, ops->batchnorm, gradient, false);
        break;
    case BLAS_BATCHNORM_GRADIENT:
        apply(s, ops->batchnorm_gradient, gradient, op->source_deltas != 0);
        break;
    case BLAS_SOFTMAX:
        apply(s, ops->softmax, NULL, false);
        break;
    case BLAS_SOFTMAX_GRADIENT:
        apply(s, ops->softmax_gradient, NULL, true);
        break;
    case BLAS_MIX:
        cpu_mix(&(struct cpu_device){.memory = s.memory},
                (struct mix){op->values, op->source, op->width, op->runs, op->adds, op->addend},
                (struct pass){0, s.a->rows});
        break;
    default:
        abort();
    }
}

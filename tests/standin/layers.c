/* The stand-in's kernels/layers.cu: the reference operations, on what the host passed. */
#include <stdlib.h>

#include "cpu/device.h"
#include "share.h"
#include "support/support.h"

typedef void operation(void *device, const struct node *node, struct pass pass);

/* The node reads value 1 and makes value 2. */
static void apply(struct share s, operation *work, float *gradient, bool passes_back)
{
    const struct blas_arguments *a = s.a;
    const struct tanhd_graph graph = {.nodes[0].is_learned = passes_back};
    struct cpu_device device = {
        .graph = &graph,
        .workspace = {.values = {0, a->source, a->values},
                      .deltas = {0, a->source_deltas, a->deltas}},
        .memory = s.memory,
        .gradient = gradient,
        .parameters = s.state,
        .state = s.state,
    };
    const struct node node = {
        .source = 1,
        .result = 2,
        .inputs = a->source_width,
        .outputs = a->width,
        .units = a->channels,
        .fan = tap_count(&a->convolution),
        .activation = a->activation,
        .convolution = a->convolution,
        .weights = a->weights,
        .biases = a->biases,
        .means = a->means,
        .variances = a->variances,
    };
    work(&device, &node, (struct pass){a->first, a->rows});
}

static void apply_whole(struct share s, operation *work)
{
    apply(s, work, s.memory + s.a->gradient, s.a->source_deltas != 0);
}

void conv_share(struct share s)
{
    apply_whole(s, cpu_reference_ops.conv);
}

void conv_weight_gradient_share(struct share s)
{
    apply(s, cpu_reference_ops.conv_gradient, s.memory + s.a->gradient, false);
}

void conv_source_gradient_share(struct share s)
{
    float *unwanted = new_floats(s.a->padded_size);
    apply(s, cpu_reference_ops.conv_gradient, unwanted, true);
    free(unwanted);
}

void batchnorm_share(struct share s)
{
    apply_whole(s, cpu_reference_ops.batchnorm);
}

void batchnorm_gradient_share(struct share s)
{
    apply_whole(s, cpu_reference_ops.batchnorm_gradient);
}

void softmax_rows_share(struct share s)
{
    apply_whole(s, cpu_reference_ops.softmax);
}

void softmax_gradient_share(struct share s)
{
    apply_whole(s, cpu_reference_ops.softmax_gradient);
}

void mix_share(struct share s)
{
    const struct blas_arguments *a = s.a;
    cpu_mix(&(struct cpu_device){.memory = s.memory},
            (struct mix){a->values, a->source, a->width, a->runs, a->adds, a->addend},
            (struct pass){0, a->rows});
}

#include "graph/layers.h"

#include <stdio.h>
#include <string.h>

#include "support/support.h"

struct spelled {
    char text[MAX_RANK * sizeof "18446744073709551615, "];
};

static struct spelled spell(struct extent extent)
{
    struct spelled spelled = {""};
    char *end = spelled.text;
    for (size_t i = 0; i < extent.rank; i++)
        end += sprintf(end, i == 0 ? "(%zu" : ", %zu", extent.sizes[i]);
    stpcpy(end, ")");
    return spelled;
}

static size_t size_of(struct extent extent)
{
    size_t size = 1;
    for (size_t i = 0; i < extent.rank; i++)
        size *= extent.sizes[i];
    return size;
}

static struct extent flat(size_t size)
{
    return (struct extent){1, {size}};
}

static int append(struct builder *builder, struct node node, struct extent extent)
{
    node.layer = builder->layer - 1;
    node.source = builder->tip.value;
    node.outputs = size_of(extent);
    if (node.outputs > MAX_VALUE_WIDTH)
        return fail_with(builder->err, TANHD_INVALID,
                         "layer %zu: turns %s into %s, which passes the limit of %d values",
                         builder->layer, spell(builder->tip.extent).text, spell(extent).text,
                         MAX_VALUE_WIDTH);
    builder->tip = (struct tip){graph_add(builder->graph, node), extent};
    return 0;
}

static int require_flat(const struct builder *builder, const char *name)
{
    const struct extent extent = builder->tip.extent;
    if (extent.rank == 1)
        return 0;
    return fail_with(builder->err, TANHD_INVALID,
                     "layer %zu: %s needs the shape %s, but gets %s; put flatten before it",
                     builder->layer, name, spell(flat(size_of(extent))).text, spell(extent).text);
}

int build_dense(struct builder *builder, size_t width, enum activation activation)
{
    if (require_flat(builder, "dense") < 0)
        return -1;
    const struct node node = {.kind = NODE_DENSE,
                              .units = width,
                              .fan = size_of(builder->tip.extent),
                              .activation = activation};
    return append(builder, node, flat(width));
}

int build_conv(struct builder *builder, struct extent window, size_t filters,
               enum activation activation)
{
    struct extent extent = builder->tip.extent;
    if (extent.rank != window.rank + 1)
        return fail_with(builder->err, TANHD_INVALID,
                         "layer %zu: conv with the window %s needs a shape %s, but gets %s; put %s "
                         "before it",
                         builder->layer, spell(window).text,
                         window.rank == 1 ? "(length, channels)" : "(height, width, channels)",
                         spell(extent).text, window.rank == 1 ? "series or reshape" : "reshape");
    for (size_t i = 0; i < window.rank; i++)
        if (window.sizes[i] > extent.sizes[i])
            return fail_with(builder->err, TANHD_INVALID,
                             "layer %zu: conv's window %s does not fit in the shape %s",
                             builder->layer, spell(window).text, spell(extent).text);

    struct node node = {.kind = NODE_CONV,
                        .units = filters,
                        .activation = activation,
                        .is_planar = window.rank == 2};
    node.convolution = (struct convolution){
        .height = node.is_planar ? (unsigned)extent.sizes[0] : 1,
        .width = (unsigned)extent.sizes[window.rank - 1],
        .channels = (unsigned)extent.sizes[window.rank],
        .tall = node.is_planar ? (unsigned)window.sizes[0] : 1,
        .wide = (unsigned)window.sizes[window.rank - 1],
        .filters = (unsigned)filters,
    };
    node.fan = tap_count(&node.convolution);
    for (size_t i = 0; i < window.rank; i++)
        extent.sizes[i] -= window.sizes[i] - 1;
    extent.sizes[window.rank] = filters;
    return append(builder, node, extent);
}

int build_batchnorm(struct builder *builder)
{
    const struct extent extent = builder->tip.extent;
    const size_t channels = extent.sizes[extent.rank - 1];
    return append(builder, (struct node){.kind = NODE_BATCHNORM, .units = channels}, extent);
}

int build_softmax(struct builder *builder)
{
    if (require_flat(builder, "softmax") < 0)
        return -1;
    if (size_of(builder->tip.extent) == 1)
        return fail_with(builder->err, TANHD_INVALID,
                         "layer %zu: the softmax of one value is always 1", builder->layer);
    return append(builder, (struct node){.kind = NODE_SOFTMAX}, builder->tip.extent);
}

int build_reshape(struct builder *builder, struct extent extent)
{
    const struct extent given = builder->tip.extent;
    if (size_of(extent) != size_of(given))
        return fail_with(builder->err, TANHD_INVALID,
                         "layer %zu: reshape cannot turn %s, which has %zu values, into %s, which "
                         "has %zu",
                         builder->layer, spell(given).text, size_of(given), spell(extent).text,
                         size_of(extent));
    builder->tip.extent = extent;
    return 0;
}

int build_flatten(struct builder *builder)
{
    return build_reshape(builder, flat(size_of(builder->tip.extent)));
}

int build_series(struct builder *builder, size_t lags)
{
    if (require_flat(builder, "series") < 0)
        return -1;
    const size_t size = size_of(builder->tip.extent);
    if (lags == 0)
        return fail_with(builder->err, TANHD_INVALID,
                         "layer %zu: series cannot turn (%zu) into (lags, inputs): it needs "
                         "features that are the same lags of each input, and nothing else",
                         builder->layer, size);
    if (size % lags != 0)
        return fail_with(builder->err, TANHD_INVALID,
                         "layer %zu: series cannot turn (%zu) into (%zu, inputs)", builder->layer,
                         size, lags);
    return append(builder, (struct node){.kind = NODE_SERIES, .units = size / lags},
                  (struct extent){2, {lags, size / lags}});
}

void build_fork(struct builder *builder)
{
    append(builder, (struct node){.kind = NODE_FORK}, builder->tip.extent);
}

int build_join(struct builder *builder, struct tip first_branch, size_t layer)
{
    const struct spelled first = spell(first_branch.extent), second = spell(builder->tip.extent);
    if (strcmp(first.text, second.text) != 0)
        return fail_with(builder->err, TANHD_INVALID,
                         "layer %zu: add needs branches of one shape, but they give %s and %s",
                         layer, first.text, second.text);
    return append(builder, (struct node){.kind = NODE_ADD, .addend = first_branch.value},
                  first_branch.extent);
}

int build_end(const struct builder *builder)
{
    const struct tanhd_graph *graph = builder->graph;
    const struct extent extent = builder->tip.extent;
    if (graph->packed_size > TANHD_MAX_PARAMETERS)
        return fail_with(builder->err, TANHD_INVALID, "%zu parameters pass the limit of %d",
                         graph->packed_size, TANHD_MAX_PARAMETERS);
    if (graph->packed_size == 0)
        return fail_with(builder->err, TANHD_INVALID,
                         "these layers have nothing to learn; add one such as dense(1)");
    if (extent.rank > 1)
        return fail_with(builder->err, TANHD_INVALID,
                         "layer %zu: outputs need the shape %s, but it gives %s; put flatten "
                         "after it",
                         builder->layer, spell(flat(size_of(extent))).text, spell(extent).text);
    if (size_of(extent) > TANHD_MAX_WIDTH)
        return fail_with(builder->err, TANHD_INVALID, "layer %zu: %zu outputs pass the limit of %d",
                         builder->layer, size_of(extent), TANHD_MAX_WIDTH);
    return 0;
}

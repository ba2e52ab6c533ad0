/* Reads layer text by recursive descent, and writes its standard spelling as it goes.
 *
 *   layers = layer {"," layer}
 *   branch = layer | "(" layers ")" */
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "graph/layers.h"
#include "support/support.h"

#define DIGITS "0123456789"

static const struct {
    const char *name;
    enum activation activation;
} activations[] = {
    {"linear", ACTIVATION_NONE},     {"tanh", ACTIVATION_TANH}, {"relu", ACTIVATION_RELU},
    {"sigmoid", ACTIVATION_SIGMOID}, {"none", ACTIVATION_NONE},
};

struct parser {
    const char *at;
    size_t lags; /* For a series that does not give its own; 0 if unknown. */
    struct builder builder;
};

static int read_layers(struct parser *parser);
static int read_layer(struct parser *parser);

__attribute__((format(printf, 2, 3))) static void spell(struct parser *parser, const char *format,
                                                        ...)
{
    struct tanhd_graph *graph = parser->builder.graph;
    const size_t used = strlen(graph->text);
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(graph->text + used, sizeof graph->text - used, format, arguments);
    va_end(arguments);
}

static void skip_spaces(struct parser *parser)
{
    parser->at += strspn(parser->at, " \t\r\n");
}

/* The length of the word, number or single sign that comes next. */
static size_t next_token(struct parser *parser)
{
    skip_spaces(parser);
    const size_t word = strcspn(parser->at, " \t\r\n(),");
    return word > 0 || *parser->at == '\0' ? word : 1;
}

static bool take(struct parser *parser, const char *token)
{
    const size_t length = next_token(parser);
    if (length != strlen(token) || strncasecmp(parser->at, token, length) != 0)
        return false;
    parser->at += length;
    return true;
}

static int expected(struct parser *parser, const char *what)
{
    const size_t length = next_token(parser);
    if (length == 0)
        return fail_with(parser->builder.err, TANHD_INVALID,
                         "layer %zu: expected %s, but the text ends", parser->builder.layer, what);
    return fail_with(parser->builder.err, TANHD_INVALID, "layer %zu: expected %s, not \"%.*s\"",
                     parser->builder.layer, what, (int)length, parser->at);
}

/* Takes a bracket or a comma that has to come next. */
static int read_sign(struct parser *parser, const char *sign)
{
    if (take(parser, sign)) {
        spell(parser, *sign == ',' ? "%s " : "%s", sign);
        return 0;
    }
    return expected(parser, (char[]){'"', *sign, '"', '\0'});
}

static int read_number(struct parser *parser, const char *name, size_t most, size_t *number)
{
    const size_t length = next_token(parser);
    *number = strspn(parser->at, DIGITS) == length ? strtoul(parser->at, NULL, 10) : 0;
    if (*number < 1 || *number > most) {
        char what[64];
        snprintf(what, sizeof what, "%s from 1 to %zu", name, most);
        return expected(parser, what);
    }
    parser->at += length;
    spell(parser, "%zu", *number);
    return 0;
}

/* Reads "5", "3x3" or "3 x 3". */
static int read_window(struct parser *parser, struct extent *window)
{
    *window = (struct extent){0};
    for (;;) {
        skip_spaces(parser);
        const size_t digits = strspn(parser->at, DIGITS);
        const size_t size = digits > 0 ? strtoul(parser->at, NULL, 10) : 0;
        if (size < 1 || size > TANHD_MAX_WIDTH)
            return expected(parser, "a window such as 5 or 3x3");
        spell(parser, window->rank > 0 ? "x%zu" : "%zu", size);
        window->sizes[window->rank++] = size;
        parser->at += digits;
        skip_spaces(parser);
        if (window->rank == 2 || strncasecmp(parser->at, "x", 1) != 0)
            return 0;
        parser->at++;
    }
}

/* Reads the end of a dense layer or a convolution: an optional activation, and the bracket. */
static int read_activation(struct parser *parser, enum activation *activation)
{
    *activation = ACTIVATION_NONE;
    if (!take(parser, ","))
        return read_sign(parser, ")");
    for (size_t i = 0; i < COUNT_OF(activations); i++) {
        if (take(parser, activations[i].name)) {
            *activation = activations[i].activation;
            if (*activation != ACTIVATION_NONE)
                spell(parser, ", %s", activations[i].name);
            return read_sign(parser, ")");
        }
    }
    return expected(parser, "tanh, relu, sigmoid or linear");
}

static int read_dense(struct parser *parser)
{
    size_t width;
    enum activation activation;
    if (read_sign(parser, "(") < 0 || read_number(parser, "a width", TANHD_MAX_WIDTH, &width) < 0 ||
        read_activation(parser, &activation) < 0)
        return -1;
    return build_dense(&parser->builder, width, activation);
}

static int read_conv(struct parser *parser)
{
    struct extent window;
    size_t filters;
    enum activation activation;
    if (read_sign(parser, "(") < 0 || read_window(parser, &window) < 0 ||
        read_sign(parser, ",") < 0 ||
        read_number(parser, "a number of filters", TANHD_MAX_WIDTH, &filters) < 0 ||
        read_activation(parser, &activation) < 0)
        return -1;
    return build_conv(&parser->builder, window, filters, activation);
}

static int read_reshape(struct parser *parser)
{
    struct extent extent = {0};
    do {
        if (read_sign(parser, extent.rank == 0 ? "(" : ",") < 0 ||
            read_number(parser, "a size", MAX_VALUE_WIDTH, &extent.sizes[extent.rank++]) < 0)
            return -1;
        skip_spaces(parser);
    } while (extent.rank < MAX_RANK && *parser->at == ',');
    if (read_sign(parser, ")") < 0)
        return -1;
    return build_reshape(&parser->builder, extent);
}

static int read_series(struct parser *parser)
{
    size_t lags = parser->lags;
    skip_spaces(parser);
    if (*parser->at != '(')
        spell(parser, "(%zu)", lags);
    else if (read_sign(parser, "(") < 0 ||
             read_number(parser, "a number of lags", MAX_VALUE_WIDTH, &lags) < 0 ||
             read_sign(parser, ")") < 0)
        return -1;
    if (parser->builder.tip.value == 0 && parser->lags > 0 && lags != parser->lags)
        return fail_with(parser->builder.err, TANHD_INVALID,
                         "layer %zu: series(%zu) does not fit inputs of %zu lags",
                         parser->builder.layer, lags, parser->lags);
    return build_series(&parser->builder, lags);
}

/* A configuration makes a comma of a line break, so one may follow a bracket. */
static int read_branch(struct parser *parser)
{
    take(parser, ",");
    if (!take(parser, "("))
        return read_layer(parser);
    spell(parser, "(");
    take(parser, ",");
    if (read_layers(parser) < 0)
        return -1;
    return read_sign(parser, ")");
}

static int read_add(struct parser *parser)
{
    struct builder *builder = &parser->builder;
    const struct tip start = builder->tip;
    const size_t layer = builder->layer;
    build_fork(builder);
    if (read_sign(parser, "(") < 0 || read_branch(parser) < 0 || read_sign(parser, ",") < 0)
        return -1;
    const struct tip first_branch = builder->tip;
    builder->tip = start;
    if (read_branch(parser) < 0)
        return -1;
    const char *end = parser->at;
    take(parser, ",");
    if (!take(parser, ")")) {
        parser->at = end;
        return expected(parser, "\")\" after add's two branches (put a longer branch in brackets)");
    }
    spell(parser, ")");
    return build_join(builder, first_branch, layer);
}

/* A layer has arguments to read, or else is only built; identity is neither. */
static const struct {
    const char *name;
    int (*read)(struct parser *parser);
    int (*build)(struct builder *builder);
} kinds[] = {
    {"dense", read_dense, NULL},      {"conv", read_conv, NULL},
    {"reshape", read_reshape, NULL},  {"series", read_series, NULL},
    {"add", read_add, NULL},          {"batchnorm", NULL, build_batchnorm},
    {"softmax", NULL, build_softmax}, {"flatten", NULL, build_flatten},
    {"identity", NULL, NULL},
};

static int read_layer(struct parser *parser)
{
    if (++parser->builder.layer > TANHD_MAX_LAYERS)
        return fail_with(parser->builder.err, TANHD_INVALID, "more than the limit of %d layers",
                         TANHD_MAX_LAYERS);
    for (size_t i = 0; i < COUNT_OF(kinds); i++) {
        if (!take(parser, kinds[i].name))
            continue;
        spell(parser, "%s", kinds[i].name);
        if (kinds[i].read)
            return kinds[i].read(parser);
        if (take(parser, "(") && !take(parser, ")"))
            return expected(parser, "no arguments");
        return kinds[i].build ? kinds[i].build(&parser->builder) : 0;
    }
    for (size_t i = 0; i < COUNT_OF(activations); i++)
        if (take(parser, activations[i].name))
            return fail_with(
                parser->builder.err, TANHD_INVALID,
                "layer %zu: an activation goes inside dense or conv, as in dense(32, %s)",
                parser->builder.layer, activations[i].name);
    return expected(parser, "a layer such as dense(32, tanh)");
}

static int read_layers(struct parser *parser)
{
    while (read_layer(parser) == 0) {
        if (!take(parser, ",") || next_token(parser) == 0)
            return 0;
        spell(parser, ", ");
    }
    return -1;
}

static int read_network(struct parser *parser)
{
    if (read_layers(parser) < 0)
        return -1;
    if (next_token(parser) > 0)
        return expected(parser, "a comma before the next layer");
    parser->builder.graph->layer_count = parser->builder.layer;
    return build_end(&parser->builder);
}

struct tanhd_graph *tanhd_graph_parse_lagged(const char *layers, size_t inputs, size_t lags,
                                             struct tanhd_error *err)
{
    if (inputs < 1 || inputs > TANHD_MAX_FEATURES) {
        fail_with(err, TANHD_INVALID, "%zu features; expected 1 to %d", inputs, TANHD_MAX_FEATURES);
        return NULL;
    }
    struct tanhd_graph *graph = calloc_or_fail(1, sizeof *graph, err);
    if (!graph)
        return NULL;
    graph->inputs = inputs;
    struct parser parser = {
        .at = layers,
        .lags = lags,
        .builder = {.graph = graph, .tip.extent = {1, {inputs}}, .err = err},
    };
    if (read_network(&parser) < 0) {
        free(graph);
        return NULL;
    }
    return graph;
}

struct tanhd_graph *tanhd_graph_parse(const char *layers, size_t inputs, struct tanhd_error *err)
{
    return tanhd_graph_parse_lagged(layers, inputs, 0, err);
}

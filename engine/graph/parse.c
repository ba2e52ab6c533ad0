/* Reads layer text: layer {"," layer}, where layer is "dense(" width ["," activation] ")". */
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "graph/graph.h"
#include "support/support.h"

static const struct {
    const char *name;
    enum activation activation;
} activations[] = {
    {"linear", ACTIVATION_NONE},     {"tanh", ACTIVATION_TANH}, {"relu", ACTIVATION_RELU},
    {"sigmoid", ACTIVATION_SIGMOID}, {"none", ACTIVATION_NONE},
};

struct parser {
    const char *at;
    size_t layer; /* The one being read, from 1. */
    struct tanhd_error *err;
};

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
        return fail_with(parser->err, TANHD_INVALID, "layer %zu: expected %s, but the text ends",
                         parser->layer, what);
    return fail_with(parser->err, TANHD_INVALID, "layer %zu: expected %s, not \"%.*s\"",
                     parser->layer, what, (int)length, parser->at);
}

static int read_width(struct parser *parser, size_t *width)
{
    const size_t length = next_token(parser);
    *width = strspn(parser->at, "0123456789") == length ? strtoul(parser->at, NULL, 10) : 0;
    if (*width < 1 || *width > TANHD_MAX_WIDTH)
        return expected(parser, "a width from 1 to 4096");
    parser->at += length;
    return 0;
}

static int read_activation(struct parser *parser, enum activation *activation)
{
    for (size_t i = 0; i < COUNT_OF(activations); i++) {
        if (take(parser, activations[i].name)) {
            *activation = activations[i].activation;
            return 0;
        }
    }
    return expected(parser, "tanh, relu, sigmoid or linear");
}

static void spell_last_layer(struct tanhd_graph *graph)
{
    const struct node *node = &graph->nodes[graph->node_count - 1];
    const bool bare = node->activation == ACTIVATION_NONE;
    const size_t used = strlen(graph->text);
    snprintf(graph->text + used, sizeof graph->text - used, "%sdense(%zu%s%s)", used ? ", " : "",
             node->outputs, bare ? "" : ", ", bare ? "" : activations[node->activation].name);
}

static int read_layer(struct parser *parser, struct tanhd_graph *graph)
{
    size_t width;
    enum activation activation = ACTIVATION_NONE;
    if (++parser->layer > TANHD_MAX_LAYERS)
        return fail_with(parser->err, TANHD_INVALID, "more than the limit of %d layers",
                         TANHD_MAX_LAYERS);
    if (!take(parser, "dense"))
        return expected(parser, "a layer such as dense(32, tanh)");
    if (!take(parser, "("))
        return expected(parser, "\"(\"");
    if (read_width(parser, &width) < 0)
        return -1;
    if (take(parser, ",") && read_activation(parser, &activation) < 0)
        return -1;
    if (!take(parser, ")"))
        return expected(parser, "\")\"");
    graph_add_dense(graph, width, activation);
    spell_last_layer(graph);
    return 0;
}

static int read_layers(struct parser *parser, struct tanhd_graph *graph)
{
    bool separated;
    do {
        if (read_layer(parser, graph) < 0)
            return -1;
        separated = take(parser, ",");
    } while (separated && next_token(parser) > 0);
    if (next_token(parser) > 0)
        return expected(parser, "a comma before the next layer");
    if (graph->packed_size > TANHD_MAX_PARAMETERS)
        return fail_with(parser->err, TANHD_INVALID, "%zu parameters pass the limit of %d",
                         graph->packed_size, TANHD_MAX_PARAMETERS);
    return 0;
}

struct tanhd_graph *tanhd_graph_parse(const char *layers, size_t inputs, struct tanhd_error *err)
{
    if (inputs < 1 || inputs > TANHD_MAX_FEATURES) {
        fail_with(err, TANHD_INVALID, "%zu features; expected 1 to %d", inputs, TANHD_MAX_FEATURES);
        return NULL;
    }
    struct tanhd_graph *graph = calloc(1, sizeof *graph);
    if (!graph) {
        fail_no_memory(err);
        return NULL;
    }
    graph->inputs = inputs;
    struct parser parser = {.at = layers, .err = err};
    if (read_layers(&parser, graph) < 0) {
        free(graph);
        return NULL;
    }
    return graph;
}

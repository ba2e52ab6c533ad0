/* Compiles in two passes. The first parses the text into a tree. The second goes down that tree and
 * looks up the names, since only its place tells whether "idle" is a channel or a category. */
#include "features/formula.h"

#include <ctype.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/names.h"
#include "base/units.h"

/* With these, one value takes some milliseconds and some megabytes at the most. */
#define MOST_NODES_IN_ALL 1024
#define MOST_STEPS 100000
#define MOST_WORK 1000000
#define LONGEST_BACK (3650 * DAY)

#define MOST_QUOTED 100

static const char *const time_functions[] = {
    [FORMULA_DELAY] = "delay", [FORMULA_RATE] = "rate",     [FORMULA_MEAN] = "mean",
    [FORMULA_STD] = "std",     [FORMULA_LOWEST] = "lowest", [FORMULA_HIGHEST] = "highest",
};

struct compiler {
    struct parser parser;
    struct formula *formula;
    const char *places[FORMULA_MOST_NODES]; /* Where each node's text starts. */
    formula_lookup lookup;
    void *context;
    struct error *err;
    bool has_error; /* The lookup's, and not the parser's. */
};

static int add_node(struct parser *parser, struct formula_node node, const char *place)
{
    struct compiler *compiler = parser->context;
    struct formula *formula = compiler->formula;
    if (formula->count == FORMULA_MOST_NODES)
        return parser_fail(parser, "it passes the limit of %d names, numbers and operations",
                           FORMULA_MOST_NODES);
    compiler->places[formula->count] = place;
    formula->nodes[formula->count] = node;
    return (int)formula->count++;
}

static int add_number(struct parser *parser, double value)
{
    if (!isfinite(value))
        return parser_fail(parser, "the number is too large");
    return add_node(parser, (struct formula_node){FORMULA_NUMBER, .number = value}, parser->at);
}

static int add_operation(struct parser *parser, enum operator_code code, int a, int b)
{
    const struct compiler *compiler = parser->context;
    return add_node(parser, (struct formula_node){FORMULA_OPERATION, code, .a = a, .b = b},
                    compiler->places[a]);
}

static bool is_quote(char c)
{
    return c == '"' || c == '\'';
}

/* Copies the name at `text`, as much as fits, and returns its end; or NULL if its quote is not
 * closed. A plain name is words joined by dots. Within quotes, a doubled one stands for one. */
static const char *scan_name(const char *text, char name[NAME_SIZE + 1])
{
    if (!is_quote(*text)) {
        size_t length = word_length(text);
        while (text[length] == '.' && word_length(text + length + 1) > 0)
            length += 1 + word_length(text + length + 1);
        snprintf(name, NAME_SIZE + 1, "%.*s", (int)length, text);
        return text + length;
    }
    const char quote = *text++;
    size_t length = 0;
    for (; *text && (*text != quote || text[1] == quote); text += 1 + (*text == quote))
        if (length < NAME_SIZE)
            name[length++] = *text;
    name[length] = '\0';
    return *text ? text + 1 : NULL;
}

/* Any word may be a channel, even "rate" or "max", unless a bracket follows it. */
static int read_name(struct parser *parser)
{
    const char *start = parser->at;
    if (!is_quote(*start) && (word_length(start) == 0 || isdigit((unsigned char)*start)))
        return PARSER_NO_NAME;
    char name[NAME_SIZE + 1];
    const char *end = scan_name(start, name);
    if (!end)
        return parser_fail(parser, "the quote is not closed");
    if (!is_quote(*start)) {
        if (name_equal(name, "and") || name_equal(name, "or") || name_equal(name, "not"))
            return parser_expected(parser, "a number, a name or \"(\"");
        if (name_equal(name, "pi") || end[strspn(end, SPACES)] == '(')
            return PARSER_NO_NAME;
    }
    struct error err;
    if (name_check(name, &err))
        return parser_fail(parser, "%s", err.message);
    const int node = add_node(parser, (struct formula_node){.kind = FORMULA_OPERAND}, start);
    if (node >= 0)
        parser->at = end;
    return node;
}

static int read_duration(struct parser *parser, int64_t *duration)
{
    if (!parser_take(parser, ","))
        return parser_expected(parser, "a comma and a duration, such as 5m");
    parser->at += strspn(parser->at, SPACES);
    size_t length = strcspn(parser->at, ",)");
    while (length > 0 && strchr(SPACES, parser->at[length - 1]))
        length--;
    if (length == 0)
        return parser_expected(parser, "a duration, such as 5m");
    char text[MOST_QUOTED + 1];
    struct error err;
    snprintf(text, sizeof text, "%.*s", (int)text_cut(parser->at, length, MOST_QUOTED), parser->at);
    if (duration_parse(text, duration, &err))
        return parser_fail(parser, "%s", err.message);
    parser->at += strlen(text);
    return 0;
}

static int read_time_function(struct parser *parser, size_t length)
{
    const char *start = parser->at;
    struct formula_node node = {.kind = FORMULA_DELAY};
    while (node.kind <= FORMULA_HIGHEST && !parser_is_at(parser, time_functions[node.kind]))
        node.kind++;
    if (node.kind > FORMULA_HIGHEST)
        return parser_fail(parser,
                           "\"%.*s\" is none of sqrt, exp, log, sin, cos, tanh, abs, min, max, "
                           "delay, mean, std, lowest, highest and rate; a name with brackets goes "
                           "in double quotes",
                           (int)text_cut(start, length, MOST_QUOTED), start);
    parser->at += length;
    if (!parser_take(parser, "("))
        return parser_expected(parser, "\"(\"");
    node.a = node.b = parser_read(parser);
    if (node.a < 0 || read_duration(parser, &node.duration))
        return -1;
    if (node.duration == 0 && node.kind != FORMULA_DELAY) {
        parser->at = start;
        return parser_fail(parser, "%s needs a duration above 0s", time_functions[node.kind]);
    }
    if (!parser_take(parser, ")"))
        return parser_expected(parser, "\")\"");
    return add_node(parser, node, start);
}

static const struct language formula_language = {.has_conditions = true,
                                                 .number = add_number,
                                                 .operation = add_operation,
                                                 .name = read_name,
                                                 .other_word = read_time_function};

/* The parser, placed so that a failure points at this node. */
static struct parser *point_at(struct compiler *compiler, int index)
{
    compiler->parser.at = compiler->places[index];
    return &compiler->parser;
}

static bool are_numbers(const struct formula_operand *operand)
{
    double number;
    for (size_t i = 0; i < operand->category_count; i++)
        if (!number_parse(operand->categories[i], &number))
            return false;
    return true;
}

static int resolve_name(struct compiler *compiler, int index)
{
    struct formula_node *node = &compiler->formula->nodes[index];
    char name[NAME_SIZE + 1];
    scan_name(compiler->places[index], name);
    if (!is_quote(*compiler->places[index]) &&
        (name_equal(name, "true") || name_equal(name, "false"))) {
        *node = (struct formula_node){FORMULA_NUMBER, .number = name_equal(name, "true")};
        return 0;
    }
    if (compiler->lookup(compiler->context, name, &node->operand, compiler->err)) {
        compiler->has_error = true;
        return -1;
    }
    node->numbers_categories = node->operand.category_count > 0 && are_numbers(&node->operand);
    return 0;
}

static int resolve(struct compiler *compiler, int index);

static int require_number(struct compiler *compiler, int index)
{
    const struct formula_node *nodes = compiler->formula->nodes;
    if (!formula_node_is_category(&nodes[index]))
        return 0;
    while (nodes[index].kind == FORMULA_DELAY)
        index = nodes[index].a;
    char name[NAME_SIZE + 1];
    const char *start = compiler->places[index];
    const int length = (int)(scan_name(start, name) - start);
    return parser_fail(point_at(compiler, index),
                       "%s has categories, and is no number; compare it with one, as in %.*s == "
                       "\"%s\"",
                       name, length, start, nodes[index].operand.categories[0]);
}

static int resolve_number(struct compiler *compiler, int index)
{
    return resolve(compiler, index) ? -1 : require_number(compiler, index);
}

/* Makes a name or a number that spells one of the categories into that one's index. */
static bool take_as_category(struct compiler *compiler, int index,
                             const struct formula_operand *owner)
{
    struct formula_node *node = &compiler->formula->nodes[index];
    char name[NAME_SIZE + 1] = "";
    if (node->kind == FORMULA_OPERAND)
        scan_name(compiler->places[index], name);
    for (size_t i = 0; i < owner->category_count; i++) {
        double number;
        if (node->kind == FORMULA_NUMBER
                ? number_parse(owner->categories[i], &number) && number == node->number
                : name_equal(owner->categories[i], name)) {
            *node = (struct formula_node){FORMULA_NUMBER, .number = (double)i};
            return true;
        }
    }
    return false;
}

static bool have_same_categories(const struct formula_operand *a, const struct formula_operand *b)
{
    bool same = a->category_count == b->category_count;
    for (size_t i = 0; same && i < a->category_count; i++)
        same = name_equal(a->categories[i], b->categories[i]);
    return same;
}

static int resolve_equality(struct compiler *compiler, const struct formula_node *node)
{
    const struct formula_node *left = &compiler->formula->nodes[node->a];
    const struct formula_node *right = &compiler->formula->nodes[node->b];
    if (resolve(compiler, node->a))
        return -1;
    if (!formula_node_is_category(left))
        return resolve_number(compiler, node->b);
    if (take_as_category(compiler, node->b, &left->operand))
        return 0;
    if (resolve(compiler, node->b))
        return -1;
    if (have_same_categories(&left->operand, &right->operand))
        return 0;
    char list[4 * MOST_QUOTED] = "";
    for (size_t i = 0; i < left->operand.category_count; i++)
        text_append(list, sizeof list, "%s%s", i ? ", " : "", left->operand.categories[i]);
    return parser_fail(point_at(compiler, node->b),
                       "expected one of the categories %.*s, or a channel that has the same",
                       (int)text_cut(list, strlen(list), sizeof list), list);
}

static int resolve(struct compiler *compiler, int index)
{
    struct formula_node *nodes = compiler->formula->nodes, *node = &nodes[index];
    if (node->kind == FORMULA_NUMBER)
        return 0;
    if (node->kind == FORMULA_OPERAND)
        return resolve_name(compiler, index);
    if (node->kind == FORMULA_OPERATION &&
        (node->code == OPERATOR_EQUAL || node->code == OPERATOR_UNEQUAL))
        return resolve_equality(compiler, node);
    if (node->kind != FORMULA_DELAY) {
        if (resolve_number(compiler, node->a))
            return -1;
        return node->b == node->a ? 0 : resolve_number(compiler, node->b);
    }
    if (resolve(compiler, node->a))
        return -1;
    if (formula_node_is_category(&nodes[node->a]))
        node->operand = nodes[node->a].operand;
    return 0;
}

static int64_t larger(int64_t a, int64_t b)
{
    return a > b ? a : b;
}

static int refuse_window(struct compiler *compiler, int index)
{
    char step[UNITS_TEXT_SIZE];
    return parser_fail(point_at(compiler, index), "%s covers more than %d steps of %s",
                       compiler->formula->nodes[index].kind == FORMULA_SETTLED ? "with settle, it"
                                                                               : "this",
                       MOST_STEPS, duration_format(compiler->formula->step, step));
}

/* Where a node is evaluated for one value of the whole formula. */
struct extent {
    int64_t nearest, furthest;
    int64_t steps;  /* In a row. Windows within windows add up, since their steps overlap. */
    int64_t passes; /* A rate goes through its operand twice. */
};

/* Gives each node its extent, and sums up the cost. It stops at a limit, before any overflow. */
static int measure(struct compiler *compiler, int index, struct extent extent)
{
    struct formula *formula = compiler->formula;
    struct formula_node *node = &formula->nodes[index];
    const struct formula_cost inner =
        node->kind == FORMULA_OPERAND ? node->operand.cost : (struct formula_cost){0};
    const int64_t more_steps = larger(inner.steps - 1, 0);
    node->nearest = extent.nearest;
    node->furthest = extent.furthest;

    struct formula_cost *cost = &formula->cost;
    cost->nodes += 1 + inner.nodes;
    cost->work += extent.passes * ((extent.steps - 1) * (1 + inner.nodes) + 1 + inner.work);
    cost->steps = larger(cost->steps, extent.steps + more_steps);
    cost->back = larger(cost->back, extent.furthest + inner.back);
    if (cost->steps > MOST_STEPS)
        return refuse_window(compiler, index);
    if (cost->back > LONGEST_BACK)
        return parser_fail(point_at(compiler, index), "this is read more than 10 years back");
    if (cost->nodes > MOST_NODES_IN_ALL)
        return parser_fail(point_at(compiler, index),
                           "with the formulas in it, it passes the limit of %d names, numbers and "
                           "operations",
                           MOST_NODES_IN_ALL);
    if (cost->work > MOST_WORK)
        return parser_fail(point_at(compiler, index),
                           "one value would take more than %d operations; shorten its windows",
                           MOST_WORK);
    if (node->kind == FORMULA_NUMBER || node->kind == FORMULA_OPERAND)
        return 0;

    if (node->kind >= FORMULA_MEAN) {
        const int64_t more = formula_window(node, formula->step) - 1;
        if (more >= MOST_STEPS)
            return refuse_window(compiler, index);
        extent.steps += more;
        extent.furthest += more * formula->step;
    } else {
        extent.furthest += node->duration;
        extent.nearest += node->kind == FORMULA_DELAY ? node->duration : 0;
        extent.passes *= node->kind == FORMULA_RATE ? 2 : 1;
    }
    if (measure(compiler, node->a, extent))
        return -1;
    return node->b == node->a ? 0 : measure(compiler, node->b, extent);
}

static bool reads_a_channel(const struct formula *formula)
{
    for (size_t i = 0; i < formula->count; i++)
        if (formula->nodes[i].kind == FORMULA_OPERAND)
            return true;
    return false;
}

/* `settle` is NULL unless it is a condition. */
static int compile(struct compiler *compiler, const int64_t *settle)
{
    struct parser *parser = &compiler->parser;
    int root = parser_read(parser);
    if (root < 0)
        return -1;
    if (parser_take(parser, ",")) {
        parser->at--;
        return parser_fail(parser,
                           "expected an operator, not a comma; write a decimal with a point");
    }
    if (*parser->at)
        return parser_expected(parser, "an operator");
    if (settle) {
        const struct formula_node node = {FORMULA_SETTLED, .a = root, .b = root,
                                          .duration = *settle};
        root = add_node(parser, node, parser->start);
    }
    if (root < 0 || resolve(compiler, root))
        return -1;
    parser->at = parser->start;
    if (!reads_a_channel(compiler->formula))
        return parser_fail(parser, "it reads no channel");
    return measure(compiler, root, (struct extent){.steps = 1, .passes = 1});
}

static struct formula *create(const char *text, const int64_t *settle, int64_t step,
                              formula_lookup lookup, void *context, struct error *err)
{
    const size_t length = strlen(text);
    const size_t room = length < FORMULA_MOST_NODES ? length + 1 : FORMULA_MOST_NODES;
    struct formula *formula =
        calloc_or_error(1, sizeof *formula + room * sizeof *formula->nodes, err);
    if (!formula)
        return NULL;
    formula->step = step;
    struct compiler compiler = {{&formula_language, &compiler, text, .at = text},
                                formula,
                                .lookup = lookup,
                                .context = context,
                                .err = err};
    if (compile(&compiler, settle) == 0)
        return formula;
    free(formula);
    if (compiler.has_error)
        return NULL;
    const char *cause = compiler.parser.cause;
    error_set(err, ERROR_CONFIG, "column %d of \"%.*s%s\": %.*s", parser_column(&compiler.parser),
              (int)text_cut(text, length, MOST_QUOTED), text, length > MOST_QUOTED ? "..." : "",
              (int)text_cut(cause, strlen(cause), SIZE_MAX), cause);
    return NULL;
}

struct formula *formula_compile(const char *text, int64_t step, formula_lookup lookup,
                                void *context, struct error *err)
{
    return create(text, NULL, step, lookup, context, err);
}

struct formula *formula_compile_condition(const char *text, int64_t settle, int64_t step,
                                          formula_lookup lookup, void *context, struct error *err)
{
    return create(text, &settle, step, lookup, context, err);
}

bool formula_equal(const struct formula *a, const struct formula *b)
{
    bool same = a->count == b->count;
    for (size_t i = 0; same && i < a->count; i++) {
        const struct formula_node *x = &a->nodes[i], *y = &b->nodes[i];
        same = x->kind == y->kind && x->code == y->code && x->a == y->a && x->b == y->b &&
               x->number == y->number && x->duration == y->duration &&
               x->operand.index == y->operand.index;
    }
    return same;
}

/* Recursive descent, with a function for each rule:
 *
 *   either     = both {"or" both}
 *   both       = negation {"and" negation}
 *   negation   = "not" negation | comparison
 *   comparison = sum [("<" | "<=" | ">" | ">=" | "==" | "=" | "!=" | "<>") sum]
 *   sum        = product {("+" | "-") product}
 *   product    = signed {("*" | "/") signed}
 *   signed     = ("+" | "-") signed | atom [("^" | "**") signed]
 *   atom       = number | name | function "(" expression ["," expression] ")" | "(" expression ")"
 *
 * An expression is an `either` in a language with conditions, and otherwise a `sum`. */
#include "expression/parser.h"

#include <ctype.h>
#include <locale.h>
#include <math.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#define DEEPEST 64 /* Bounds the stack. */

struct spelling {
    const char *text;
    enum operator_code code;
};

static const struct spelling functions[] = {
    {"sqrt", OPERATOR_SQRT},
    {"exp", OPERATOR_EXP},
    {"log", OPERATOR_LOG},
    {"ln", OPERATOR_LOG},
    {"sin", OPERATOR_SIN},
    {"cos", OPERATOR_COS},
    {"tanh", OPERATOR_TANH},
    {"abs", OPERATOR_ABS},
    {"min", OPERATOR_MIN},
    {"max", OPERATOR_MAX},
    {0},
};

/* A sign comes before any that it starts with. */
static const struct spelling comparisons[] = {
    {"<=", OPERATOR_AT_MOST}, {">=", OPERATOR_AT_LEAST}, {"==", OPERATOR_EQUAL},
    {"!=", OPERATOR_UNEQUAL}, {"<>", OPERATOR_UNEQUAL},  {"<", OPERATOR_LESS},
    {">", OPERATOR_GREATER},  {"=", OPERATOR_EQUAL},     {0},
};

size_t word_length(const char *text)
{
    size_t length = 0;
    for (const unsigned char *c = (const unsigned char *)text;
         isalnum(*c) || *c == '_' || *c >= 0x80; c++)
        length++;
    return length;
}

double read_decimal(const char *text, char **end)
{
    locale_t plain = newlocale(LC_ALL_MASK, "C", (locale_t)0); /* This one is never allocated. */
    const double number = strtod_l(text, end, plain);
    freelocale(plain);
    return number;
}

int parser_fail(struct parser *parser, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(parser->cause, sizeof parser->cause, format, arguments);
    va_end(arguments);
    return -1;
}

int parser_expected(struct parser *parser, const char *what)
{
    if (*parser->at == '\0')
        return parser_fail(parser, "expected %s, but the text ends", what);
    const size_t length = word_length(parser->at);
    return parser_fail(parser, "expected %s, not \"%.*s\"", what, length ? (int)length : 1,
                       parser->at);
}

int parser_column(const struct parser *parser)
{
    int column = 1;
    for (const char *c = parser->start; c < parser->at; c++)
        column += (*c & 0xC0) != 0x80; /* Characters, not the bytes of UTF-8. */
    return column;
}

bool parser_take(struct parser *parser, const char *sign)
{
    parser->at += strspn(parser->at, SPACES);
    const bool found = strncmp(parser->at, sign, strlen(sign)) == 0;
    parser->at += found ? strlen(sign) : 0;
    return found;
}

bool parser_is_at(const struct parser *parser, const char *word)
{
    return word_length(parser->at) == strlen(word) &&
           strncasecmp(parser->at, word, strlen(word)) == 0;
}

int parser_close_bracket(struct parser *parser, int node)
{
    if (node < 0 || parser_take(parser, ")"))
        return node;
    return parser_expected(parser, "an operator or \")\"");
}

/* Takes "and", "or" or "not". "not.ready" is a name. */
static bool take_keyword(struct parser *parser, const char *word)
{
    parser->at += strspn(parser->at, SPACES);
    const bool found = parser_is_at(parser, word) && parser->at[strlen(word)] != '.';
    parser->at += found ? strlen(word) : 0;
    return found;
}

/* Passes on a failure in either operand. */
static int apply(struct parser *parser, enum operator_code code, int a, int b)
{
    return a < 0 || b < 0 ? -1 : parser->language->operation(parser, code, a, b);
}

static int apply_to_one(struct parser *parser, enum operator_code code, int a)
{
    return apply(parser, code, a, a);
}

/* Every recursion of the grammar goes through here. */
static int descend(struct parser *parser, int (*read)(struct parser *parser))
{
    if (parser->depth == DEEPEST)
        return parser_fail(parser, "brackets and signs are nested more than %d deep", DEEPEST);
    parser->depth++;
    const int node = read(parser);
    parser->depth--;
    return node;
}

static int read_arguments(struct parser *parser, enum operator_code code)
{
    if (!parser_take(parser, "("))
        return parser_expected(parser, "\"(\"");
    const int a = parser_read(parser);
    int b = a;
    if (a >= 0 && (code == OPERATOR_MIN || code == OPERATOR_MAX))
        b = parser_take(parser, ",") ? parser_read(parser)
                                     : parser_expected(parser, "a second argument");
    const bool has_duration = b >= 0 && b != a && isdigit((unsigned char)parser->at[-1]) &&
                              isalpha((unsigned char)*parser->at);
    if (has_duration && parser->language->has_conditions)
        return parser_fail(parser, "min and max compare two values; over time, use %s(x, D)",
                           code == OPERATOR_MIN ? "lowest" : "highest");
    return apply(parser, code, a, parser_close_bracket(parser, b));
}

static int read_word(struct parser *parser)
{
    const size_t length = word_length(parser->at);
    if (length == 0)
        return parser_expected(parser, "a number, a name or \"(\"");
    for (const struct spelling *function = functions; function->text; function++) {
        if (parser_is_at(parser, function->text)) {
            parser->at += length;
            return read_arguments(parser, function->code);
        }
    }
    if (!parser_is_at(parser, "pi"))
        return parser->language->other_word(parser, length);
    parser->at += length;
    return parser->language->number(parser, M_PI);
}

static int read_atom(struct parser *parser)
{
    if (parser_take(parser, "("))
        return parser_close_bracket(parser, parser_read(parser));
    const int name = parser->language->name(parser);
    if (name != PARSER_NO_NAME)
        return name;
    if (!isdigit((unsigned char)parser->at[*parser->at == '.']))
        return read_word(parser);
    char *end;
    const int number = parser->language->number(parser, read_decimal(parser->at, &end));
    if (number >= 0)
        parser->at = end;
    return number;
}

static int read_signed(struct parser *parser)
{
    if (parser->language->has_line_commas && parser->at > parser->start)
        parser_take(parser, ",");
    if (parser_take(parser, "-"))
        return apply_to_one(parser, OPERATOR_NEGATE, descend(parser, read_signed));
    if (parser_take(parser, "+"))
        return descend(parser, read_signed);
    const int base = read_atom(parser);
    if (base < 0 || !(parser_take(parser, "^") || parser_take(parser, "**")))
        return base;
    return apply(parser, OPERATOR_POWER, base, descend(parser, read_signed));
}

static int read_product(struct parser *parser)
{
    int node = descend(parser, read_signed);
    while (node >= 0 && (parser_take(parser, "*") || parser_take(parser, "/"))) {
        const enum operator_code code = parser->at[-1] == '*' ? OPERATOR_MULTIPLY : OPERATOR_DIVIDE;
        node = apply(parser, code, node, descend(parser, read_signed));
    }
    return node;
}

static int read_sum(struct parser *parser)
{
    int node = read_product(parser);
    while (node >= 0 && (parser_take(parser, "+") || parser_take(parser, "-"))) {
        const enum operator_code code = parser->at[-1] == '+' ? OPERATOR_ADD : OPERATOR_SUBTRACT;
        node = apply(parser, code, node, read_product(parser));
    }
    return node;
}

static const struct spelling *take_comparison(struct parser *parser)
{
    for (const struct spelling *sign = comparisons; sign->text; sign++)
        if (parser_take(parser, sign->text))
            return sign;
    return NULL;
}

static int read_comparison(struct parser *parser)
{
    const int left = read_sum(parser);
    const struct spelling *sign = left < 0 ? NULL : take_comparison(parser);
    if (!sign)
        return left;
    const int node = apply(parser, sign->code, left, read_sum(parser));
    sign = node < 0 ? NULL : take_comparison(parser);
    if (!sign)
        return node;
    /* As in C, "1 < x < 5" would always be true. */
    parser->at -= strlen(sign->text);
    return parser_fail(parser, "join two comparisons with and, as in 1 < x and x < 5");
}

static int read_negation(struct parser *parser)
{
    if (take_keyword(parser, "not"))
        return apply_to_one(parser, OPERATOR_NOT, descend(parser, read_negation));
    return read_comparison(parser);
}

static int read_both(struct parser *parser)
{
    int node = read_negation(parser);
    while (node >= 0 && take_keyword(parser, "and"))
        node = apply(parser, OPERATOR_AND, node, read_negation(parser));
    return node;
}

static int read_either(struct parser *parser)
{
    int node = read_both(parser);
    while (node >= 0 && take_keyword(parser, "or"))
        node = apply(parser, OPERATOR_OR, node, read_both(parser));
    return node;
}

int parser_read(struct parser *parser)
{
    return parser->language->has_conditions ? read_either(parser) : read_sum(parser);
}

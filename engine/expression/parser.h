/* The grammar that equations and formulas share.
 *
 * The parser builds nothing itself. It calls a *language* for each number, name and operation, with
 * the operands before what is made of them, and gets back a *node*: any number from 0 up by which
 * the language knows that result. Every function here that returns an int gives a node, or -1 with
 * the parser's `cause` filled in and `at` left on the mistake. */
#ifndef EXPRESSION_PARSER_H
#define EXPRESSION_PARSER_H

#include <stdbool.h>
#include <stddef.h>

#define SPACES " \t\r\n"

enum operator_code {
    OPERATOR_ADD,
    OPERATOR_SUBTRACT,
    OPERATOR_MULTIPLY,
    OPERATOR_DIVIDE,
    OPERATOR_POWER,
    OPERATOR_MIN,
    OPERATOR_MAX,

    /* Of one operand, which the language is given twice. */
    OPERATOR_NEGATE,
    OPERATOR_ABS,
    OPERATOR_SQRT,
    OPERATOR_EXP,
    OPERATOR_LOG,
    OPERATOR_SIN,
    OPERATOR_COS,
    OPERATOR_TANH,

    /* Only in a language that `has_conditions`. */
    OPERATOR_NOT,
    OPERATOR_AND,
    OPERATOR_OR,
    OPERATOR_EQUAL,
    OPERATOR_UNEQUAL,
    OPERATOR_LESS,
    OPERATOR_AT_MOST,
    OPERATOR_GREATER,
    OPERATOR_AT_LEAST,
};

#define PARSER_NO_NAME (-2)

struct parser;

struct language {
    bool has_conditions;
    bool has_line_commas; /* It comes as a list, with a comma for a line break after an operator. */
    int (*number)(struct parser *parser, double value);
    int (*operation)(struct parser *parser, enum operator_code code, int a, int b);

    /* Reads what the language itself has at `at`: a name, or a function of its own. It is asked
     * first, and returns PARSER_NO_NAME, without moving, to leave the text to the grammar. */
    int (*name)(struct parser *parser);
    /* Reads or refuses a word of so many bytes that is not the grammar's either. */
    int (*other_word)(struct parser *parser, size_t length);
};

/* Set the first four, and leave the rest 0. */
struct parser {
    const struct language *language;
    void *context;
    const char *start, *at;
    int depth;
    char cause[1024];
};

/* Reads as much as makes one expression. The caller looks at what follows it. */
int parser_read(struct parser *parser);

/* Passes over spaces, and over `sign` if that comes next. */
bool parser_take(struct parser *parser, const char *sign);
/* Passes on `node` if a ")" comes next. */
int parser_close_bracket(struct parser *parser, int node);
/* Whether this whole word is at `at`, in any letter case. */
bool parser_is_at(const struct parser *parser, const char *word);

int parser_fail(struct parser *parser, const char *format, ...)
    __attribute__((format(printf, 2, 3)));
/* Fails with "expected WHAT, not ...". */
int parser_expected(struct parser *parser, const char *what);
/* Of `at`, in characters from 1. */
int parser_column(const struct parser *parser);

/* The bytes of the letters, digits and underscores that `text` starts with. */
size_t word_length(const char *text);

/* As strtod(), whatever the locale. */
double read_decimal(const char *text, char **end);

#endif

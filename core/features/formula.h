/* A formula over channels, such as "delay(p1 - p2, 47m)", on the steps of one model.
 *
 * formula.c compiles the text, and formula_values.c evaluates it. Neither knows how a channel is
 * stored: the caller says what each name stands for, and reads its values. docs/formulas.md has the
 * language. Durations are nanoseconds. */
#ifndef FEATURES_FORMULA_H
#define FEATURES_FORMULA_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "base/error.h"
#include "base/times.h"
#include "expression/parser.h"

#define FORMULA_MOST_NODES 256

/* What a formula costs, with those that it is made of. */
struct formula_cost {
    int64_t nodes;
    int64_t work;  /* The nodes that are evaluated for one value, each at every step it needs. */
    int64_t steps; /* The most at which one node is. */
    int64_t back;  /* How long before t the earliest step that it reads ends. */
};

/* What a name stands for. */
struct formula_operand {
    size_t index;            /* The caller's own number for it. */
    char *const *categories; /* Borrowed for the formula's life. None for a channel of numbers. */
    size_t category_count;
    struct formula_cost cost; /* All 0, unless it is a formula itself. */
};

/* Returns 0, or -1 with an error that is passed on as it is. */
typedef int (*formula_lookup)(void *context, const char *name, struct formula_operand *operand,
                              struct error *err);

enum formula_node_kind {
    FORMULA_NUMBER,
    FORMULA_OPERAND,
    FORMULA_OPERATION,
    FORMULA_DELAY,
    FORMULA_RATE,

    /* Of a window: the steps that end in (t - duration, t]. */
    FORMULA_MEAN,
    FORMULA_STD,
    FORMULA_LOWEST,
    FORMULA_HIGHEST,
    FORMULA_SETTLED, /* Only at the root of a condition. Its value is an enum formula_state. */
};

struct formula_node {
    enum formula_node_kind kind;
    enum operator_code code;
    int a, b; /* The nodes that it is made of, which come before it. With one, both are that. */
    double number;
    int64_t duration;

    struct formula_operand operand; /* Any node whose value is a category has the categories. */
    bool numbers_categories;   /* An operand's categories stand for the numbers that they spell. */
    int64_t nearest, furthest; /* How long before t the steps end at which it is evaluated. */
};

/* A tree, with its root last. It is immutable, so threads may share it. */
struct formula {
    int64_t step;
    struct formula_cost cost;
    size_t count;
    struct formula_node nodes[];
};

/* Returns a formula that the caller releases with free(), or NULL. A mistake in the text, or a
 * passed limit, is ERROR_CONFIG with its column. */
struct formula *formula_compile(const char *text, int64_t step, formula_lookup lookup,
                                void *context, struct error *err);

/* The values of a condition. It has none where its text has none. */
enum formula_state {
    FORMULA_FALSE,
    FORMULA_SETTLING, /* True, but not at every step back to `settle` ago. */
    FORMULA_TRUE,
};

/* The same for a condition. */
struct formula *formula_compile_condition(const char *text, int64_t settle, int64_t step,
                                          formula_lookup lookup, void *context, struct error *err);

/* Whether they are the same but for spaces and spelling, if their operands are. */
bool formula_equal(const struct formula *a, const struct formula *b);

/* Whether its value is an index into its operand's categories. */
static inline bool formula_node_is_category(const struct formula_node *node)
{
    return node->operand.category_count > 0 && !node->numbers_categories;
}

static inline const struct formula_node *formula_root(const struct formula *formula)
{
    return &formula->nodes[formula->count - 1];
}

/* How many steps a node's window has. */
static inline int64_t formula_window(const struct formula_node *node, int64_t step)
{
    return time_step_end(node->duration, step) / step + (node->kind == FORMULA_SETTLED);
}

#endif

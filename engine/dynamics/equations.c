/* A recursive-descent compiler from equations to three-address code. Each instruction writes a new
 * slot, so the list has no branches and can be differentiated by walking it backwards.
 *
 *   sum     = product {("+" | "-") product}
 *   product = signed {("*" | "/") signed}
 *   signed  = ("+" | "-") signed | atom [("^" | "**") signed]
 *   atom    = number | name | function "(" sum ["," sum] ")" | "(" sum ")"
 *
 * Each reader returns the slot of what it has read, or -1. */
#include "dynamics/equations.h"

#include <ctype.h>
#include <float.h>
#include <locale.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "support/support.h"

const char *const dynamics_list_names[TEXTS] = {"states", "inputs", "targets", "parameters",
                                                "equations"};

static size_t word_length(const char *text)
{
    size_t length = 0;
    for (const unsigned char *c = (const unsigned char *)text;
         isalnum(*c) || *c == '_' || *c >= 0x80; c++)
        length++;
    return length;
}

/* Channels may be called "tank.level" or "S1(CO)", so names are matched and not tokenised. */
int find_name(const struct dynamics *dynamics, int count, const char *text)
{
    int found = -1;
    size_t best = 0;
    for (int slot = 0; slot < count; slot++) {
        const char *name = slot_name(dynamics, slot);
        const size_t length = strlen(name);
        if (strncasecmp(text, name, length) != 0 || word_length(text + length - 1) > 1)
            continue;
        const size_t fit = 2 * length + (strncmp(text, name, length) == 0);
        found = fit > best ? slot : found;
        best = fit > best ? fit : best;
    }
    return found;
}

double read_decimal(const char *text, char **end)
{
    locale_t plain = newlocale(LC_ALL_MASK, "C", (locale_t)0); /* This one is never allocated. */
    const double number = strtod_l(text, end, plain);
    freelocale(plain);
    return number;
}

enum {
    DEEPEST = 64,
    MOST_QUOTED = 100,
    OP_ABS = -1 /* Made of others. */
};

static const struct function {
    const char *name;
    int code;
} functions[] = {
    {"sqrt", OP_SQRT}, {"exp", OP_EXP},   {"log", OP_LOG}, {"ln", OP_LOG},  {"sin", OP_SIN},
    {"cos", OP_COS},   {"tanh", OP_TANH}, {"abs", OP_ABS}, {"min", OP_MIN}, {"max", OP_MAX},
};

struct compiler {
    struct dynamics *dynamics;
    const char *start, *at; /* Of the equation in hand. */
    int equation, depth, constants, most_nets;
    struct tanhd_error *err;
};

static int read_sum(struct compiler *compiler);
static int read_signed(struct compiler *compiler);

/* Up to the comma that ends it, which is none that follows an operator. */
static int equation_length(const char *text)
{
    int length = 0;
    bool goes_on = false;
    for (int open = 0; text[length] && (text[length] != ',' || open > 0 || goes_on); length++) {
        open += (text[length] == '(') - (text[length] == ')');
        goes_on = text[length] == ' ' ? goes_on : strchr("+-*/^", text[length]) != NULL;
    }
    return length;
}

__attribute__((format(printf, 2, 3))) static int fault(const struct compiler *compiler,
                                                       const char *format, ...)
{
    char cause[TANHD_MESSAGE_SIZE];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(cause, sizeof cause, format, arguments);
    va_end(arguments);
    int column = 1;
    for (const char *c = compiler->start; c < compiler->at; c++)
        column += (*c & 0xC0) != 0x80; /* Characters, not the bytes of UTF-8. */
    const int length = equation_length(compiler->start);
    return fail_with(compiler->err, TANHD_INVALID,
                     "equations: equation %d, column %d of \"%.*s%s\": %s", compiler->equation + 1,
                     column, length < MOST_QUOTED ? length : MOST_QUOTED, compiler->start,
                     length > MOST_QUOTED ? "..." : "", cause);
}

static int expected(const struct compiler *compiler, const char *what)
{
    if (*compiler->at == '\0')
        return fault(compiler, "expected %s, but the text ends", what);
    return fault(compiler, "expected %s, not \"%.*s\"", what,
                 (int)larger(word_length(compiler->at), 1), compiler->at);
}

static bool take(struct compiler *compiler, const char *sign)
{
    compiler->at += strspn(compiler->at, SPACES);
    const bool found = strncmp(compiler->at, sign, strlen(sign)) == 0;
    compiler->at += found ? strlen(sign) : 0;
    return found;
}

/* Passes on a failure in either operand. */
static int emit(struct compiler *compiler, int code, int a, int b)
{
    struct system *system = &compiler->dynamics->system;
    if (a < 0 || b < 0)
        return -1;
    if (system->instruction_count == MAX_INSTRUCTIONS)
        return fault(compiler, "the equations pass the limit of %d operations", MAX_INSTRUCTIONS);
    system->instructions[system->instruction_count] = (struct instruction){code, a, b};
    return first_result_slot(system) + system->instruction_count++;
}

static int emit_constant(struct compiler *compiler, double value)
{
    if (!(fabs(value) <= FLT_MAX))
        return fault(compiler, "the number is too large");
    if (compiler->constants == MAX_CONSTANTS)
        return fault(compiler, "the equations pass the limit of %d numbers", MAX_CONSTANTS);
    compiler->dynamics->numbers.constants[compiler->constants] = (float)value;
    return emit(compiler, OP_CONSTANT, 0, compiler->constants++);
}

static int emit_negative(struct compiler *compiler, int slot)
{
    return slot < 0 ? -1 : emit(compiler, OP_SUBTRACT, emit_constant(compiler, 0), slot);
}

/* Small whole powers are products, which every back end does on vectors. */
static int emit_power(struct compiler *compiler, int base, int exponent)
{
    const struct dynamics *dynamics = compiler->dynamics;
    const int index = exponent - first_result_slot(&dynamics->system);
    const struct instruction *made = index < 0 ? NULL : &dynamics->system.instructions[index];
    const float power =
        made && made->code == OP_CONSTANT ? dynamics->numbers.constants[made->b] : 0;
    if (power < 1 || power > 4 || power != floorf(power))
        return emit(compiler, OP_POWER, base, exponent);
    int product = base;
    for (int factors = 1; factors < (int)power; factors++)
        product = emit(compiler, OP_MULTIPLY, product, base);
    return product;
}

static int close_bracket(struct compiler *compiler, int slot)
{
    return slot < 0 || take(compiler, ")") ? slot : expected(compiler, "an operator or \")\"");
}

static int read_arguments(struct compiler *compiler, int code)
{
    const int a = read_sum(compiler);
    int b = a;
    if (a >= 0 && (code == OP_MIN || code == OP_MAX))
        b = take(compiler, ",") ? read_sum(compiler) : expected(compiler, "a second argument");
    if (close_bracket(compiler, b) < 0)
        return -1;
    return code == OP_ABS ? emit(compiler, OP_MAX, a, emit_negative(compiler, a))
                          : emit(compiler, code, a, b);
}

static bool is_word(const struct compiler *compiler, const char *word)
{
    return word_length(compiler->at) == strlen(word) &&
           strncasecmp(compiler->at, word, strlen(word)) == 0;
}

static int read_net(struct compiler *compiler, size_t length)
{
    struct system *system = &compiler->dynamics->system;
    const unsigned long number = strtoul(compiler->at + strlen("net"), NULL, 10);
    if (number < 1 || number > (unsigned long)compiler->most_nets)
        return fault(compiler, "there is no %.*s; the network's outputs are net1 to net%d",
                     (int)length, compiler->at, compiler->most_nets);
    compiler->at += length;
    system->nets = (int)larger((size_t)system->nets, number);
    return first_net_slot(system) + (int)number - 1;
}

/* A word that is none of the user's names. */
static int read_word(struct compiler *compiler)
{
    const char *word = compiler->at;
    const size_t length = word_length(word), net = strlen("net");
    for (const struct function *f = functions; f < functions + COUNT_OF(functions); f++) {
        if (is_word(compiler, f->name)) {
            compiler->at += length;
            return take(compiler, "(") ? read_arguments(compiler, f->code)
                                       : expected(compiler, "\"(\"");
        }
    }
    if (is_word(compiler, "pi")) {
        compiler->at += length;
        return emit_constant(compiler, M_PI);
    }
    if (length > net && strncasecmp(word, "net", net) == 0 &&
        strspn(word + net, "0123456789") == length - net)
        return read_net(compiler, length);
    if (length == 0)
        return expected(compiler, "a number, a name or \"(\"");
    if (word[length] == '(')
        return fault(compiler,
                     "\"%.*s\" is none of sqrt, exp, log, sin, cos, tanh, abs, min and max",
                     (int)length, word);
    return fault(compiler, "\"%.*s\" is no state, input, parameter or network output (net1)",
                 (int)length, word);
}

static int read_atom(struct compiler *compiler)
{
    const struct dynamics *dynamics = compiler->dynamics;
    if (take(compiler, "("))
        return close_bracket(compiler, read_sum(compiler));
    const int slot = find_name(dynamics, first_net_slot(&dynamics->system), compiler->at);
    if (slot >= 0) {
        compiler->at += strlen(slot_name(dynamics, slot));
        return slot;
    }
    if (strspn(compiler->at + (*compiler->at == '.'), "0123456789") == 0)
        return read_word(compiler);
    char *end;
    const int constant = emit_constant(compiler, read_decimal(compiler->at, &end));
    compiler->at = end;
    return constant;
}

static int read_power(struct compiler *compiler)
{
    const int base = read_atom(compiler);
    if (base < 0 || !(take(compiler, "^") || take(compiler, "**")))
        return base;
    return emit_power(compiler, base, read_signed(compiler));
}

static int read_signed(struct compiler *compiler)
{
    if (++compiler->depth > DEEPEST)
        return fault(compiler, "brackets and signs are nested more than %d deep", DEEPEST);
    if (compiler->at > compiler->start)
        take(compiler, ","); /* A configuration makes a comma of a line break. */
    const int slot = take(compiler, "-")   ? emit_negative(compiler, read_signed(compiler))
                     : take(compiler, "+") ? read_signed(compiler)
                                           : read_power(compiler);
    compiler->depth--;
    return slot;
}

static int read_product(struct compiler *compiler)
{
    int slot = read_signed(compiler);
    while (slot >= 0 && (take(compiler, "*") || take(compiler, "/"))) {
        const int code = compiler->at[-1] == '*' ? OP_MULTIPLY : OP_DIVIDE;
        slot = emit(compiler, code, slot, read_signed(compiler));
    }
    return slot;
}

static int read_sum(struct compiler *compiler)
{
    int slot = read_product(compiler);
    while (slot >= 0 && (take(compiler, "+") || take(compiler, "-"))) {
        const int code = compiler->at[-1] == '+' ? OP_ADD : OP_SUBTRACT;
        slot = emit(compiler, code, slot, read_product(compiler));
    }
    return slot;
}

int equations_compile(struct dynamics *dynamics, const char *text, int most_nets,
                      struct tanhd_error *err)
{
    struct compiler compiler = {dynamics, .at = text, .most_nets = most_nets, .err = err};
    const int states = dynamics->system.states;
    for (; *(compiler.at += strspn(compiler.at, SPACES)); compiler.equation++) {
        compiler.start = compiler.at;
        const int slot = read_sum(&compiler);
        if (slot < 0)
            return -1;
        if (!take(&compiler, ",") && *compiler.at)
            return expected(&compiler, "an operator, or a comma before the next equation");
        if (compiler.equation < states)
            dynamics->system.rates[compiler.equation] = slot;
    }
    if (compiler.equation != states)
        return fail_with(err, TANHD_INVALID,
                         "equations: there are %d, for %d state%s; give one for each, in their "
                         "order, and break a line only after an operator",
                         compiler.equation, states, states == 1 ? "" : "s");
    return 0;
}
